"""On any graph, with skips and noise, the culprit is among the candidates.

At 0.99 all of these seeds must hold. benchmarks.random_histories measures the rate on hundreds.
"""

import pytest

from tests.support.history import History
from tests.support.scenarios import solve
from tests.support.scenarios_checks import check_replay
from tests.support.scenarios_random import grade, random_case


@pytest.mark.parametrize("seed", range(6))
def test_the_culprit_is_among_the_candidates(tmp_path, seed):
    history = History(tmp_path / "graph")
    noise = [(100, 0), (85, 0), (100, 4)][seed % 3]
    case, truths = random_case(history, seed, commits=16, noises=[noise])

    findings = solve(tmp_path, history, case, seed=seed).findings

    assert grade(findings, truths) in ("found", "range")
    if findings[0].commit:
        assert findings[0].confidence >= 0.99
        check_replay(history, tmp_path / "out/scenario", findings[0])
