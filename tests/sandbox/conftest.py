import pytest

from bisector.sandbox.choice import trials
from tests.sandbox.harness import make_sandbox


@pytest.fixture(scope="session")
def reasons():
    return trials()


@pytest.fixture
def require(reasons):
    def working(kind):
        if reason := reasons[kind.partition("-")[0]]:
            pytest.skip(f"{kind} does not work here: {reason}")
        return make_sandbox(kind)

    return working


@pytest.fixture(params=["bubblewrap", "landlock"])
def sandbox(request, require):
    return require(request.param)


@pytest.fixture(params=["bubblewrap", "landlock", "landlock-oldest"])
def on_any_kernel(request, require):
    """Also Landlock as the oldest supported kernel has it, where seccomp does more of the work."""
    return require(request.param)
