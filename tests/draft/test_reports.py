"""The parser, on reports of each shape and on generated ones."""

import html
import re
import textwrap
import tomllib
from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bisector.draft.layout import leftovers, named_versions, recipe_text
from bisector.draft.programs import write_programs
from bisector.draft.report import parse_report
from bisector.recipe.schema import Choices, Repro

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

PROGRAMS = {
    "Python": "import app\n\n# Café\nfor size in (1, 2):\n    app.run(size,\n"
    '            "Check failed: not this")\n',
    "C": '#include <app.h>\n\nstatic int\nf(void)\n{\n    return puts("Bus error");\n}\n',
    "C++": "#include <vector>\nint main() {\n    app::Pool pool;\n    pool.Run();\n}\n",
}
# What a report shows, and what another run of the same bug prints.
MESSAGES = [
    ("[10:00:01] a.cc:7: Check failed: n < size (4 vs. 3) bad", "Check failed: n < size (9 vs. 1)"),
    ("*** Error in `app': free(): invalid pointer: 0x7f00 ***", "corrupted size vs. prev_size"),
    ("Program received signal SIGSEGV, Segmentation fault.", "Segmentation fault: 11"),
    ("==1==ERROR: AddressSanitizer: SEGV on unknown address 0x4", "AddressSanitizer: SEGV on"),
    ("ValueError: row 12 of /tmp/a/x.csv is [odd]", "ValueError: row 7 of /b/x.csv is [odd]"),
    ("app: a.c:5: run: Assertion `n > 0' failed.", "repro: b.c:9: run: Assertion `n > 0' failed."),
    ("FATAL:  heap   corrupted at 0x55aa", "FATAL:  heap   corrupted at 0x1"),
]
FRAMES = [
    "/opt/libapp.so(_ZN3app{length}{name}Ev+0x2c)[0x7f42]",
    "[bt] ({n}) /opt/libapp.so(app::{name}(int)+0x2c) [0x7f42]",
    "{n}   libapp.dylib    0x0000000107 app::{name}(int) + 48",
    "#{n}  0x00007fff in app::{name}<int> (this=0x1) at src/pool.cc:12",
    "    #{n} 0x55f6 in app::{name}(char) /src/pool.cc:5:3",
]
PROSE = [
    "Thanks for looking at this (it blocks us).",
    "When we run with fast=True it goes wrong:",
    "## Steps to reproduce",
    "import of the module is slow, too",
    "if you need more, ask:",
    "",
]
FENCES = [
    lambda text: text,
    lambda text: f"```\n{text}```\n",
    lambda text: f"~~~~\n{text}~~~~\n",
    lambda text: f"{{noformat}}{text}{{noformat}}\n",
    lambda text: f"{{code:java}}\n{text}{{code}}\n",
    lambda text: textwrap.indent(text, "    "),
]


def mail(text, encoding):
    message = EmailMessage()
    message["From"], message["Subject"] = "a@example.org", "Re: [app] Pool crashes à la fin"
    message.set_content(text, cte=encoding)
    return message.as_bytes().decode()


ENVELOPES = [
    lambda text: text,
    lambda text: "On Monday, someone wrote:\n" + textwrap.indent(text, "> ", lambda _: True),
    lambda text: f"<html><script>f();\ng();</script><pre>{html.escape(text)}</pre></html>",
    lambda text: text.replace("  ", "\u00a0 "),
    lambda text: mail(text, "quoted-printable"),
    lambda text: mail(text, "base64"),
    lambda text: mail(text, "8bit"),
]
one_of = st.sampled_from


@seeded
@given(
    language=one_of(list(PROGRAMS)),
    message=one_of(MESSAGES),
    form=one_of(FRAMES),
    names=st.lists(st.from_regex(r"[A-Z][a-z]{2,9}", fullmatch=True), max_size=5, unique=True),
    prose=st.lists(one_of(PROSE), min_size=3, max_size=3),
    fences=st.tuples(one_of(FENCES), one_of(FENCES)),
    envelope=one_of(ENVELOPES),
    order=one_of([1, -1]),
)
def test_what_is_planted_is_found(language, message, form, names, prose, fences, envelope, order):
    frames = [form.format(n=n, name=name, length=len(name)) for n, name in enumerate(names)]
    log = "\n".join([message[0], *frames]) + "\n"
    first, second = [fences[0](PROGRAMS[language]), fences[1](log)][::order]
    report = parse_report(
        envelope(f"{prose[0]}\n\n{first}\n{prose[1]}\nAnd:\n\n{second}\n{prose[2]}")
    )

    assert (report.repro.language.name, report.repro.text) == (language, PROGRAMS[language])
    assert report.hints.functions == [f"app::{name}" for name in names]
    signature = re.compile("|".join(report.signatures))
    assert all(map(signature.search, message))
    assert not signature.search(PROGRAMS[language])


PIECES = [
    *(line for text in PROGRAMS.values() for line in text.splitlines(keepends=True)),
    *(shown for shown, _ in MESSAGES),
    *FRAMES,
    *(
        "\n",
        "\n```\n",
        "\n```sh\n",
        "{code}",
        "> ",
        ">>> ",
        "$ ",
        "'",
        '"""',
        "\\",
        "\x1b[",
        "\x7f",
    ),
    *(
        "<html>",
        "<![",
        "From: a\nSubject: =?x?q?",
        "Title: ",
        "KeyError: ",
        "works in 1.2",
        "A_B=1",
    ),
]


@seeded
@given(st.lists(one_of(PIECES) | st.text(max_size=8), max_size=25).map("".join))
def test_any_text_gives_toml_with_only_the_drafts_keys(text):
    report = parse_report(text)
    programs = write_programs(report.programs, report.signatures, None)
    data = tomllib.loads(recipe_text(report, programs, None, "", leftovers(report, {})))
    assert data.keys() <= {"title", "url", "source", "repro", "choices", "hints"}
    assert data.get("title", "") == report.title
    repro = Repro.model_validate({"command": ["true"], **data["repro"]})
    assert repro.signatures == report.signatures
    if programs.commands:
        choices = Choices.model_validate(data["choices"])
        assert (choices.commands, choices.wrong) == (programs.commands[1:], report.outputs.wrong)
        assert choices.outputs == report.outputs.outputs


@pytest.mark.parametrize(
    ("text", "language", "code"),
    [
        (
            ">>> import app\n>>> if 1:\n...     app.run()\n7\n",
            "Python",
            "import app\nif 1:\n    app.run()\n",
        ),
        ('>>> app.run("""\n a\n""")\n7', "Python", 'app.run("""\n a\n""")\n'),
        ("```console\n$ app --size 3\nBus error\n```", "shell", "app --size 3\n"),
        ("```sh\npip install app\n```\n```py\napp.run()\n```", "Python", "app.run()\n"),
        ("```rust\nfn main() { app::run(); }\n```", "Rust", "fn main() { app::run(); }\n"),
        (
            "```python\nimport app\napp.run()\n\nThat is all of it.",
            "Python",
            "import app\napp.run()\n",
        ),
        ("```\nx = app.load()\nx.run()```", "Python", "x = app.load()\nx.run()\n"),
    ],
)
def test_code(text, language, code):
    repro = parse_report(text).repro
    assert (repro.language.name, repro.text) == (language, code)


@pytest.mark.parametrize(
    "text",
    [
        '```python\nTraceback (most recent call last):\n  File "a.py", line 1, in f\n    g(1)\n```',
        "```bash\nSegmentation fault (core dumped)\n```",
        "```diff\n-int a = f();\n+int a = g();\n```",
        "CC=gcc\nUSE_X=1\nIt broke (again).",
    ],
)
def test_what_is_not_code(text):
    assert parse_report(text).codes == []


def test_unfenced_code_goes_on_past_bare_expressions():
    code = (
        "import app\nx = app.load()\nx.size\nx + 1\napp.run(x)  # it all goes wrong at this line\n"
    )
    assert parse_report(f"{code}thanks\nAnn").repro.text == code


@pytest.mark.parametrize(
    ("text", "signatures"),
    [
        ("It fails with an error now.", []),
        ("I get a Segmentation fault at once.", ["Segmentation fault|SIGSEGV"]),
        ("This is not a Segmentation fault:\n```\nKeyError: 'pool'\n```", ["KeyError: 'pool'"]),
        ("I get `KeyError: 'pool'` at once.", ["KeyError: 'pool'"]),
        ("It prints `Check failed: ok()` and stops.", [r"Check failed: ok\(\)"]),
        ("It says:\n\nheap corrupted at 0x1\n\nAny idea?", [r"heap corrupted at \w+"]),
        ("It ends with\n\n`E   KeyError: 'pool'`", ["KeyError: 'pool'"]),
        ("```\nbad token Error  # <-- this one\n```", ["bad token Error"]),
        ("```\nimport a\na.f()  # This should fail, but goes on\n```", []),
        ("# KeyError: no such pool\n```\nOSError: no file\n```", ["KeyError: no such pool"]),
        ("```\nheap corrupted\n```", ["heap corrupted"]),
    ],
)
def test_signatures(text, signatures):
    assert parse_report(text).signatures == signatures


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("It works in v1.2.0 but crashes since 1.3rc1.", "1.2.0, 1.3rc1"),
        ("GCC version: (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0", "gcc 11.4.0"),
        ("numpy==1.16.6\n- **GCC version**: 9.4.0", "numpy 1.16.6, gcc 9.4.0"),
        ("It fails after 2.5 seconds, with 1.5 GB used.", ""),
    ],
)
def test_versions(text, named):
    assert named_versions(parse_report(text)) == named


@pytest.mark.parametrize(
    ("text", "test"),
    [
        (
            "FAILED tests/test_pool.py::TestPool::test_max[2]",
            "tests/test_pool.py::TestPool::test_max[2]",
        ),
        ("test_pool.TestPool.test_max ... FAIL", "test_pool.py::TestPool::test_max"),
    ],
)
def test_a_named_test(text, test):
    assert parse_report(text).test == test


def test_a_mails_subject_is_the_title():
    assert parse_report(mail("Hello", "base64")).title == "Pool crashes à la fin"


def test_a_link_within_a_sentence_is_not_the_reports_own():
    assert parse_report("Like https://example.org/a/b/issues/7, it crashes.").url == ""
