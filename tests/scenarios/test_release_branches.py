"""From wheels to commits where no release is on the main line."""

import pytest

from bisector.context import Options
from bisector.investigation import Investigation
from bisector.progress import Progress
from bisector.recipe.loading import recipe_from
from bisector.store.cache import Cache
from tests.support.scenarios import Stage, Truth
from tests.support.scenarios_checks import check, check_replay
from tests.support.scenarios_lines import fixed
from tests.support.wheels import write_wheel

CONFIDENCE = 0.8  # These repros are not flaky, and each run of a release needs the sandbox.
BUG, FIX = {"app/bug": "frees the pool twice\n"}, {"app/bug": None}


class Project(Stage):
    def __init__(self, home):
        super().__init__(home / "app", longest=1)
        self.home, self.versions = home, []
        self.commit("Add the package", {"app/__init__.py": ""})

    def release(self, version, on):
        files = self.trees[self.tag(version, self.some(on=on))]
        packaged = {path: text for path, text in files.items() if path.startswith("app/")}
        write_wheel(self.home / "wheels", "app", version, packaged)
        self.versions.append(version)

    def expect(self, *truths):
        recipe = {
            "issue": "test",
            "source": {"repo": str(self.done())},
            "releases": {
                "package": "app",
                "versions": self.versions,
                "find_links": [self.home / "wheels"],
            },
            "repro": {
                "command": ["sh", "-c", '[ ! -e app/bug -a ! -e "$BISECTOR_BUILD/app/bug" ]']
            },
        }
        cache, out = Cache(self.home / "cache"), self.home / "out"
        result = Investigation(
            recipe_from(recipe), cache, out, Options(confidence=CONFIDENCE), Progress()
        ).run()
        for finding, truth in zip(result.findings, truths, strict=True):
            check(finding, truth, CONFIDENCE)
            check_replay(self, out / "test", finding)


@pytest.fixture
def h(tmp_path):
    return Project(tmp_path)


def _backport_the_bug(h):
    h.branch("1.x")
    h.release("1.0", on="1.x")
    original = h.amid("Pool buffers", BUG)
    copy = h.commit("[1.x] Pool buffers", BUG, on="1.x")
    h.release("1.1", on="1.x")
    return Truth(copy, original=(original, "patch-id", True))


def test_a_bug_that_came_and_went_on_the_main_line_between_two_releases(h):
    came = _backport_the_bug(h)
    fix = h.amid("Free once", FIX)
    h.branch("2.x")
    h.release("2.0", on="2.x")
    h.expect(came, fixed(fix))


def test_a_backported_bug_that_was_fixed_on_its_own_branch(h):
    came = _backport_the_bug(h)
    fix = h.commit("Undo the pool here", FIX, on="1.x")
    h.release("1.2", on="1.x")
    h.expect(came, fixed(fix))


def test_a_release_that_is_good_only_through_a_backported_fix(h):
    h.release("0.9", on="main")
    culprit = h.amid("Pool buffers", BUG)
    h.branch("1.x")
    h.commit("Free once", FIX, on="1.x")
    h.release("1.0", on="1.x")
    h.release("2.0", on="main")
    h.expect(Truth(culprit), fixed(status="still-broken"))


def test_a_bug_that_only_a_release_branch_ever_had(h):
    h.branch("1.x")
    h.release("1.0", on="1.x")
    culprit = h.commit("Pool buffers", BUG, on="1.x")
    h.release("1.1", on="1.x")
    h.release("2.0", on="main")
    h.expect(Truth(culprit), fixed(status="not-reproduced", note="came in on the branch of 1.1"))
