"""From a report to a table of releases. Each release here is a line of shell or of Python."""

import os
import subprocess
import sys
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import pytest

from bisector.draft import check
from bisector.draft.choices import Trial, Unconfirmed
from bisector.draft.programs import write_programs
from bisector.draft.report import parse_report
from bisector.draft.signs import Reported, Shown
from bisector.draft.versions import own_versions
from bisector.model import Outcome
from bisector.sandbox.command import Completed
from tests.support.in_memory import judged

CODE = "```python\nimport units\nprint(units.read('-3 m'))\n```\n"
BOTH = "```\n-3\n```\n```\n3\n```\n"
SESSION = "```\n>>> units.read('-3')\n3\n```\n"
NO_RESULT = SESSION.replace("\n3", "\nNone")
LABELLED = "### Expected behavior\n```\n-3\n```\nActual output:\n```\n3\n```\n"
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n{}\n'
ERROR = f"```\n{TRACEBACK.format('ValueError: no sign')}```\n"
RIGHT, WRONG = "echo -3", "echo 3"
RAISES = f"echo '{TRACEBACK.format('ValueError: no sign')}'; exit 1"
TOO_OLD = f"echo '{TRACEBACK.format('AttributeError: read')}'; exit 1"
REFUSES = "echo units: error: give a sign; exit 2"
FINDS, REWORDED = "echo a.py:1: no unit; exit 1", "echo a.py:1: unit missing; exit 1"
FINDING = "```\na.py:1: no unit\nscore 0\n```"
MARKS = {Outcome.PASS: "+", Outcome.BUG: "-", Outcome.OTHER: "?"}


def settle(report, commands, releases, start, latest=None):
    """Settle a report on releases 1.0, 2.0 and so on, and mark each good (+), bad (-) or ?."""
    releases = {f"{number}.0": each for number, each in enumerate(releases, 1)}
    good, bad = own_versions(report.versions, ["units"], [])
    choices = report.outputs.model_copy(update={"good": good, "bad": bad, "latest": latest})

    @cache
    def run(command, name):
        done = start(command, releases[name])
        return Shown(done.returncode, done.stdout, done.stdout)

    reported = Reported(choices, report.signatures, report.hints.functions)
    trial = Trial(choices, commands, reported, [*releases], run)
    if not (reading := trial.settle()):
        return None
    _, _, behaviours, *command = reading.command
    shown = [run(tuple(command), name) for name in releases]
    checked = [Completed(*check.judge(behaviours, e.output, e.status), 0, 0) for e in shown]
    return "".join(MARKS[judged(each, reading.signatures).outcome] for each in checked)


def table(text, *scripts, latest=None):
    def start(command, script):
        output = f"echo \">>> units.read('-3')\"; {script}" if ">>>" in text else script
        return subprocess.run(command, env={"RELEASE": output}, capture_output=True, text=True)

    commands = [["sh", "-c", "exit 1"], ["sh", "-c", 'eval "$RELEASE"']]
    return settle(parse_report(f"A report\n{CODE}{text}"), commands, scripts, start, latest)


@pytest.mark.parametrize(
    "text",
    [
        f"In 1.0 and in 2.0:\n{BOTH}",
        "In 2.0 and in 1.0:\n```\n3\n```\n```\n-3\n```",
        f"# The sign is lost in 2.0\n{BOTH}",
        f"It worked in 1.0.\n{BOTH}",
        f"It works in 1.0 but not in 2.0.\n{BOTH}\nThis is fixed in 3.0.",
        f"I tried 1.0, 2.0 and 3.0.\n{BOTH}",
        f"After I back out one change, 2.0 works. Also, 1.0 works.\n{BOTH}",
        "With 2.0 it prints `3` instead of `-3`.",
        "From 1.0 to 2.0 the sign is lost.",
        "With 2.0.\nExpected: -3",
        LABELLED,
    ],
)
def test_a_regression_in_an_output(text):
    assert table(text, RIGHT, WRONG, RIGHT) == "+-+"


@pytest.mark.parametrize(
    ("text", "scripts", "marks"),
    [
        (f"2.0 fails.\n{ERROR}", [RIGHT, RAISES, RIGHT], "+-+"),
        (f"It fails.\n{ERROR}", [RIGHT, RAISES, RIGHT], "+-+"),
        (f"In 1.0:\n{SESSION}Now:\n{ERROR}", [WRONG, RAISES, WRONG], "+-+"),
        (ERROR.replace("Value", "units.old.Value"), [RAISES, RIGHT], "-+"),
        (f"1.0 fails.\n{ERROR}It is fixed in 2.0.", [RAISES, RIGHT], "-+"),
        (f"2.0 fails.\n{ERROR}", [RAISES, RAISES], "--"),
        ("2.0 raises `ValueError: no minus`, unlike 1.0.", [RIGHT, RAISES], "+-"),
        (f"It began in 2.0.\n{BOTH}", [RIGHT, TOO_OLD, WRONG], "+?-"),
        (f"With 1.0:\n{SESSION}", [WRONG, RIGHT], "-+"),
        (f"With 2.0:\n{SESSION}", [WRONG, WRONG], "--"),
        (f"With 3.0:\n{SESSION}", ["echo 0", RIGHT, WRONG], "?+-"),
        (f"1.0 and 2.0 differ.\n**Expected:**\n{ERROR}", [RAISES, WRONG], "+-"),
        (f"With 2.0:\n{LABELLED}", [TOO_OLD, WRONG, RIGHT], "?-+"),
        (f"With 2.0:\n{LABELLED}", [WRONG, WRONG], "--"),
        (f"In 1.0 and 2.0:\n{LABELLED}", [WRONG, RIGHT], "-+"),
        (LABELLED, ["echo 0", WRONG, RIGHT, TOO_OLD], "?-+?"),
        (SESSION, ["echo 0", RIGHT, WRONG, RIGHT, TOO_OLD], "?+-+?"),
        ("With 1.0 it returns `3`, but it should be `-3`.", [WRONG, RIGHT], "-+"),
        ("With 1.0 it should not return `3`.", [WRONG, RIGHT], "-+"),
        ("With 1.0:\n```\n3\n```", [WRONG, RIGHT], "-+"),
        (f"Upgrading to 2.0 fixed it. I had 1.0.\n{BOTH}", [WRONG, RIGHT], "-+"),
        ("1.0 and 2.0:\n```\nb\n```", ["echo a; echo b", "echo a", TOO_OLD], "+-?"),
        ("1.0 and 2.0 differ in order.", ["echo a; echo b", "echo b; echo a"], "+-"),
        ("1.0 and 2.0.", ["echo E1; exit 1", "echo E1; echo E2; exit 1", TOO_OLD], "+-?"),
        ("1.0 and 2.0.", ["true", "exit 3"], "+-"),
        ("1.0, 2.0 and 3.0. It prints `= 3`.", ["echo n", "echo ' = 3'", "echo = 3"], "+?-"),
        (f"1.0 fails.\n{ERROR}", [RAISES, "echo a.py: too long; exit 1"], "-+"),
        (
            "1.0 and 2.0. It prints:\n```\nRewriting\n```\nResult:\n```\nsize =\n```",
            ["true", "echo Rewriting; echo size =", "echo Rewriting; echo size = 3"],
            "+-+",
        ),
        ("With 1.0 it gives `a\\nb`.", [r"printf %s \'a\\nb\'", "echo ab"], "-+"),
        (f"It should give `units: error`.\n{ERROR}", [REFUSES, RAISES, REFUSES], "+-+"),
        ("It gives:\n```\na\n\nb\n```", ["echo a; echo; echo b", "echo a; echo b"], "-+"),
        ("It gives `Size(n=3)`.", ["echo 'Size(n=3)'", "echo 'Length(n=3, unit=0)'"], "-?"),
        ("It gives `Size(n=3)`.", ["echo 'Size(n=3)'", "echo 'Size(n=-3)'"], "-+"),
        ("It gives:\n```\na\nb\n```", [r"""printf %s "b'a\r\nb'" """, "echo a"], "-+"),
        ("It gives `a  b`.", ["echo 'a  b'", "echo a b"], "-+"),
        (f"2.0 prints:\n{FINDING}", ["true", FINDS, REWORDED], "+-?"),
        (f"Version [e.g. 1.0] 2.0 prints:\n{FINDING}", [REWORDED, FINDS, "true"], "?-+"),
        (f"2.0 prints:\n{FINDING}", ["true", f"echo score 0; {FINDS}", FINDS], "+--"),
        (f"30.0 prints:\n{FINDING}", ["true", *[FINDS] * 29], "+" + "-" * 29),
        ("It gives `no unit found`.", ["echo no unit found.", RIGHT], "-+"),
        ("It gives:\n```\n# a\n\n# a\n```", ["echo '# a'; echo; echo '# a'", "echo '# a'"], "-+"),
        (
            "It gives `3 ft`.",
            ["echo 3 ft", "echo a way of 5 KM, or so", "echo a way of 5 km"],
            "-++",
        ),
        (SESSION.replace("\n3", "\nFalse"), ["echo True", "echo False"], "+-"),
        (f"1.0 fails.\n{ERROR}", [RAISES, REFUSES, "echo give a sign; exit 1"], "-++"),
        (f"In 1.0:\n{NO_RESULT}In 2.0:\n{SESSION}", ["echo None", WRONG], "+-"),
        ("1.0 and 2.0:\n```\n' $(x) *\n```", ['echo "\' \\$(x) *"', "echo"], "+-"),
    ],
)
def test_each_kind_of_sign(text, scripts, marks):
    assert table(text, *scripts) == marks


@pytest.mark.parametrize(
    ("text", "scripts"),
    [
        (f"With 2.0:\n{BOTH}", [TOO_OLD, WRONG]),
        (f"With 1.0:\n{BOTH}", [WRONG, RIGHT]),
        (BOTH, [RIGHT, WRONG]),
        (f"In 1.0 this raised, and in 2.0 it is silent.\n{ERROR}", [RAISES, WRONG]),
        (f"In 1.0 and 2.0:\n{BOTH}", [WRONG, WRONG]),
        ("With 2.0 the sign is lost.", [RIGHT, WRONG]),
        ("It differs between 1.0 and 2.0.", [RIGHT, TOO_OLD]),
        (f"With 2.0:\n{SESSION}", [WRONG, "echo 3.0"]),
        (f"It used to work in 1.0:\n{SESSION}", [WRONG, RIGHT]),
        (f"In 1.0:\n{SESSION}On main:\n{NO_RESULT}", [WRONG, WRONG]),
        ("In 1.0 and 2.0.", ["echo units 1.0", "echo units 2.0"]),
        ("With 1.0.\nExpected: 3", [WRONG, RIGHT]),
        ("With 2.0, by chance:\n```\n3\n```\nExpected: -3", [WRONG, RIGHT]),
        ("1.0:\n```\na.py FAIL\nit does not parse\nend\n```", ["echo a.py FAIL; exit 1", "true"]),
    ],
)
def test_no_verdict_without_agreeing_witnesses(text, scripts):
    with pytest.raises(Unconfirmed):
        table(text, *scripts)


@pytest.mark.parametrize(
    ("text", "scripts", "marks"),
    [
        ("The sign is lost.", [TOO_OLD, WRONG, WRONG, RIGHT], "?--+"),
        ("It prints `{a: 3}`.", [TOO_OLD, "echo 'Map(a=3)'", "echo 'Map(a=-3)'"], "?-+"),
        # The reporter had an older release, or a later one.
        (ERROR, [RAISES, RIGHT, RIGHT], "-++"),
        (LABELLED, ["echo 0", RAISES, WRONG, RIGHT], "??-+"),
        # Nothing says which of two changes is the fix, or that an earlier change is the bug.
        ("The sign is lost.", [TOO_OLD, WRONG, RIGHT, "echo -3 m"], None),
        ("The sign is lost.", [RIGHT, WRONG, WRONG], None),
    ],
)
def test_the_release_of_the_reports_day_stands_in_for_a_named_one(text, scripts, marks):
    with nullcontext() if marks else pytest.raises(Unconfirmed):
        assert table(text, *scripts, latest="2.0") == marks


def test_a_bug_of_one_release_is_found_where_a_lasting_change_was_made():
    scripts = ["echo minus 3"] * 100 + [RAISES] + [RIGHT] * 100
    assert table(ERROR, *scripts) == "+" * 100 + "-" + "+" * 100


READS = "def read(text): return {}"
REFUSES = "def read(text):\n    if '-' in text:\n        raise ValueError('a sign')\n    return 3"
SIGNED, UNSIGNED = READS.format("int(text)"), READS.format("abs(int(text))")
NONE = READS.format("None")
LOOKS_UP = READS.format("{'3': 3}[text]")
LOGS = "import logging\ntry: open('list')\nexcept OSError: logging.exception('no list')\n"
CUT_SHORT = 'Traceback (most recent call last):\n  File "/app/units.py", line 1, in read\n'
WITH_FIXTURE = "import units\ndef test_sign(tmp_path):\n    assert units.read('-3') < 0\n"
TWO = ">>> import units\n>>> units.read('3')\n3\n>>> units.read('-3')\n3"


@pytest.mark.parametrize(
    ("text", "modules", "marks"),
    [
        # The first statement is as it should be, and so is no sign of the bug.
        (f"```\n{TWO}\n```", [READS.format("0"), UNSIGNED, SIGNED], "?-+"),
        (
            f"```\n>>> import units\n>>> units.__version__\n'1.0'\n{TWO}\n```",
            [f"__version__ = '1.0'\n{UNSIGNED}", SIGNED],
            "-+",
        ),
        (f"It should be refused.\n```\n{TWO}\n```", [UNSIGNED, "", REFUSES], "-?+"),
        ("```\nimport units\nunits.read('-3')\n3\n```", [UNSIGNED, SIGNED], "-+"),
        ("```\nimport units\nx = units.read('-3')  # got 3\n```", [UNSIGNED, SIGNED], "-+"),
        ("```\nimport units\nunits.read('-3')  # expected -3\n```", [UNSIGNED, SIGNED], "-+"),
        (
            "```\nimport units\ndef test():\n    assert units.read('-3') < 0\n```",
            ["", UNSIGNED, SIGNED],
            "?-+",
        ),
        ("```\nimport units\nunits.read('-3')\n```\nIt returns None.", [NONE, SIGNED], "-+"),
        (
            "```\nimport units\nassert units.read('-3')\n```\n1.0 doesn't raise `ValueError`.",
            [UNSIGNED, REFUSES],
            "-+",
        ),
        (f"There is a KeyError.\n{CODE}".replace(" m", ""), ["", LOOKS_UP, SIGNED], "?-+"),
        (f"It fails in 2.0.\n{CODE}".replace(" m", ""), [SIGNED, LOOKS_UP], "+-"),
        (
            f"It works in 1.0, and prints `-3`, but not in 2.0.\n{CODE}".replace(" m", ""),
            [SIGNED, LOOKS_UP],
            "+-",
        ),
        (
            "```\n>>> import units\n>>> int('x')\nValueError: invalid literal for int() with base "
            "10: 'x'\n>>> units.read('-3')\n3\n```",
            [UNSIGNED, SIGNED],
            "-+",
        ),
        (
            f"In 1.0:\n```\n>>> import units\n>>> units.read('3')\n3\n"
            f">>> units.read('-3')\n{CUT_SHORT}```",
            [LOOKS_UP, SIGNED],
            "-+",
        ),
        (
            f"It fails in 2.0.\n{CODE}".replace(" m", ""),
            ["def f(x): return f(repr([[[1]]]))\nread = f", READS.format("read(text)"), SIGNED],
            "--+",
        ),
        # Python has reworded its message since.
        (
            "```\n>>> import units\n>>> units.read('3') < 1\nTypeError: unorderable types\n```",
            [NONE, SIGNED],
            "-+",
        ),
        (f"{CODE}```\n{CUT_SHORT}".replace(" m", ""), [LOOKS_UP, SIGNED], "-+"),
        (f"```\n{WITH_FIXTURE}```\nIt fails in 2.0.", ["", UNSIGNED, SIGNED], "?-+"),
        (
            "Given `n.txt`:\n```\n-3\n```\n```py\nimport units\n"
            "assert units.read(open('n.txt').read()) < 0\n```",
            [UNSIGNED, SIGNED],
            "-+",
        ),
        (f"It is wrong in 1.0.\n{CODE}".replace(" m", ""), [LOOKS_UP, SIGNED], "-+"),
        (f"A key error.\n{CODE}".replace(" m", ""), [LOOKS_UP, SIGNED], "-+"),
        (
            "```\nimport units\nunits.read('-3')\nunits.read('4')\n```\n1.0: both raise KeyError.",
            [LOOKS_UP, READS.format("{'-3': 3}[text]"), SIGNED],
            "--+",
        ),
        (f"1.0 and 2.0:\n```\n{TWO}\n```", [LOGS + SIGNED, LOGS + UNSIGNED], "+-"),
        ("```\nimport units\nx = '-3'\n```\n`units.read(x)` gives `3`.", [UNSIGNED, SIGNED], "-+"),
        (
            f"In 2.0:\n```\n>>> import units\n>>> units.read('3')\n3\n"
            f">>> units.read('-3')\n{CUT_SHORT}```",
            [READS.format("0"), LOOKS_UP, SIGNED],
            "+-+",
        ),
        (f"```\n{TWO}\n```", [UNSIGNED, SIGNED, READS.format("-3 if '-' in text else 3.0")], "-++"),
        (
            '```\n"""-3"""\nimport units\nunits.read(__doc__)  # got 3\n```',
            [UNSIGNED, SIGNED],
            "-+",
        ),
        # With nothing to go by, an old release may crash from its age, and any from a bad draft.
        (CODE.replace(" m", ""), [SIGNED, LOOKS_UP, SIGNED], None),
        ("```\nimport units\nset_up()\nunits.read(3)\n```\nIt returns None.", [NONE, NONE], None),
        (CODE, ["def read(text): assert not text", READS.format(3)], None),
        (f"{CODE}Expected: -3".replace(" m", ""), [LOOKS_UP, SIGNED], None),
        ("```\nimport units\nassert units.read('-3') < 0\n```", [UNSIGNED, UNSIGNED], None),
        (f"It is wrong in 1.0.\n{CODE}".replace(" m", ""), [LOOKS_UP, LOOKS_UP], None),
    ],
)
def test_python_is_judged_by_its_statements(tmp_path, text, modules, marks):
    with nullcontext() if marks else pytest.raises(Unconfirmed):
        assert run_python(tmp_path, parse_report(f"A report\n{text}"), modules) == marks


def run_python(tmp_path, report, modules):
    programs = write_programs(report.programs, report.signatures, None)
    for name, content in programs.files.items():
        (tmp_path / name).write_text(content)

    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "PYTHONPATH": str(tmp_path),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }

    def start(command, module):
        (tmp_path / "units.py").write_text(module)
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return settle(report, programs.commands, modules, start)


def test_an_error_that_does_not_show_at_once_is_left_to_the_search():
    assert table(f"2.0 fails now and then.\n{ERROR}", RIGHT, RIGHT) is None


def test_a_statement_that_never_ends_is_the_hang_that_the_title_names(tmp_path, monkeypatch):
    monkeypatch.setattr("bisector.draft.programs._HANG_SECONDS", 1)
    report = parse_report(f"# It hangs on a sign\n{CODE}".replace(" m", ""))
    assert run_python(tmp_path, report, ["def read(text):\n    while 1: pass", SIGNED]) == "-+"
