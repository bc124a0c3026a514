import os
import subprocess
import tarfile

import pytest

from bisector.builders.wheel import ReleaseUnavailable, installed, tag_of
from bisector.context import Context, Options
from bisector.environment.provider import Environment
from bisector.errors import MachineError, TransientError, UsageError
from bisector.progress import Progress
from bisector.recipe.schema import Release, Releases
from bisector.store.cache import Cache
from tests.support.wheels import write_wheel

COMMIT = "0123456789abcdef0123456789abcdef01234567"


def install(cache, version="1.0", environment=None, **settings):
    releases = Releases(package="app", versions=[version], **settings)
    environment = environment or Environment()
    with (
        Context(cache, Options(), Progress()) as context,
        installed(context, releases, releases.versions[0], environment) as release,
    ):
        return release


def test_each_release_is_imported_from_its_own_folder(cache, environments, index):
    environment = environments.get(python=True)
    for version in ("1.0", "1.1"):
        index.add_wheel("app", version)
    for version in ("1.0", "1.1"):
        variables = {"PYTHONPATH": os.fspath(install(cache, version, environment).folder)}
        argv = [environment.python, "-c", "import app; print(app.VERSION)"]
        assert subprocess.check_output(argv, env=variables, text=True).strip() == version


def test_a_release_is_installed_once_for_all_recipes(cache, index):
    index.add_wheel("app", "1.0")
    first = install(cache)
    index.requests.clear()
    assert install(cache, tag="v{version}", run_env={"OTHER": "recipe"}) == first
    assert index.requests == []


def test_the_key_goes_by_content_and_not_by_place(cache, index, tmp_path):
    index.add_wheel("app", "1.0")
    key = install(cache).key
    assert install(Cache(tmp_path / "second")).key == key
    index.add_wheel("app", "1.0", {"app/__init__.py": "changed = True"})
    assert install(Cache(tmp_path / "third")).key != key


def test_dependencies_come_too_unless_the_recipe_lists_its_own(cache, environments, index):
    index.add_wheel("app", "1.0", requires=["dep<2"])
    index.add_wheel("dep", "1.0")
    index.add_wheel("dep", "2.0")
    assert (install(cache).folder / "dep-1.0.dist-info").is_dir()
    pinned = environments.get(pip=["dep==2.0"])
    assert not (install(cache, environment=pinned).folder / "dep").exists()


def test_a_release_may_have_another_package(cache, index):
    index.add_wheel("renamed", "2.0")
    assert (install(cache, {"package": "renamed", "version": "2.0"}).folder / "renamed").is_dir()


def test_local_wheels_replace_the_index_and_may_be_rebuilt(cache, index, tmp_path):
    folder = tmp_path / "my wheels"
    index.add_wheel("app", "1.0", {"app.py": "published"})
    write_wheel(folder, "app", "1.0", {"app.py": "first"})
    first = install(cache, find_links=[folder])
    assert (first.folder / "app.py").read_text() == "first"
    write_wheel(folder, "app", "1.1")
    assert install(cache, find_links=[folder]) == first
    write_wheel(folder, "app", "1.0", {"app.py": "second"})
    second = install(cache, find_links=[folder])
    assert (second.folder / "app.py").read_text() == "second"
    assert second.key != first.key
    assert index.requests == []


def test_a_missing_folder_of_wheels_is_the_recipes_fault(cache, index, tmp_path):
    with pytest.raises(UsageError, match="find_links"):
        install(cache, find_links=[tmp_path / "absent"])


@pytest.mark.parametrize(
    ("text", "commit"),
    [(f"{COMMIT}\n", COMMIT), (f"{COMMIT}\n" * 10, COMMIT), ("unknown", None), (None, None)],
)
def test_the_wheel_names_its_commit(cache, index, text, commit):
    index.add_wheel("app", "1.0", text and {"app/COMMIT": text})
    assert install(cache, commit_file="app/COMMIT").commit == commit


@pytest.mark.parametrize("version", ["1.0", "9.9"], ids=["for another Python", "absent"])
def test_a_wheel_that_cannot_be_had_is_unavailable(cache, index, pauses, version):
    index.add_wheel("app", "1.0", tag="cp27-cp27mu-win_amd64")
    with pytest.raises(ReleaseUnavailable, match=f"app {version} cannot be installed"):
        install(cache, version)
    assert (cache.entries("releases"), pauses) == ([], [])


def test_a_damaged_local_wheel_is_unavailable(cache, index, tmp_path):
    write_wheel(tmp_path / "wheels", "app", "1.0").write_text("not an archive")
    with pytest.raises(ReleaseUnavailable):
        install(cache, find_links=[tmp_path / "wheels"])


def test_a_source_archive_is_never_built(cache, index, tmp_path):
    marker = tmp_path / "ran"
    (tmp_path / "setup.py").write_text(f"open({str(marker)!r}, 'w')")
    (index.folder / "app").mkdir()
    with tarfile.open(index.folder / "app/app-1.0.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "setup.py", "app-1.0/setup.py")
    with pytest.raises(ReleaseUnavailable, match="no usable wheels"):
        install(cache)
    assert not marker.exists()


@pytest.mark.parametrize(("status", "error"), [(503, TransientError), (403, MachineError)])
def test_a_fault_of_the_index_says_nothing_about_a_release(cache, index, pauses, status, error):
    index.add_wheel("app", "1.0")
    index.fault = lambda path: status
    with pytest.raises(error):
        install(cache)
    index.fault = lambda path: None
    assert (install(cache).folder / "app").is_dir()


def test_tags():
    releases = Releases(package="app", versions=["1.0"], tag="v{version}")
    assert tag_of(releases, Release(version="1.0")) == "v1.0"
    assert tag_of(releases, Release(version="1.0.post1", tag="first")) == "first"
