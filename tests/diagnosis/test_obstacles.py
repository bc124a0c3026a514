"""Which refusals may have caused a failure. Each is met where the output says HERE."""

import pytest

from bisector.diagnosis.failures import obstacles_before_failure
from bisector.model import Obstacle
from bisector.sandbox.command import Completed

REFUSAL, KILL = Obstacle("refusal", "reading /x"), Obstacle("kill", "cc was killed")
TRACEBACK = 'Traceback (most recent call last):\n{}  File "a.py", line 1\n    f()\nKeyError: 1\n'


@pytest.mark.parametrize(
    ("output", "status", "counts"),
    [
        ("HERE\n", 1, True),
        ("starting\nHERE\n", 1, True),
        ("warning: no cache was found, not using it\nHERE\n", 1, True),
        ("ok 1 - handles an error\nHERE\nFAIL\n", 1, True),
        ("HERE\n" + TRACEBACK.format(""), 1, True),
        (TRACEBACK.format("") + "HERE\n" + TRACEBACK.format(""), 1, True),
        ("error: wrong sum\nHERE\n", 0, True),
        ("error: wrong sum\nHERE\ncollecting logs\n", 1, False),
        (TRACEBACK.format("HERE\n"), 1, False),
        ("==1==ERROR: AddressSanitizer: SEGV\nHERE\nSUMMARY: AddressSanitizer: SEGV\n", 1, False),
        ("#  SIGSEGV (0xb) at pc=0x1\nHERE\n# An error report file is saved\n", 134, False),
    ],
)
def test_only_what_precedes_the_failure_counts(output, status, counts):
    before, _, after = output.partition("HERE\n")
    lines_after = {REFUSAL: after.count("\n")}
    done = Completed(status, before + after, 1, 1, None, (KILL, REFUSAL), lines_after)
    assert obstacles_before_failure(done) == ((KILL, REFUSAL) if counts else (KILL,))
