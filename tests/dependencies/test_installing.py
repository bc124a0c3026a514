"""Each revision gets its own dependencies, from real uv and npm."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from uv import find_uv_bin

from bisector.environment.interpreters import choose_python
from tests.support.registry import pyproject
from tests.support.running import bisector, run_json

VERSIONS = "import lib, checker; print(lib.VERSION, checker.VERSION)"


def printed(home, app, *command, options=()):
    """The last line that a command prints on a revision."""
    words = ["shell", "--repo", app.done(), "--install", *options, "main", "--", *command]
    return bisector(home, *words, status=0).stdout.splitlines()[-1]


@pytest.fixture
def published(registry):
    for version, day in [("1.0", "2020-01-01"), ("2.0", "2020-06-01"), ("3.0", "2021-01-01")]:
        registry.add_wheel("lib", version, day)
        registry.add_wheel("checker", version, day)
    return registry


POETRY = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\nlib = "^1.0"\n'
LOCKED = '[[{0}]]\nname = "lib"\nversion = "1.0"\n[[{0}]]\nname = "checker"\nversion = "1.0"\n'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"requirements.txt": "lib\n", "requirements-test.txt": "checker<2"}, "2.0 1.0"),
        (
            {
                "requirements.txt": "\ufeff-r requirements/pins.txt # all\r\n".encode(),
                "requirements/pins.txt": "lib==3.0 \\\n  --hash=sha256:00\nchecker".encode(
                    "utf-16"
                ),
            },
            "3.0 2.0",
        ),
        (
            {
                "pyproject.toml": POETRY + '[tool.poetry.group.dev.dependencies]\nchecker = "*"',
                "poetry.lock": LOCKED.format("package"),
            },
            "1.0 1.0",
        ),
        ({"pylock.toml": LOCKED.format("packages")}, "1.0 1.0"),
    ],
    ids=["by date", "pinned", "poetry", "pylock"],
)
def test_python_packages_are_the_locked_ones_or_those_of_the_day(
    home, published, app, files, expected
):
    app.commit(files=files)
    assert printed(home, app, "python", "-c", VERSIONS) == expected


def test_a_project_is_installed_with_its_uv_lock_and_test_group(home, published, app, tmp_path):
    more = 'dependencies = ["lib"]\n[dependency-groups]\ntest = ["checker"]\ndocs = ["lib"]'
    files = pyproject("app", "4.5", more)
    (tmp_path / "pyproject.toml").write_text(files["pyproject.toml"])
    lock = [find_uv_bin(), "lock", "-q", "--no-cache", f"--python={sys.executable}"]
    lock += [f"--default-index={published.url}/simple", "--exclude-newer=2020-02-01"]
    subprocess.run(lock, cwd=tmp_path, check=True)
    code = "from importlib.metadata import version\n"
    code += f"def main(): print(version('app'), end=' '); {VERSIONS}"
    app.commit(files=files | {"uv.lock": (tmp_path / "uv.lock").read_text(), "app.py": code})
    assert printed(home, app, "app-cli") == "4.5 1.0 1.0"


def test_revisions_with_one_resolution_share_an_environment(home, published, app):
    extras = 'dependencies = ["lib"]\n[project.optional-dependencies]\ntests = ["checker"]'
    good = app.commit(files=pyproject("app", more=extras) | {"app.py": "OK = True"})
    app.commits(2)
    culprit = app.commit(files={"app.py": "OK = False"})
    app.commits(2)
    repro = ["python", "-c", f"{VERSIONS}; import app; assert app.OK and lib.VERSION == '2.0'"]
    words = ["--repo", app.done(), "--good", good, "--bad", "main", "--install", "--steady"]
    (finding,) = run_json(home, *words, "--", *repro)["findings"]
    assert (finding["commit"], finding["dependency"]) == (culprit, None)
    assert len(list(home.glob("cache/environments/python-*/"))) == 1


def test_an_index_without_dates_gives_todays_versions(home, registry, app):
    for version, day in [("1.0", "2019-01-01"), ("2.0", "2022-01-01")]:
        registry.add_wheel("lib", version, None, requires=["checker"])
        registry.add_wheel("checker", version, day)
    app.commit(files={"requirements.txt": "lib"})
    assert printed(home, app, "python", "-c", VERSIONS) == "2.0 1.0"


def test_installing_is_confined(home, registry, app, tmp_path):
    files = pyproject("app")
    files["backend.py"] += (
        f"\ntry: open({str(tmp_path / 'written')!r}, 'w')\nexcept OSError: pass\n"
    )
    app.commit(files=files | {"app.py": "def main(): print('installed')"})
    assert printed(home, app, "app-cli") == "installed"
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    ("year", "requires", "wheels", "expected"),
    [
        (2019, ">=2.7", [], "3.7"),
        (2015, "", [], "3.6"),
        (2019, ">=3.9", [], "3.9"),
        (2026, "<3.9,>=3.6.2", [], "3.8"),
        (2021, "not a specifier", [6, 7], "3.7"),
    ],
)
def test_old_code_gets_a_python_of_its_day(year, requires, wheels, expected):
    assert choose_python(datetime(year, 7, 4, tzinfo=UTC), requires, wheels) == expected


def test_a_release_gets_the_dependencies_of_its_day(home, registry, app):
    registry.add_wheel("lib", "1.0", "2026-01-01", "old = new = 1")
    registry.add_wheel("lib", "2.0", "2026-03-01", "new = 1")
    registry.add_wheel("app", "1.0", "2026-02-01", "from lib import old; OK = 1", requires=["lib"])
    registry.add_wheel("app", "1.1", "2026-04-01", "from lib import new; OK = 0", requires=["lib"])
    words = ["--repo", app.done(), "--pypi", "app", "--releases-only", "--steady"]
    result = run_json(home, *words, "--", "python", "-c", "import app; assert app.OK")
    assert [row["verdict"] for row in result["releases"]] == ["good", "bad"]


def test_npm_packages_come_from_scoped_registries_and_no_token_reaches_the_repro(
    home, registry, node_app
):
    registry.token = "made-up-token-1a2b3c"
    script = {"postinstall": "cat ~/.npmrc > seen.txt"}
    registry.add_npm("@acme/lib", "1.0.0", "2020-01-01", scripts=script, hasInstallScript=True)
    registry.add_npm("@acme/lib", "1.1.0", "2021-01-01")
    (home / ".npmrc").write_text(
        f"registry=http://127.0.0.1:9/\n@acme:registry={registry.url}/npm/\n"
        f"{registry.url.removeprefix('http:')}/npm/:_authToken={registry.token}\n"
    )
    manifest = {"name": "app", "bin": "cli.js", "devDependencies": {"@acme/lib": "^1.0.0"}}
    manifest["scripts"] = {"prepare": "echo prepared > made.txt"}
    cli = "#!/usr/bin/env node\nconsole.log(require('@acme/lib').version)"
    node_app.commit(files={"package.json": json.dumps(manifest), "cli.js": cli})
    seen = "$(app) $(cat made.txt node_modules/@acme/lib/seen.txt ~/.npmrc 2>&-) $(env)"
    words = printed(home, node_app, "sh", "-c", f"echo {seen}").split()
    assert words[:3] == ["1.0.0", "prepared", "registry=http://127.0.0.1:9/"]
    assert registry.token not in " ".join(words)
    files = (file for file in home.glob("cache/**/*") if file.is_file())
    assert not any(registry.token.encode() in file.read_bytes() for file in files)


def test_a_build_command_finds_the_installed_packages(home, registry, node_app):
    registry.add_npm("lib", "1.0.0", "2020-01-01")
    node_app.commit(files={"package.json": json.dumps({"devDependencies": {"lib": "*"}})})
    (node_app.folder / "node_modules/own").mkdir(parents=True)
    (node_app.folder / "node_modules/own/index.js").touch()
    show = "echo $(cat built.txt; ls node_modules)"
    build = ["--build", """node -p "require('lib').version" > built.txt"""]
    assert printed(home, node_app, "sh", "-c", show, options=build) == "1.0.0 lib"


def test_the_repro_may_be_a_program_that_only_installing_brings(home, registry, app):
    good = app.commit(files=pyproject("app") | {"app.py": "def main(): pass"})
    culprit = app.commit(files={"app.py": "def main(): assert False"})
    words = ["--repo", app.done(), "--good", good, "--bad", "main", "--install", "--steady"]
    assert run_json(home, *words, "--", "app-cli")["findings"][0]["commit"] == culprit
