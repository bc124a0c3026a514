"""What is read out of a report's prose and sessions: ends, titles, errors, commands, outputs."""

from datetime import date

import pytest

from bisector.draft.report import parse_report
from bisector.draft.subjects import find_shared_settings
from bisector.draft.versions import own_versions

CODE = "```python\nimport units\nprint(units.read('-3 m'))\n```\n"


@pytest.mark.parametrize(
    ("text", "good", "others"),
    [
        ("After I back out one change, units 2.0 works. Also, units 1.9 works.", "1.9", "2.0"),
        ("2.0 works if I revert #12.", "", "2.0"),
        ("It works in 1.9 and fails in 2.0.", "1.9", "2.0"),
        ("It works in 1.9 but not in 2.0.", "1.9", "2.0"),
        ("It worked until 2.0.", "", "2.0"),
        ("It works with units<2.0.", "", "2.0"),
        ("units __version__ = 2.0", "", "2.0"),
        ("Downgrading to 1.9 fixes it.", "1.9", ""),
        ("This is a regression from 1.9 to 2.0.", "", "1.9 2.0"),
        ("It works with Python 3.8.\nnumpy==1.2\nsix 1.16", "", ""),
    ],
)
def test_versions(text, good, others):
    named = parse_report(f"{text}\n\n{CODE}").versions
    assert own_versions(named, ["units"], []) == (good.split(), others.split())


@pytest.mark.parametrize(
    "line",
    [
        "# [Bug]: sizes are wrong",
        "[BUG][2.0] - sizes are wrong",
        "# 🐛 Bug: sizes are wrong",
        "Title: (bug) sizes are wrong",
        "## :bug: [units] sizes are wrong",
    ],
)
def test_a_title_loses_only_its_tags(line):
    assert parse_report(f"{line}\n\n{CODE}").title == "sizes are wrong"


@pytest.mark.parametrize("indent", ["  ", ""])
@pytest.mark.parametrize(
    "raised", ["units.core.UnknownUnit: no such unit", "Overflow: too far", "re.error: bad range"]
)
def test_an_exception_of_any_name(raised, indent):
    log = f'Traceback (most recent call last):\n{indent}File "a.py", line 2, in f\n{indent * 2}Go\n'
    report = parse_report(f"{CODE}\n```\n{log}{raised}\n```\nNote: it is new")
    assert report.signatures == [raised.replace(".", r"\.")]


@pytest.mark.parametrize("fence", ["```bash", "```", "```console"])
@pytest.mark.parametrize(
    "prompt",
    [
        "$ ",
        "% ",
        "> ",
        "# ",
        "❯ ",  # noqa: RUF001
        "demo on main ❯ ",  # noqa: RUF001
        "➜  demo git:(main) ✗ ",
        "(venv) ann@box:~/demo$ ",
        "(venv) ann@box demo % ",
        "[root@box demo]# ",
        "~/demo $ ",
        r"PS C:\demo> ",
        r"C:\demo>",
    ],
)
def test_a_session_with_any_prompt(prompt, fence):
    lines = [
        f"{prompt}cat /tmp/tool.py",
        "import units\n\n# a comment\nunits.main()",
        f"{prompt}pip install units",
        f"{prompt}python /tmp/tool.py \\\n  --metric",
        "Error: no such switch",
    ]
    report = parse_report("\n".join([fence, *lines, "```"]))
    assert report.repro.text == "python tool.py \\\n  --metric\n"
    assert report.repro.files == {"tool.py": "import units\n\n# a comment\nunits.main()\n"}
    assert (report.signatures, report.imports) == (["Error: no such switch"], ["units"])


def test_commands_get_the_files_that_other_blocks_show():
    text = (
        "With `a.toml`:\n```toml\nx = 1\n```\n```py\nimport os\n```\n```\n$ lint a.toml b.py\n```"
    )
    assert parse_report(text).repro.files == {"a.toml": "x = 1\n", "b.py": "import os\n"}


def test_a_command_gets_its_settings_and_the_files_that_its_pattern_matches():
    text = (
        "```bash\nlint --strict *.yml\n```\nOn this file (`jobs.yml`):\n```bash\n- a\n```\n"
        "My `.lintrc`:\n```\nwide\n```"
    )
    (program,) = parse_report(text).programs
    assert program.files == {"jobs.yml": "- a\n", ".lintrc": "wide\n"}


def test_a_diff_gives_a_tools_input_and_its_wrong_output():
    report = parse_report("```diff\n@@ -1,2 +1 @@\n-# note\n x = 1\n```\nI ran `tidy a.py`.")
    assert (report.repro.files, report.outputs.wrong) == ({"a.py": "# note\nx = 1\n"}, ["x = 1"])


def test_a_module_that_the_program_imports_is_a_file_and_no_package():
    text = "```py\n# mine.py\nsize = 3\n```\n```py\nimport mine, units\nunits.f(mine.size)\n```"
    report = parse_report(text)
    assert (list(report.repro.files), report.imports) == (["mine.py"], ["units"])


@pytest.mark.parametrize(
    "text",
    [
        "I typed this:\n\n    x = units.read('-3')\n    x.size\n    > 3",
        "```\n>>>x = units.read('-3')\n>>>x.size\n3\n```",
        "```\nx = units.read('-3')\nx.size\n>>> 3\n```",
        "```\n>> x = units.read('-3')\n>> x.size\n3\n```",
    ],
)
def test_a_session_as_people_type_it(text):
    report = parse_report(text)
    assert report.repro.text.endswith("x = units.read('-3')\nx.size\n")
    assert report.outputs.wrong == [">>> x.size\n3"]


def test_an_object_below_a_call_is_its_result():
    report = parse_report("```\nunits.read('-3')\nSize(value=3)\n```")
    assert report.outputs.wrong == [">>> units.read('-3')\nSize(value=3)"]


def test_each_block_may_be_the_input_that_a_command_names():
    report = parse_report("```\nx: 1\n```\nThen\n```\nlint --strict a.yml\n```\n```\nx is odd\n```")
    assert {each.text for each in report.programs} == {"lint --strict a.yml\n"}
    assert [each.files["a.yml"] for each in report.programs] == ["x: 1\n", "x is odd\n"]


@pytest.mark.parametrize(
    ("text", "outputs"),
    [
        (f"{CODE}It prints `3` instead of `-3`.", {"wrong": ["3"], "right": ["-3"]}),
        (f"{CODE}## Actual Behavior\nIt is odd:\n```\n3\n```", {"wrong": ["3"]}),
        (f"{CODE}### What did you expect?\nOutput to be:\n`-3`", {"right": ["-3"]}),
        (f"{CODE}I'd expect the output to be:\n```\n-3\n```", {"right": ["-3"]}),
        ("```\nimport a\na.f()  # wrong: 3\n```", {"wrong": [">>> a.f()\n3"]}),
        (f"{CODE}Expected behavior:\n\n1. See `[]`", {"outputs": ["[]"]}),
        (f"{CODE}I hoped for it to print `-3`.", {"outputs": ["-3"]}),
        (f"{CODE}Result:\n```\n3\n```\nIt gets a `'+'`.", {"wrong": ["3"], "outputs": ["'+'"]}),
        (f"{CODE}Before and after:\n```\n-3\n```\n```\n3\n```", {"outputs": ["-3", "3"]}),
        (f"{CODE}### Expected behaviour\n```\n-3\n```\nGot: 3", {"right": ["-3"], "wrong": ["3"]}),
        (
            "```\n>>> import units\n>>> units.read('-3')\n3\n```",
            {"wrong": [">>> units.read('-3')\n3"]},
        ),
        (f"{CODE}```\n$ python a.py\n3\n$ python a.py\n-3\n```", {"wrong": ["3", "-3"]}),
    ],
)
def test_outputs(text, outputs):
    assert parse_report(text).outputs.model_dump(exclude_defaults=True) == outputs


def test_code_gets_its_earlier_blocks_its_imports_and_a_call_of_its_test():
    first = "size = 3\nname = os.sep"
    second = "import units\ndef test_it():\n    assert units.read(size)"
    report = parse_report(f"```py\n{first}\n```\nThen:\n```py\n{second}\n```")
    assert report.repro.text == f"import os\n\n{first}\n\n{second}\n\ntest_it()\n"


@pytest.mark.parametrize(
    ("text", "is_about"),
    [
        ("```py\nimport numpy as np\nfrom mxnet import nd\nnd.ones(np.ones(1))\n```", True),
        ("```c\n#include <mxnet/c_api.h>\nint main() {}\n```", True),
        ("It crashes after `pip install mxnet-cu101`.", True),
        ("It crashes when built from https://github.com/apache/mxnet", True),
        ("It crashes with mxnet-mkl 1.5.0.", True),
        (f"# Unlike MXNet, units drops the sign\nMXNet 1.5.0 works.\n{CODE}", False),
        (f"See https://github.com/apache/mxnet/issues/5.\n{CODE}", False),
        (
            "It crashes, like https://github.com/apache/mxnet/issues/5 did. I came from MXNet.",
            False,
        ),
        ("URL: https://example.org/a/app/issues/1\n```py\nimport app, mxnet\n```", False),
    ],
)
def test_only_a_report_about_a_project_gets_its_shared_settings(tmp_path, text, is_about):
    shared = find_shared_settings(parse_report(text).mentions, tmp_path)
    assert (shared and shared.path.name) == ("mxnet.toml" if is_about else None)


@pytest.mark.parametrize(
    "head",
    [
        "Title: It breaks\n\nOpened: 2020-08-02",
        "# It breaks\nann opened this issue on Aug 2, 2020 · 3 comments",
        "# It breaks\nbob commented on May 1, 2021\nIn GitLab by @ann on August 2, 2020, 05:01",
        "From: ann@example.org\nDate: Sun, 2 Aug 2020 10:00:00 +0000\nSubject: It breaks",
        "Posted to dev@example.org by Ann <ann@example.org> on 2020/08/02 05:30:46 UTC",
        "It breaks\nCREATED: 02/Aug/2020",
    ],
)
def test_the_day_of_a_report(head):
    assert parse_report(f"{head}\n\n{CODE}Date: 2019-01-01").opened == date(2020, 8, 2)


@pytest.mark.parametrize(
    "head", ["It fails on 2020-08-02.", "Date: 2020-13-45", "Date: 02/08/2020"]
)
def test_what_is_not_the_day_of_a_report(head):
    assert parse_report(f"{head}\n\n{CODE}").opened is None


def test_a_command_on_a_folder_gets_every_named_file_and_no_runner():
    report = parse_report("```\n# a/b.py\nimport os\n```\n```\n$ poetry run lint --all .\n```")
    assert (report.repro.text, [*report.repro.files]) == ("lint --all .\n", ["a/b.py"])


def test_an_ipython_traceback_below_code_is_its_output():
    frames = "<ipython-input-1> in <module>\n----> 2 a.f()\n\n/lib/a.py in f(x, y)\n   11 x=y,"
    report = parse_report(f"```\nimport a\na.f()\nKeyError   Traceback (most recent)\n{frames}")
    assert (report.repro.text, report.outputs.wrong) == (
        "import a\na.f()\n",
        [">>> a.f()\nKeyError"],
    )


def test_a_script_that_is_started_by_its_name_gets_python_and_its_files():
    report = parse_report(
        f"In `a.py`\n{CODE}In `b.yaml`\n```\nb: 1\n```\n```\na.py --from b.yaml\n```"
    )
    assert report.repro.text == "python3 a.py --from b.yaml\n"
    assert sorted(report.repro.files) == ["a.py", "b.yaml"]


def test_quoted_source_is_no_part_of_the_repro():
    report = parse_report(f"{CODE}See units.py line 7\n```\nif not self.sign:\n    x = f(x)\n```")
    assert ("self" in report.repro.text, report.repro.files) == (False, {})


def test_a_session_that_begins_on_the_line_of_its_fence():
    assert parse_report("```>>> units.read(1)\n3```\n```").repro.text == "units.read(1)\n"


def test_a_command_above_its_traceback_needs_no_prompt():
    report = parse_report(f"{CODE}```\npython3 ./a.py -v\nTraceback (most recent call last):\n```")
    assert (report.repro.text, [*report.repro.files]) == ("python3 ./a.py -v\n", ["a.py"])


def test_a_first_line_that_was_copied_without_its_indentation():
    report = parse_report("```py\nsize = read(1)\n    if size:\n        print(size)\n```")
    assert report.repro.text == "size = read(1)\nif size:\n    print(size)\n"


def test_a_file_without_an_ending_and_the_one_that_it_includes():
    blocks = "page_a:\n```\n<< 'page_b' >>\n```\npage_b:\n```\n!\n```\npage_c:\n```\n?\n```\n"
    report = parse_report(f"{blocks}```py\nimport units\nunits.load('page_a')\n```")
    assert sorted(report.repro.files) == ["page_a", "page_b"]
