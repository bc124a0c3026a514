"""An end at which the repro cannot even start stops the search at once."""

import pytest

from bisector.errors import UsageError
from tests.support.faults import stored
from tests.support.history import History
from tests.support.running import investigate


def search_lacking_a_program(home, end):
    app = History(home / "app")
    ends = {"good": app.commit()}
    app.commits(4)
    app.commit("Break", files={"bug": ""})
    ends["bad"] = app.commits(4)[-1]
    script = f"[ $BISECTOR_COMMIT != {ends[end]} ] || absent-program || exit; [ ! -e bug ]"
    return investigate(home, app, ends["good"], ends["bad"], script)


def test_a_set_up_failure_at_the_bad_end_stops_the_search_within_a_few_runs(tmp_path):
    with pytest.raises(UsageError, match=r"cannot run at the bad end.*absent-program"):
        search_lacking_a_program(tmp_path, "bad")

    assert 1 <= len(stored(tmp_path, tmp_path)) <= 4


def test_a_set_up_failure_at_the_good_end_alone_moves_the_search_inwards(tmp_path):
    (finding,) = search_lacking_a_program(tmp_path, "good").findings

    assert (finding.status, finding.details.subject) == ("found", "Break")
    assert any("absent-program" in each and "moved inwards" in each for each in finding.warnings)
