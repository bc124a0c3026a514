"""The prices of a command's builds, with no build made."""

from types import MappingProxyType

import pytest

from bisector.builders.ccache import read_units
from bisector.builders.costs import CostPlanner, Measures
from bisector.model import Grade, Observation, Outcome
from bisector.search.line import Line, Tally
from bisector.store.cache import Cache
from bisector.store.database import Database


class Commits:
    changes = ((), ("README",), ("a.c",), ("lib",))
    positions = MappingProxyType({})

    def __len__(self):
        return len(self.changes)


def test_a_revision_costs_what_it_leaves_to_compile_also_in_a_later_run(tmp_path):
    units = {f"{name}.c": (2.0, [f"{name}.c", "lib/common.h"]) for name in "abcd"}
    seen = Observation("commit", Grade.QUICK, Outcome.PASS)
    with Database(Cache(tmp_path)) as database:
        for measured in (units, {"a.c": units["a.c"]}):
            CostPlanner(database, "app").record(seen, Measures(measured, 5))
        line = Line(4, {0: Tally(passes=1)}, True)
        prices = CostPlanner(database, "app").price(Commits(), line, Grade.QUICK, 1)

    assert list(prices.build) == pytest.approx([0, 5.3, 7.3, 13.3])


def test_units_are_read_from_dependency_files_wherever_the_compiler_ran(tmp_path):
    start = f"{tmp_path}/out\n../a.c\n0m0.010000s 0m0.000000s\n1m0.500000s 0m0.240000s\n"
    reads = f"a.o: ../a.c /usr/include/stdio.h \\\n {tmp_path}/a.h made.h\n"
    (tmp_path / "7.unit").write_text(start + reads)
    (tmp_path / "8.unit").write_text(f"{tmp_path}\nconftest.c\n")

    assert read_units(tmp_path, tmp_path, {"a.c", "a.h"}) == {"a.c": (60.75, ["a.c", "a.h"])}
