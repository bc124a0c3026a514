"""The reach of an untestable stretch is guessed from what its revisions share."""

import pytest

from bisector.search.untestable import guess_stretches

CHANGES = [set() for _ in range(30)]
for path, positions in {"lib/dep": (5, 20), "lib/other": (2, 25), "src/a.c": (9, 13)}.items():
    for position in positions:
        CHANGES[position].add(path)


@pytest.mark.parametrize(
    ("failures", "testable", "guess"),
    [
        ({10: "abort"}, [], ()),
        ({10: "abort", 15: "abort"}, [], ((5, 19),)),
        ({10: "abort", 22: "abort"}, [], ((2, 24),)),
        ({10: "abort", 15: "another error"}, [], ()),
        ({10: "abort", 15: "abort"}, [18], ()),
        ({10: "dep.hpp is not found"}, [], ((5, 19),)),
        ({10: "a dependency is missing"}, [], ()),
        ({10: "../src/a.c:3: error"}, [0, 29], ((9, 12),)),
    ],
)
def test_a_stretch_lasts_as_long_as_its_shared_cause(failures, testable, guess):
    submodules = ["lib/dep", "lib/other", "lib/never_moved"]
    assert guess_stretches(CHANGES, failures, testable, lambda _: submodules) == guess
