"""A red suite whose tests are broken by a commit, and by the releases of two dependencies."""

import pytest

from tests.support.running import run_json

SUITE = """
import app, one, two
case = "<testcase name='{}'>{}</testcase>".format
cases = [case(each.__name__, "" if each.OK else "<failure/>") for each in (app, one, two)]
open("report.xml", "w").write(f"<testsuite>{''.join(cases)}</testsuite>")
"""


@pytest.mark.parametrize("option", ["--install", "--dependencies"])
def test_each_test_gets_its_commit_or_its_release(home, registry, app, option):
    for name in ("one", "two"):
        registry.add_wheel(name, "1.0", "2020-01-01", "OK = True")
        registry.add_wheel(name, "2.0", "2020-02-01", "OK = False")
    files = {"requirements.txt": "one==1.0\ntwo==1.0", "app.py": "OK = True", "suite.py": SUITE}
    good = app.commit(files=files)
    bump = app.commit(files={"requirements.txt": "one==2.0\ntwo==2.0"})
    culprit = app.commit(files={"app.py": "OK = False"})
    words = [
        "--repo",
        app.done(),
        "--steady",
        "--no-revert",
        option,
        "--good",
        good,
        "--bad",
        "main",
    ]

    result = run_json(home, *words, "--junit", "report.xml", "--", "python", "suite.py")

    found = {
        tuple(each["tests"]): (each["commit"], (each["dependency"] or {}).get("name"))
        for each in result["findings"]
    }
    if option == "--install":
        assert found == {
            ("one",): (bump, "one"),
            ("two",): (bump, "two"),
            ("app",): (culprit, None),
        }
    else:
        assert found == {("one",): (None, "one"), ("two",): (None, "two")}
