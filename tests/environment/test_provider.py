import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from bisector.environment.provider import Environment, Environments
from bisector.errors import MachineError, UsageError
from bisector.progress import Progress
from bisector.sandbox.choice import choose_sandbox
from bisector.sandbox.command import Command
from bisector.stopping import Stopped, stop_when
from bisector.store.cache import Cache


def output(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def fresh(cache, *conda, pip=()):
    """What another invocation gets."""
    with Environments(cache, Progress()) as environments:
        return environments.get(conda, pip)


def test_no_packages_need_no_installing(environments, cache):
    assert environments.get() == Environment()
    assert not cache.root.exists()


def test_python_packages_work_in_the_sandbox_and_hide_our_own(environments, index, tmp_path):
    index.add_wheel("app", "1.0", requires=["dep"])
    index.add_wheel("dep", "2.0")
    environment = environments.get(pip=["app"])
    script = "import dep, importlib.util as u; print(dep.VERSION, u.find_spec('pytest'))"
    command = Command(
        ["python", "-c", script],
        cwd=environment.prefix,
        env={"PATH": ":".join(map(str, environment.path))},
        readable=environment.readable,
    )
    assert choose_sandbox().run(command).output == "2.0 None\n"


def test_an_environment_is_installed_once_whatever_the_order(cache, channel):
    channel.add_conda("tool", "1.0", depends=["helper"])
    channel.add_conda("helper", "3.0")
    channel.add_conda("other", "1.0")
    first = fresh(cache, "tool", "other")
    assert output(first.prefix / "bin/helper") == "helper 3.0"
    channel.requests.clear()
    assert fresh(cache, "other ", "tool") == first
    assert channel.requests == []


def test_the_lock_outlives_pruning_and_newer_packages(cache, channel, index, tmp_path):
    channel.add_conda("tool", "1.0")
    index.add_wheel("app", "1.0")
    first = fresh(cache, "tool", pip=["app"])
    channel.add_conda("tool", "2.0")
    index.add_wheel("app", "2.0")
    cache.prune(0)
    assert not first.prefix.exists()

    again = fresh(cache, "tool", pip=["app"])
    assert again.key == first.key
    assert output(again.prefix / "bin/tool") == "tool 1.0"
    assert output(again.python, "-c", "import app; print(app.VERSION)") == "1.0"

    unlocked = fresh(Cache(tmp_path / "elsewhere"), "tool", pip=["app"])
    assert unlocked.key != first.key
    assert output(unlocked.prefix / "bin/tool") == "tool 2.0"


def test_the_key_is_the_same_in_another_cache(cache, index, tmp_path):
    index.add_wheel("app", "1.0")
    assert fresh(cache, pip=["app"]).key == fresh(Cache(tmp_path / "other"), pip=["app"]).key


@pytest.mark.parametrize("text", ["{", "3", '{"pip": "app==1.0"}', '{"conda": [1]}'])
def test_a_damaged_lock_is_named(cache, index, text):
    index.add_wheel("app", "1.0")
    fresh(cache, pip=["app"])
    cache.prune(0)
    (lock,) = cache.root.glob("locked/*.json")
    lock.write_text(text)
    with pytest.raises(MachineError, match=f"{lock.name} is damaged"):
        fresh(cache, pip=["app"])


def test_a_locked_wheel_that_is_gone_names_the_lock(cache, index):
    wheel = index.add_wheel("app", "1.0")
    fresh(cache, pip=["app"])
    cache.prune(0)
    wheel.unlink()
    index.add_wheel("app", "2.0")
    with pytest.raises(MachineError, match=r"Delete .*locked.*json"):
        fresh(cache, pip=["app"])


def test_a_locked_conda_package_that_is_gone_names_the_lock(cache, channel):
    package = channel.add_conda("tool", "1.0")
    fresh(cache, "tool")
    cache.prune(0)
    package.unlink()
    with pytest.raises(MachineError, match=r"Delete .*locked.*json"):
        fresh(cache, "tool")


def test_a_package_that_differs_from_its_lock_is_refused(cache, channel, pauses):
    channel.add_conda("tool", "1.0")
    fresh(cache, "tool")
    cache.prune(0)
    channel.add_conda("tool", "1.0", {"bin/tool": "something else"})
    with pytest.raises(MachineError, match="hash"):
        fresh(cache, "tool")
    assert cache.keys("environments") == []


def test_an_environment_in_use_is_not_pruned(environments, cache, index):
    python = environments.get(python=True).python
    cache.prune(0)
    assert output(python, "-c", "print('here')") == "here"


def test_a_stopped_installation_is_not_used_and_not_locked(cache, channel, index):
    channel.add_conda("tool", "1.0")
    index.add_wheel("app", "1.0")
    with pytest.raises(Stopped), stop_when(lambda: bool(index.requests), "half way"):
        fresh(cache, "tool", pip=["app"])
    assert cache.entries("environments") == []
    assert not list(cache.root.glob("locked/*"))
    assert output(fresh(cache, "tool", pip=["app"]).python, "-c", "import app; print(1)") == "1"


def test_what_a_killed_installation_left_is_made_again(cache, index):
    index.add_wheel("app", "1.0")
    prefix = fresh(cache, pip=["app"]).prefix
    (module,) = prefix.glob("lib/*/site-packages/app/__init__.py")
    module.unlink()
    prefix.with_suffix(".done").unlink()
    fresh(cache, pip=["app"])
    assert module.exists()


def test_simultaneous_requests_share_one_installation(cache, channel):
    channel.add_conda("tool", "1.0")
    with ThreadPoolExecutor(3) as pool:
        made = list(pool.map(lambda _: fresh(cache, "tool"), range(3)))
    assert [output(each.prefix / "bin/tool") for each in made] == ["tool 1.0"] * 3
    assert channel.requests.count("/noarch/tool-1.0-0.tar.bz2") == 1


def test_a_packages_install_script_is_not_run(environments, channel, tmp_path):
    marker = tmp_path / "ran"
    channel.add_conda("tool", "1.0", {"bin/.tool-post-link.sh": f"touch {marker}\n"})
    assert (environments.get(["tool"]).prefix / "bin/.tool-post-link.sh").exists()
    assert not marker.exists()


@pytest.mark.parametrize("spec", ["tool=9", "tool=>=!"])
def test_a_wrong_conda_spec_is_the_recipes_fault(environments, channel, pauses, spec):
    channel.add_conda("tool", "1.0")
    with pytest.raises(UsageError, match="under `conda` in the recipe"):
        environments.get([spec])
    assert pauses == []


@pytest.mark.parametrize("requirement", ["app==9", "absent", "app=1.0", "", "--no-such-option"])
def test_a_wrong_requirement_is_the_recipes_fault(environments, index, pauses, requirement):
    index.add_wheel("app", "1.0")
    with pytest.raises(UsageError, match="under `pip` in the recipe"):
        environments.get(pip=[requirement])
    assert pauses == []
