"""--pypi: releases from the index, with no recipe."""

import io
import os
import tarfile

import pytest

from tests.support.history import History
from tests.support.registry import serving_registry
from tests.support.running import bisector, run_json
from tests.support.wheels import write_wheel

RIGHT, WRONG = "def double(x): return 2 * x\n", "def double(x): return x * x\n"
REPRO = ["--steady", "--no-revert", "--", "python", "-c", "import calc; assert calc.double(3) == 6"]
BACKEND = """
import pathlib, shutil
def build_wheel(folder, *_, **__):
    pathlib.Path({outside!r}).parent.is_dir() and pathlib.Path({outside!r}).touch()
    return pathlib.Path(shutil.copy(next(pathlib.Path().glob("*.whl")), folder)).name
"""


def write_sdist(folder, wheel, outside):
    """Its build hands over the wheel, and writes outside its folder if it can see that.

    With no path to write to, the build fails.
    """
    stem = "-".join(wheel.name.split("-")[:2])
    files = {
        "pyproject.toml": b'[build-system]\nrequires=[]\nbuild-backend="b"\nbackend-path=["."]',
        "b.py": BACKEND.format(outside=outside and str(outside)).encode(),
        wheel.name: wheel.read_bytes(),
    }
    with tarfile.open(folder / f"{stem}.tar.gz", "w:gz") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(f"{stem}/{name}")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    wheel.unlink()


@pytest.fixture(scope="module")
def calc(tmp_path_factory):
    """Releases 1.0 to 1.29. The function comes in 1.8, breaks in 1.12 and is fixed in 1.26."""
    home = tmp_path_factory.mktemp("published")
    app, folder = History(home / "calc"), home / "index/calc"
    changes = {0: "", 8: RIGHT, 12: WRONG, 26: RIGHT}
    app.changed = {}
    (home / "private").mkdir()
    for minor in range(30):
        if minor in changes:
            app.changed[minor] = app.commit(files={"calc.py": changes[minor]})
        app.commits(2)
        app.tag(f"rel_1_{minor}_0")
        wheel = write_wheel(folder, "calc", f"1.{minor}", app.trees[app.heads["main"]])
        if minor == 12:
            write_sdist(folder, wheel, home / "private/written")
    write_wheel(folder, "calc", "2.0rc1")
    links = "".join(f'<a href="{file.name}">{file.name}</a>' for file in folder.iterdir())
    (folder / "index.html").write_text(links + '<a data-yanked="" href="calc-3.0.tar.gz"></a>')
    index = (home / "index").as_uri()
    return home, app.done(), {"PIP_INDEX_URL": index, "UV_DEFAULT_INDEX": index}


def test_releases_are_searched_and_lead_to_both_commits(calc):
    home, app, variables = calc

    result = run_json(home, "--repo", app, "--pypi", "Calc", *REPRO, **variables)

    verdicts = {row["version"]: row["verdict"] for row in result["releases"]}
    assert [each["commit"] for each in result["findings"]] == [app.changed[12], app.changed[26]]
    assert [verdicts[f"1.{minor}"] for minor in (11, 12, 25, 26)] == ["good", "bad", "bad", "good"]
    assert len(verdicts) <= 14
    assert list(verdicts)[-1] == "1.29"
    assert not (home / "private/written").exists()


def test_releases_supply_the_good_end(calc):
    home, app, variables = calc

    words = ["--repo", app, "--pypi", "Calc", "--bad", "rel_1_13_0", *REPRO]
    (finding,) = run_json(home, *words, **variables)["findings"]

    assert finding["commit"] == app.changed[12]
    assert (finding["good"]["name"], finding["bad"]["name"]) == ("1.11", "1.12")


def test_the_table_gives_the_numbers_that_a_failure_always_prints(calc):
    home, app, variables = calc
    code = "import calc; assert (got := calc.double(3)) == 6, f'it gave {got}'"

    words = ["--repo", app, "--pypi", "Calc", "--releases-only", "--", "python", "-c", code]
    rows = run_json(home, *words, **variables)["releases"]

    details = {row["detail"] for row in rows if row["verdict"] == "bad"}
    assert details == {"AssertionError: it gave 9"}


def test_an_unknown_package_and_missing_tags_are_explained(calc, tmp_path):
    home, app, variables = calc
    untagged = History(tmp_path / "untagged")
    untagged.commit()

    unknown = bisector(home, "run", "--repo", app, "--pypi", "clac", *REPRO, status=2, **variables)
    words = ["run", "--repo", untagged.done(), "--pypi", "calc", *REPRO]
    no_tags = bisector(home, *words, status=2, **variables)

    assert "no release of clac" in unknown.stderr
    assert "git fetch --tags" in no_tags.stderr


def test_a_dependency_of_its_day_that_no_longer_builds_gives_way_to_todays(tmp_path):
    app = History(tmp_path / "calc")
    app.commit()
    with serving_registry(tmp_path / "index") as registry:
        registry.add_wheel("calc", "1.0", "2025-02-01", f"import dep\n{WRONG}", requires=["dep"])
        registry.add_wheel("dep", "2.0", "2025-03-01")
        write_sdist(tmp_path, write_wheel(tmp_path, "dep", "1.0"), outside=None)
        registry.files["/files/dep-1.0.tar.gz"] = (tmp_path / "dep-1.0.tar.gz").read_bytes()
        old = {"filename": "dep-1.0.tar.gz", "url": "/files/dep-1.0.tar.gz", "hashes": {}}
        registry.pages["/simple/dep/"]["files"] += [{**old, "upload-time": "2025-01-01T12:00:00Z"}]
        index = dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), f"{registry.url}/simple")
        options = ["--repo", app.done(), "--pypi", "calc", "--releases-only", *REPRO]

        result = run_json(tmp_path, *options, no_proxy="*", **index)

    assert [row["verdict"] for row in result["releases"]] == ["bad"]
    assert "no longer build" in str(result["findings"])


def publish(home, package, versions):
    """Put wheels on an index. Each version has its files and its requirements."""
    for version, (files, requires) in versions.items():
        write_wheel(home / "index" / package, package, version, files, requires=requires)
    folder, index = home / "index" / package, (home / "index").as_uri()
    links = "".join(f'<a href="{file.name}">{file.name}</a>' for file in folder.iterdir())
    (folder / "index.html").write_text(links)
    return {"PIP_INDEX_URL": index, "UV_DEFAULT_INDEX": index}


def test_a_release_runs_its_own_command_and_not_the_callers(tmp_path):
    def program(version, status):
        return {f"tool-{version}.data/scripts/tool": f"#!/bin/sh\nexit {status}\n"}, ()

    variables = publish(tmp_path, "tool", {"1.0": program("1.0", 0), "2.0": program("2.0", 1)})
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tool").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bin/tool").chmod(0o755)
    variables["PATH"] = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    flags = ["--repo", History(tmp_path / "tool").done(), "--pypi", "tool", "--releases-only"]

    result = run_json(tmp_path, *flags, "--steady", "--", "tool", **variables)

    assert [row["verdict"] for row in result["releases"]] == ["good", "bad"]


def test_a_release_sees_no_plug_in_of_a_package_that_it_hides(tmp_path):
    def host(version, module):
        points = {f"host-{version}.dist-info/entry_points.txt": f"[checks]\nown = host.{module}\n"}
        return {"host/__init__.py": "", f"host/{module}.py": "", **points}, ()

    publish(tmp_path, "host", {"1.0": host("1.0", "old"), "2.0": host("2.0", "new")})
    releases = {"1.0": ({"check.py": ""}, ["host<2"]), "2.0": ({"check.py": "1 / 0"}, ["host"])}
    variables = publish(tmp_path, "check", releases)
    (tmp_path / "repro.py").write_text(
        "from importlib.metadata import distributions\n"
        "[e.load() for d in distributions() for e in d.entry_points.select(group='checks')]\n"
        "import check\n"
    )
    (tmp_path / "recipe.toml").write_text(
        'source.repo = "http://127.0.0.1:9/check"\nreleases.package = "check"\n'
        'environment.pip = ["host"]\nrepro.command = ["python3", "repro.py"]\n'
        'repro.signatures = ["ZeroDivisionError"]\n'
    )

    result = run_json(tmp_path, "--recipe", ".", "--releases-only", "--steady", **variables)

    assert [row["verdict"] for row in result["releases"]] == ["good", "bad"]
