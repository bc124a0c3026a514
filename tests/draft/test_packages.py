"""Drafts about a package on an index, which these tests make."""

import json
import re
import socket
import sys
import tomllib

import pytest

from bisector.draft.draft import draft_recipe
from tests.support.history import History
from tests.support.running import bisector, run_json
from tests.support.wheels import write_wheel

CODE = "```python\nimport units\nprint(units.read('-3'))\n```\n"
SOURCE = "Project-URL: Source, https://github.com/team/units"


def publish(index, name, version, files, *headers, tag="py3-none-any"):
    folder = index / name
    # The helper writes one line for each requirement, which leaves room for other headers.
    requires = ["\n".join(["unused; extra == 'docs'", *headers])]
    write_wheel(folder, name, version, files, requires=requires, tag=tag)
    links = [f'<a href="{file.name}">{file.name}</a>' for file in folder.glob("*.whl")]
    (folder / "index.html").write_text("".join(links))


@pytest.fixture
def draft(tmp_path):
    def make(text):
        (tmp_path / "report.md").write_text(text)
        made = draft_recipe("1", str(tmp_path / "report.md"), tmp_path / "suite")
        return made, tomllib.loads((made.folder / "recipe.toml").read_text())

    return make


SESSION = """# [Bug]: the sign is lost
With python-units 1.3:
```
>>> import units
>>> units.read("-3")
3
```
"""
TERMINAL = """It broke in 1.3.
```
(venv) ann@box:~$ cat sizes.txt
-3
(venv) ann@box:~$ measure sizes.txt
sizes.txt:7: size 3
```
It is from `pip install python-units`.
"""


@pytest.mark.parametrize("text", [SESSION, TERMINAL], ids=["session", "terminal"])
def test_a_draft_runs_unedited_to_both_commits(draft, index, tmp_path, text):
    """The bug is in one release of twenty, and old releases have another dependency."""
    app, changed = History(tmp_path / "app"), []
    main = "import sys\ndef main(): print('sizes.txt:1: size', read(open(sys.argv[1]).read()))\n"
    for helper in ("old", "new"):
        publish(index, helper, "1.0", {f"{helper}.py": ""})
    for minor in range(20):
        helper = "old" if minor < 1 else "new"
        value = "abs(int(text))" if minor == 3 else "int(text)"
        files = {"units.py": f"import {helper}\ndef read(text): return {value}\n{main}"}
        changed.append(app.commit(files=files))
        app.commit()
        app.tag(f"v1.{minor}")
        scripts = f"python_units-1.{minor}.dist-info/entry_points.txt"
        files = {**files, scripts: "[console_scripts]\nmeasure = units:main\n"}
        headers = [
            f"Requires-Dist: {helper}",
            f"Project-URL: Source, {(tmp_path / 'app').as_uri()}",
        ]
        publish(index, "python-units", f"1.{minor}", files, *headers)
    app.done()

    made, recipe = draft(text)
    assert recipe["environment"] == {"pip": ["new"]}
    file = made.folder / "recipe.toml"
    assert recipe["hints"]["versions"] == recipe["choices"]["bad"] == ["1.3"]
    result = run_json(tmp_path, "--recipe", file, "--steady", "--no-revert")

    assert [each["commit"] for each in result["findings"]] == changed[3:5]
    assert [row["version"] for row in result["releases"] if row["verdict"] != "good"] == ["1.3"]
    assert sum(1 + row["untried_before"] for row in result["releases"]) == 20


def test_a_release_brings_what_the_environment_lacks(draft, index, tmp_path):
    app = History(tmp_path / "app")
    app.commit()
    source = f"Project-URL: Source, {app.done().folder.as_uri()}"
    for version, helper in (("1.0", "old"), ("2.0", "new")):
        publish(index, helper, "1.0", {f"{helper}.py": ""})
        files = {"units.py": f"import {helper}\nread = lambda text: {helper}.__name__"}
        publish(index, "units", version, files, f"Requires-Dist: {helper}", source)
    made, _ = draft(f"{CODE}Expected: old")
    result = run_json(tmp_path, "--recipe", made.folder, "--steady", "--releases-only")
    assert [row["verdict"] for row in result["releases"]] == ["good", "bad"]


def test_an_old_release_gets_the_pkg_resources_that_it_never_declared(draft, index, tmp_path):
    app = History(tmp_path / "app")
    app.commit()
    source = f"Project-URL: Source, {app.done().folder.as_uri()}"
    publish(index, "setuptools", "70.0", {"pkg_resources/__init__.py": ""})
    publish(index, "setuptools", "90.0", {"setuptools.py": ""})
    publish(index, "units", "1.0", {"units.py": "import pkg_resources\nread = int"}, source)
    publish(index, "units", "2.0", {"units.py": "read = len"}, source)
    made, _ = draft(f"{CODE}Expected: -3")
    result = run_json(tmp_path, "--recipe", made.folder, "--steady", "--releases-only")
    assert [row["verdict"] for row in result["releases"]] == ["good", "bad"]


@pytest.mark.parametrize(
    ("text", "verdicts"),
    [
        ("In 1.0 and 2.0:\n```\n-3\n```\n```\n3\n```", []),
        ("It fails in 2.0.\n```\nKeyError: 'sign'\n```", ["good", "good"]),
    ],
    ids=["output", "error"],
)
def test_a_guess_that_no_run_confirms_is_no_answer(draft, index, tmp_path, text, verdicts):
    for version in ("1.0", "2.0"):
        publish(index, "units", version, {"units.py": "read = int"}, SOURCE)
    made, _ = draft(CODE + text)
    repo = History(tmp_path / "app").folder
    options = ["--recipe", made.folder, "--repo", repo, "--steady", "--releases-only"]
    result = run_json(tmp_path, *options, status=1)
    assert [row["verdict"] for row in result.get("releases", [])] == verdicts


def test_without_releases_the_ends_settle_the_choices_once(draft, tmp_path):
    app = History(tmp_path / "app")
    good = app.commit(files={"units.py": "read = int"})
    culprit = app.commit(files={"units.py": "read = lambda text: abs(int(text))"})
    other = "```python\nimport units\nimport os\nprint(units.__name__)\n```\n"
    made, _ = draft(f"{other}{CODE}```\n3\n```\n```\n-3\n```")
    options = ["--recipe", made.folder, "--repo", app.done(), "--good", good, "--bad", "main"]

    for is_first in (True, False):
        done = bisector(tmp_path, "run", "--json", "--steady", "--no-revert", *options, status=0)

        assert json.loads(done.stdout)["findings"][0]["commit"] == culprit
        assert ("Trying the draft's choices" in done.stderr) == is_first
        assert "main prints “3”" in done.stderr


def test_a_formatter_that_the_prose_runs_on_a_block(draft, index, tmp_path):
    publish(index, "a", "1.0", {"a.py": ""})
    for version, end in (("1.0", "\\n\\n"), ("2.0", "\\n")):
        main = f"def main(): open('x.py', 'w').write('import a{end}a.f()\\n')"
        scripts = {
            f"tidy-{version}.dist-info/entry_points.txt": "[console_scripts]\ntidy=tidy:main"
        }
        publish(index, "tidy", version, {"tidy.py": main, **scripts}, SOURCE)
    block = "```py\nimport a;a.f()\n```\n"
    made, recipe = draft(f"{block}`tidy x.py` leaves no blank line in tidy 2.0, unlike 1.0.")
    assert "environment" not in recipe
    repo = History(tmp_path / "app").folder
    options = ["--recipe", made.folder, "--repo", repo, "--steady", "--releases-only"]
    assert [row["verdict"] for row in run_json(tmp_path, *options)["releases"]] == ["good", "bad"]


def test_of_several_imports_the_one_with_the_signs_is_the_subject(draft, index):
    publish(index, "pyyaml", "6.0", {"yaml/__init__.py": ""})
    publish(index, "units", "2.0", {"units.py": ""}, SOURCE)
    made, recipe = draft(
        "units 2.0 fails.\n```py\nimport yaml, units, mine\nyaml.load(yaml.x)\n```"
    )
    assert recipe["source"] == {"repo": "https://github.com/team/units"}
    assert recipe["releases"] == {"package": "units"}
    assert recipe["environment"] == {"pip": ["PyYAML"]}
    assert any("imports mine." in item for item in made.todo)


@pytest.mark.parametrize(
    ("files", "text"),
    [
        ({"other.py": ""}, CODE),
        ({"units.py": ""}, f"units 7.1 fails.\n{CODE}"),
        ({"units.py": ""}, f"URL: https://example.org/team/app/issues/7\n{CODE}"),
    ],
    ids=["other modules", "other versions", "other tracker"],
)
def test_a_namesake_or_a_helper_is_not_taken(draft, index, files, text):
    publish(index, "units", "2.0", files, SOURCE)
    assert "releases" not in draft(text)[1]


@pytest.mark.parametrize("text", ["For me `read('-3')` returns `3`.", "print(read('-3'))\n3"])
@pytest.mark.parametrize(("owner", "package"), [("team", "measures"), ("stranger", None)])
def test_a_package_without_its_repositorys_prefix_must_name_it(draft, index, owner, package, text):
    files = {"units.py": "def read(text): pass\n"}
    publish(index, "units", "1.0", files, SOURCE)
    source = f"Project-URL: Source, https://github.com/{owner}/python-measures"
    publish(index, "measures", "1.0", files, source)
    url = "https://github.com/team/python-measures/issues/2"

    made, recipe = draft(f"# No sign\n\n{url}\n\n{text}\n")

    assert recipe.get("releases", {}).get("package") == package
    assert "read('-3')" in (made.folder / "repro.py").read_text()


def test_a_forgotten_import_is_added_when_the_versions_agree(draft, index):
    publish(index, "units", "2.0", {"units.py": ""}, SOURCE)
    made, _ = draft("It fails in 2.0.\n```py\nunits.read('3')\n```")
    assert (made.folder / "repro.py").read_text().startswith("import units\n")


def test_a_forgotten_name_is_imported_from_the_outermost_module_that_has_it(draft, index):
    files = {
        "units/__init__.py": "from .core import Units",
        "units/core.py": "class Units: ...\ndef scale(): ...",
    }
    publish(index, "units", "2.0", files, SOURCE)
    made, _ = draft("```py\nscale(Units())\n```")
    imports = "from units import Units\nfrom units.core import scale\n"
    assert (made.folder / "repro.py").read_text().startswith(imports)


def test_the_trackers_package_supplies_inner_modules_and_its_short_name(draft, index):
    publish(index, "units", "2.0", {"units/__init__.py": "", "units/fields.py": ""}, SOURCE)
    made, _ = draft("https://github.com/team/units/issues/2\n```py\nun.read(fields.Size())\n```")
    imports = "from units import fields\nimport units as un\n"
    assert (made.folder / "repro.py").read_text().startswith(imports)


@pytest.mark.parametrize(("name", "points"), [("lint-units", ""), ("rules", "[lint.extension]")])
def test_a_plug_in_is_run_by_its_tool(draft, index, name, points):
    home = f"https://github.com/team/{name}"
    publish(index, "lint", "1.0", {"lint.py": ""})
    files = {"own.py": "", f"{name.replace('-', '_')}-2.0.dist-info/entry_points.txt": points}
    publish(index, name, "2.0", files, "Requires-Dist: lint", f"Home-page: {home}")
    made, recipe = draft(f"{home}/issues/2\n```py\nimport a;a.f()\n```")
    assert recipe["releases"] == {"package": name}
    assert "\npython3 -m lint input.py\n" in (made.folder / "repro.sh").read_text()


def test_a_backport_does_not_hide_the_standard_module(draft, index, tmp_path):
    publish(index, "dataclasses", "0.6", {"dataclasses.py": "raise SystemError"})
    for version, read in (("1.0", "int"), ("2.0", "len")):
        files = {"units.py": f"import dataclasses\nread = {read}"}
        publish(index, "units", version, files, "Requires-Dist: dataclasses", SOURCE)
    made, _ = draft(f"{CODE}Expected: -3")
    result = run_json(tmp_path, "--recipe", made.folder, "--steady", "--releases-only")
    assert [row["verdict"] for row in result["releases"]] == ["good", "bad"]


def test_code_that_uses_a_packages_class_is_no_input_for_its_command(draft, index):
    scripts = {"units-2.0.dist-info/entry_points.txt": "[console_scripts]\nunits=units:main"}
    publish(index, "units", "2.0", {"units.py": "class Size: ...", **scripts}, SOURCE)
    made, _ = draft("It fails in units 2.0.\n```py\nx = Size(3)\n```")
    assert (made.folder / "repro.py").read_text().startswith("from units import Size\n")


def test_a_tool_is_run_on_an_input_whose_imports_are_not_installed(draft, index):
    publish(index, "a", "1.0", {"a.py": ""})
    scripts = {"tidy-2.0.dist-info/entry_points.txt": "[console_scripts]\ntidy=tidy:main"}
    publish(index, "tidy", "2.0", {"tidy.py": "", **scripts}, SOURCE)
    made, recipe = draft("This is mangled by tidy 2.0.\n```py\nimport a;a.f()\n```")
    assert (recipe["releases"], recipe.get("environment")) == ({"package": "tidy"}, None)
    assert "\ntidy input.py\n" in (made.folder / "repro.sh").read_text()
    assert (made.folder / "input.py").read_text() == "import a;a.f()\n"


def test_a_compiled_package_is_built_on_a_python_that_it_has_wheels_for(draft, index):
    needs = "Requires-Dist: backport>=1; python_version < '3.9'"
    for version, python in (("1.0", "38"), ("1.1", "38"), ("2.0", f"3{sys.version_info.minor}")):
        tag = f"cp{python}-cp{python}-manylinux1_x86_64"
        publish(index, "units", version, {"units.so": ""}, SOURCE, needs, tag=tag)
    _, recipe = draft(f"It fails in 1.1.\n{CODE}")
    assert recipe["environment"] == {"conda": ["python=3.8"], "pip": ["backport"]}
    assert recipe["build"]["command"] == "pip install ."


@pytest.mark.parametrize(
    ("header", "repo"),
    [
        ("Home-page: http://www.github.com/team/units/tree/main", "https://github.com/team/units"),
        ("Project-URL: Issues, https://gitlab.com/a/b/c/-/issues", "https://gitlab.com/a/b/c"),
        ("Project-URL: Repository, https://example.org/units.git", "https://example.org/units.git"),
        (
            "\nSee https://github.com/a/b, https://github.com/a/units/x",
            "https://github.com/a/units",
        ),
        ("Project-URL: Funding, https://github.com/sponsors/ann", None),
        ("Home-page: https://units.example.org/docs", None),
        ("Project-URL: Source, ext::sh -c true", None),
        ('Project-URL: Source, --upload-pack=x"', None),
    ],
)
def test_the_repository(draft, index, header, repo):
    odd = ["Requires-Dist: --index-url x", "Requires-Dist: x @ file:///x.whl"]
    publish(index, "units", "2.0", {"units.py": ""}, *odd, header)
    made, recipe = draft(CODE)
    assert recipe["source"].get("repo") == repo
    assert ("Give `repo` under [source]." in made.todo) == (repo is None)
    assert "environment" not in recipe


def test_a_yanked_release_is_tried_if_the_report_names_it(draft, index, tmp_path):
    for version, read in (("1.0", "int"), ("1.1", "len"), ("1.2", "len"), ("1.3", "int")):
        publish(index, "units", version, {"units.py": f"read = {read}"}, SOURCE)
    page = index / "units/index.html"
    page.write_text(re.sub(r'href="units-1\.[12]', r'data-yanked="" \g<0>', page.read_text()))
    made, _ = draft(f"It prints `2` in 1.1.\n{CODE}")
    repo = History(tmp_path / "app").folder
    options = ["--recipe", made.folder, "--repo", repo, "--steady", "--releases-only"]
    rows = run_json(tmp_path, *options)["releases"]
    assert {r["version"]: r["verdict"] for r in rows} == {
        "1.0": "good",
        "1.1": "bad",
        "1.3": "good",
    }


def test_a_release_that_the_index_lacks_is_named(draft, index):
    for version in ("1.0", "1.1", "1.3", "1.4"):
        publish(index, "units", version, {"units.py": ""}, SOURCE)
    made, recipe = draft(f"It fails in 1.2.\n{CODE}")
    assert "bad" not in recipe["choices"]
    assert any("does not offer units 1.2" in item for item in made.todo)


def test_a_damaged_wheel_still_gives_a_draft(draft, index):
    publish(index, "units", "2.0", {"units.py": ""}, SOURCE)
    next(index.glob("units/*.whl")).write_text("cut")
    assert draft(CODE)[1]["releases"] == {"package": "units"}


def test_an_index_that_cannot_be_reached_is_named(draft, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "PIP_INDEX_URL", f"http://ann:secret@127.0.0.1:{closed.getsockname()[1]}"
        )
        made, recipe = draft(CODE)
    assert recipe["releases"] == {"package": "units"}
    assert any("index could not be reached" in item for item in made.todo)
    assert "secret" not in (made.folder / "recipe.toml").read_text()


@pytest.mark.parametrize(
    ("text", "latest", "needed"),
    [
        ("Opened: 2021-01-01", "1.0", "for1"),
        ("Opened: 2021-01-02", "2.0", "for2"),
        ("", None, "for2"),
    ],
)
def test_the_settings_suit_the_release_of_the_reports_day(draft, index, text, latest, needed):
    links = []
    for major, python in ((1, "3.6"), (2, "3.6"), (3, "3.11")):
        publish(index, "units", f"{major}.0", {"units.py": ""}, f"Requires-Dist: for{major}")
        facts = (
            f'data-upload-time="{2019 + major}-01-01T12:00Z" data-requires-python="&gt;={python}"'
        )
        links.append(f'<a href="units-{major}.0-py3-none-any.whl" {facts}></a>')
    (index / "units/index.html").write_text("".join(links))
    _, recipe = draft(f"{text}\n{CODE}")
    assert (recipe["choices"].get("latest"), recipe["environment"]["pip"]) == (latest, [needed])


def test_the_code_gets_its_extra_and_the_object_that_it_leaves_out(draft, index):
    files = {"units/__init__.py": "class Meter: pass", "units/yaml.py": ""}
    publish(index, "units", "1.0", files, "Requires-Dist: yamlish; extra == 'yaml'")
    made, recipe = draft("```py\nimport units.yaml\nmeter.read()\n```")
    assert recipe["environment"]["pip"] == ["yamlish"]
    assert "from units import Meter\nmeter = Meter()\n" in (made.folder / "repro.py").read_text()


def test_the_reports_name_for_a_package_beats_its_repositorys(draft, index):
    publish(index, "units", "0.2", {"units.py": ""})
    publish(index, "pyunits", "1.3", {"units.py": ""}, SOURCE)
    _, recipe = draft(f"https://github.com/team/units/issues/2\n{CODE}In version 1.3 of pyunits.")
    assert (recipe["releases"], recipe["choices"]["bad"]) == ({"package": "pyunits"}, ["1.3"])
    assert "environment" not in recipe


def test_a_short_name_is_the_package_that_has_all_its_attributes(draft, index):
    publish(index, "units", "1.0", {"units.py": "def read(): pass\ndef show(): pass"}, SOURCE)
    made, _ = draft("https://github.com/team/units/issues/2\n```\n>>> Q.show(Q.read())\n3\n```")
    assert (made.folder / "repro.py").read_text().startswith("import units as Q\n")
