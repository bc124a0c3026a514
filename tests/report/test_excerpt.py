"""The part of a diff that a write-up shows."""

import pytest

from bisector.recipe.schema import Hints
from bisector.report.excerpt import select_excerpt
from tests.support.history import History, git

LICENCE = "/*\n * Licensed to the Foundation.\n   See the NOTICE.\n */\n\n/*! Copyright 2018 */\n"
FILLER = "".join(f"void Other{number}() {{\n  Work({number});\n}}\n\n" for number in range(400))
FUNCTION = (
    "template <typename T>\nvoid PoolBackward(int size,\n                  T *grad) {\n"
    "#if FAST\n  grad[size] = 0;\n#endif\n}\n"
)
PARSE = Hints(functions=["parse"])
CRASH = Hints(functions=["op::PoolBackward<float>(int, float*)"], files=["/build/src/pool.cc"])


def new_file(path, text):
    lines = text.splitlines(keepends=True)
    header = f"diff --git a/{path} b/{path}\n--- /dev/null\n+++ b/{path}\n"
    return f"{header}@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}" for line in lines)


@pytest.fixture
def changed(tmp_path):
    def diff(old, new):
        history = History(tmp_path)
        history.commit(files={"a.py": old})
        history.commit(files={"a.py": new})
        return git(history.done().folder, "diff", "--function-context", "main~", "main") + "\n"

    return diff


def test_a_function_deep_in_a_new_file_is_shown_alone():
    caller = "void Run() {\n  PoolBackward(1, data);\n}\n"
    diff = new_file("src/run.cc", LICENCE + caller) + new_file(
        "src/pool.cc", LICENCE + FILLER + FUNCTION + FILLER
    )
    diff += new_file("README.md", "Call PoolBackward(size) last.\n")

    text, pointer = select_excerpt(diff, CRASH, Hints())

    assert pointer == "crash"
    assert text.partition("@@")[2] == " -0,0 +1608,6 @@\n" + "".join(
        f"+{line}\n" for line in FUNCTION.splitlines()[1:]
    )
    assert select_excerpt(diff, Hints(functions=["Elsewhere"]), CRASH) == (text, "hints")


def test_of_two_changed_functions_the_named_one_is_shown_whole(changed):
    old = (
        "def load(path):\n    old_load()\n\ndef parse(text):\n" + "    step()\n" * 9 + "    old()\n"
    )
    text, _ = select_excerpt(changed(old, old.replace("old", "new")), PARSE, Hints())
    assert "@@ -4,11 +4,11 @@\n def parse(text):\n" in text
    assert text.endswith("-    old()\n+    new()\n")
    assert "load" not in text


def test_a_changed_signature_is_shown_once(changed):
    old = "def parse(a):\n    return a\ndef other():\n    pass\n"
    text, _ = select_excerpt(changed(old, old.replace("(a)", "(a, b)")), PARSE, Hints())
    assert text.endswith("@@\n-def parse(a):\n+def parse(a, b):\n     return a\n")
    assert text.count("+def parse") == 1


def test_without_a_function_it_is_a_call_or_a_file_or_the_start_but_no_licence():
    call = "void Run() {\n  PoolBackward(1, data);\n}\n"
    first = new_file("first.cc", LICENCE + "int first;\n")
    for second, hints, wanted, expected in [
        (new_file("b.cc", FILLER + call), CRASH, "PoolBackward(1", "crash"),
        (new_file("src/pool.cc", LICENCE + "int pool;\n"), CRASH, "int pool", "crash"),
        (new_file("b.cc", "int b;\n"), Hints(), "int first", None),
    ]:
        text, pointer = select_excerpt(first + second, hints, Hints())
        assert (wanted in text, pointer) == (True, expected)
        assert ("int first" in text) == (pointer is None)
        assert "Licensed" not in text
        assert "Copyright" not in text


def test_a_change_deep_in_a_method_is_headed_by_the_method(changed):
    body = "".join(f"        step({number})\n" for number in range(30))
    old = f"class Parser:\n    def parse(self):\n{body}        old()\n{body}"
    old += "    def other(self):\n        old_too()\n"

    text, _ = select_excerpt(changed(old, old.replace("old", "new")), PARSE, Hints())

    heading, *rows = text.splitlines()[4:]
    assert heading == "@@ -30,7 +30,7 @@ def parse(self):"
    assert (len(rows), rows[3:5]) == (8, ["-        old()", "+        new()"])


def test_with_nothing_to_point_at_code_comes_before_tests_and_documentation():
    paths = ["CHANGES.rst", "a/tests/test_pool.py", "docs/pool.txt", "src/pool.py"]
    excerpt, _ = select_excerpt("".join(new_file(at, "x\n") for at in paths), Hints(), Hints())
    assert sorted(paths, key=excerpt.index) == [paths[3], paths[1], paths[0], paths[2]]
