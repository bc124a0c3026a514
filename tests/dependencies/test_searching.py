"""Searches that go on into the dependencies, with real uv and npm."""

import json
import subprocess

import pytest

from tests.support.history import History
from tests.support.registry import pyproject
from tests.support.running import bisector, run_json

PYTHON = ["python", "-c", "import lib; assert lib.OK, 'wrong total'"]
NODE = ["node", "-e", "require('assert').ok(require('wrapper').ok, 'wrong total')"]


def search(home, app, *options, repro=PYTHON, status=0):
    """Return the one finding, and the write-up."""
    words = ["--repo", app.done(), "--steady", *options, "--", *repro]
    (finding,) = run_json(home, *words, status=status)["findings"]
    return finding, next(home.glob("out/*/report.md")).read_text()


def named(finding):
    dependency = finding["dependency"]
    return dependency and tuple(dependency[key] for key in ("name", "before", "after", "commit"))


@pytest.fixture
def upstream(tmp_path):
    """The repository of lib, which breaks between 2.3.7 and 3.0.0."""
    lib = History(tmp_path / "clones/lib")
    lib.commit("Start", pyproject("lib", "2.3.7") | {"lib.py": "OK = True"})
    lib.tag("v2.3.7")
    lib.commits(2)
    lib.culprit = lib.commit("Remove deprecated helpers", {"lib.py": "OK = False"})
    lib.commit("Release", pyproject("lib", "3.0.0"))
    lib.tag("v3.0.0")
    lib.done()
    return lib


def publish(registry, *, repo="", day="2020-09-01"):
    """`wrapper` needs `lib`, whose 3.0.0 comes out on that day."""
    registry.add_wheel("wrapper", "1.0", "2020-01-01", requires=["lib"])
    registry.add_wheel("other", "1.0", "2020-01-01")
    registry.add_wheel("other", "2.0", day)
    registry.add_wheel("lib", "2.3.6", "2020-01-01", "OK = True")
    registry.add_wheel("lib", "2.3.7", "2020-08-01", "OK = True")
    for version in ("3.0.0", "3.0.1"):
        registry.add_wheel("lib", version, day, "OK = False", repo=repo)


def test_a_bump_leads_to_the_package_its_release_and_its_commit(home, registry, app, upstream):
    publish(registry, repo=upstream.folder.as_uri())
    good = app.commit(files={"requirements.txt": "lib==2.3.6\nother==1.0\nwrapper==1.0"})
    bump = app.commit("Bump other", {"requirements.txt": "lib==3.0.1\nother==2.0\nwrapper==1.0"})
    app.commits(1)
    finding, report = search(home, app, "--install", "--good", good, "--bad", "main")
    assert (finding["status"], finding["commit"]) == ("found", bump)
    assert named(finding) == ("lib", "2.3.7", "3.0.0", upstream.culprit)
    assert "Nothing in this repository" not in report


def test_a_commit_that_also_bumps_is_to_blame_by_itself(home, registry, app):
    publish(registry)
    good = app.commit(files={"requirements.txt": "lib==2.3.6", "app.py": "OK = True"})
    culprit = app.commit(files={"requirements.txt": "lib==2.3.7", "app.py": "OK = False"})
    repro = ["python", "-c", "import app; assert app.OK"]
    finding, _ = search(home, app, "--install", "--good", good, "--bad", "main", repro=repro)
    assert (finding["commit"], named(finding)) == (culprit, None)


def test_a_release_between_two_commits_blames_neither(home, registry, app):
    good = app.commit(files={"requirements.txt": "wrapper\nother"})
    app.commits(26)  # The release comes out at noon on the next day.
    publish(registry, day="2020-09-14")
    finding, report = search(home, app, "--install", "--good", good, "--bad", "main")
    assert (finding["status"], finding["commit"], finding["candidates"]) == ("dependency", None, [])
    assert named(finding) == ("lib", "2.3.7", "3.0.0", None)
    assert "names no repository" in report


def test_with_the_code_held_still_the_answer_is_an_upstream_commit(home, registry, app, upstream):
    publish(registry, day="2020-09-30")
    app.commit(files={"requirements.txt": "wrapper\nother"})
    words = ["--dependencies", "--good", "2020-03-01", "--clones", upstream.folder.parent]
    done = bisector(home, "run", "--repo", app.done(), "--steady", *words, "--", *PYTHON, status=0)
    said = " ".join(done.stdout.split())
    assert "Broken by lib 3.0.0, released 30 September 2020; 2.3.7 works" in said
    assert f"In lib, the first bad commit is {upstream.culprit[:10]}" in said
    assert "Nothing in this repository is to blame. Until it is mended: lib<3." in said


def test_packages_that_must_move_together_are_reported_together(home, registry, app):
    registry.add_wheel("lib", "1.0", "2020-01-01", "OK = True", requires=["core<2"])
    registry.add_wheel("lib", "2.0", "2021-01-01", "OK = False", requires=["core>=2"])
    registry.add_wheel("core", "1.0", "2020-01-01")
    registry.add_wheel("core", "2.0", "2021-01-01")
    app.commit(files={"requirements.txt": "lib"})
    finding, _ = search(home, app, "--dependencies", "--good", "main")
    dependency = finding["dependency"]
    assert {each["name"] for each in [dependency, *dependency["together"]]} == {"core", "lib"}


def test_an_undeclared_conflict_does_not_hide_the_culprit(home, registry, app):
    """`base` 2 does not import beside `top` 1. Between them, by name, lies the culprit."""
    for version, day in [("1", "2020-01-01"), ("2", "2021-01-01")]:
        registry.add_wheel("base", version, day)
        registry.add_wheel("lib", version, day, f"OK = {version} == 1")
        registry.add_wheel(
            "top", version, day, f"import base; {{'1': 0, '{version}': 0}}[base.VERSION]"
        )
    app.commit(files={"requirements.txt": "base\nlib\ntop"})
    repro = ["python", "-c", "import top; " + PYTHON[2]]
    finding, _ = search(home, app, "--dependencies", "--good", "2020-06-01", repro=repro)
    assert named(finding) == ("lib", "1", "2", None)
    assert not finding["dependency"]["together"]


def test_a_yanked_release_can_be_the_first_bad_one(home, registry, app):
    registry.add_wheel("lib", "1.0", "2020-01-01", "OK = True")
    registry.add_wheel("lib", "1.1", "2021-01-01", "raise OSError(__file__)", yanked=True)
    registry.add_wheel("lib", "1.2", "2021-02-01", "raise OSError(__file__)")
    app.commit(files={"requirements.txt": "lib"})
    finding, report = search(home, app, "--dependencies", "--good", "2020-06-01")
    assert named(finding) == ("lib", "1.0", "1.1", None)
    assert "yanked" in report
    assert finding["failure"].endswith("$PYTHON_PACKAGES/site/lib.py")


def test_a_pin_of_a_deleted_release_is_untestable(home, registry, app):
    publish(registry)
    good = app.commit(files={"requirements.txt": "lib==2.3.7"})
    deleted = app.commit(files={"requirements.txt": "lib==2.9"})
    bump = app.commit(files={"requirements.txt": "lib==3.0.0"})
    finding, report = search(home, app, "--install", "--good", good, "--bad", "main", status=1)
    assert (finding["status"], finding["candidates"]) == ("range", [deleted, bump])
    assert "lib==2.9" in report


def test_a_search_by_date_needs_an_index_with_dates(home, registry, app):
    registry.add_wheel("lib", "1.0", None, "OK = True")
    app.commit(files={"requirements.txt": "lib"})
    words = ["run", "--repo", app.done(), "--dependencies", "--good", "2020-06-01", "--", *PYTHON]
    assert "gives no dates for lib" in bisector(home, *words, status=2).stderr


def publish_npm(registry, versions):
    for version, day, code in versions:
        registry.add_npm("lib", version, day, f"exports.ok = {code}")
        registry.add_npm("other", version, day)
    code = "exports.ok = require('lib').ok"
    registry.add_npm("wrapper", "1.0.0", "2020-01-01", code, dependencies={"lib": "^1.0.0"})


NPM_RELEASES = [
    ("1.0.0", "2020-01-01", "true"),
    ("1.1.0", "2020-02-01", "true"),
    ("1.2.0", "2020-03-01", "false"),
    ("1.3.0", "2020-04-01", "false"),
]
MANIFEST = json.dumps({"name": "app", "dependencies": {"other": "^1.0.0", "wrapper": "^1.0.0"}})


def test_a_bump_of_package_lock_leads_to_a_transitive_package(home, registry, node_app, tmp_path):
    publish_npm(registry, NPM_RELEASES)
    (tmp_path / "package.json").write_text(MANIFEST)
    commits = []
    for day in ("2020-01-15", "2020-05-01"):
        words = ["npm", "install", "--package-lock-only", "--no-audit", f"--before={day}"]
        subprocess.run(
            [*words, "--no-update-notifier"], cwd=tmp_path, check=True, capture_output=True
        )
        lock = tmp_path / "package-lock.json"
        commits.append(
            node_app.commit(files={"package.json": MANIFEST, lock.name: lock.read_text()})
        )
        lock.unlink()
    ends = ["--good", commits[0], "--bad", "main"]
    finding, _ = search(home, node_app, "--install", *ends, repro=NODE)
    assert (finding["commit"], named(finding)) == (commits[1], ("lib", "1.1.0", "1.2.0", None))


def test_a_package_is_moved_together_with_one_that_needs_it_through_a_third(
    home, registry, node_app
):
    publish_npm(registry, NPM_RELEASES[1:])
    for version, day in (("1.0.0", "2020-01-01"), ("1.1.0", "2020-03-01")):
        registry.add_npm("framework", version, day, dependencies={"wrapper": "^1.0.0"})
    manifest = {"name": "app", "dependencies": {"framework": "^1.0.0", "other": "^1.0.0"}}
    node_app.commit(files={"package.json": json.dumps(manifest)})
    finding, page = search(home, node_app, "--dependencies", "--good", "2020-02-15", repro=NODE)
    assert named(finding) == ("lib", "1.1.0", "1.2.0", None)
    assert "cannot be installed" not in page


def test_npm_releases_since_a_date_lead_to_the_upstream_commit(home, registry, node_app, tmp_path):
    publish_npm(registry, NPM_RELEASES[1:3])
    lib = History(tmp_path / "clones/lib")
    manifest = json.dumps({"name": "lib", "version": "1.1.0"})
    lib.commit(files={"package.json": manifest, "index.js": "exports.ok = true"})
    lib.tag("v1.1.0")
    culprit = lib.commit(files={"index.js": "exports.ok = false"})
    lib.commits(1)
    lib.tag("v1.2.0")
    node_app.commit(files={"package.json": MANIFEST})
    options = ["--dependencies", "--good", "2020-02-15", "--clones", lib.done()]
    finding, _ = search(home, node_app, *options, repro=NODE)
    assert (finding["status"], named(finding)) == ("dependency", ("lib", "1.1.0", "1.2.0", culprit))
