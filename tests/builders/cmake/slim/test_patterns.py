"""The file that a recipe names as `build.unneeded`."""

import random

import pytest

from bisector.builders.cmake.patterns import Patterns

FILES = ["main.c", "ops/a.cc", "ops/a.h", "ops/nn/b.cc", "ops/nn/c.cc", "solver.f90"]


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        (b"", []),
        (b"# ops/*\n\n  main.c  \r\n", ["main.c"]),
        (b"ops/*\n!*/b.cc\n", ["ops/a.cc", "ops/nn/c.cc"]),
        (b"!ops/a.cc\n./ops/\n", ["ops/a.cc", "ops/nn/b.cc", "ops/nn/c.cc"]),
        (b"solver.f90\ngone.c\n", ["solver.f90"]),
        (b"/main.c\n../main.c\n[\n!\n\xff\0\n", []),
    ],
)
def test_the_last_pattern_that_matches_decides(tmp_path, text, selected):
    (tmp_path / "list").write_bytes(text)
    assert sorted(Patterns.read(tmp_path / "list").select(FILES)) == selected


def test_a_folder_in_which_nothing_is_kept_is_one_line():
    excluded = ["ops/a.cc", "ops/nn/b.cc", "ops/nn/c.cc", "lib/d.c"]
    assert Patterns().corrected(excluded, ["lib/e.c"]).lines == ("lib/d.c", "ops/*")


@pytest.mark.parametrize("seed", range(20))
def test_what_is_written_reads_back_as_the_same_files(tmp_path, seed):
    rng = random.Random(seed)
    folders, names = ["", "a/", "a/b/", "[c]/", "!d/"], ["x.c", "#y.c", "*.c", "z z.cc", "w.f90"]
    files = {folder + name for folder in folders for name in names}
    kept = set(rng.sample(sorted(files), rng.randrange(8)))
    hint = Patterns(rng.choice([(), ("a/*",), ("*", "!a/b/*")]))
    (tmp_path / "list").write_text("\n".join(hint.corrected(files - kept, kept).lines))
    assert Patterns.read(tmp_path / "list").select(files) == files - kept


def test_a_line_may_hold_only_for_the_commits_of_some_time():
    patterns = Patterns(("*.c", "!a.c since 2019-01-01", "!b.c since 2018-01-01 until 2018-12-31"))
    days = ("2017-05-01", "2018-12-31", "2019-01-01", "")
    selected = [sorted(patterns.select({"a.c", "b.c"}, day)) for day in days]
    assert selected == [["a.c", "b.c"], ["a.c"], ["b.c"], []]
