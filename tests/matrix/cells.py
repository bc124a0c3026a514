"""The cells of the matrix, each named scenario-question-builder."""

from tests.matrix.scenarios import SCENARIOS
from tests.matrix.setups import BUILDERS, QUESTIONS, goes_together

CELLS = [
    f"{scenario}-{question}-{builder}"
    for scenario in SCENARIOS
    for question in QUESTIONS
    for builder in BUILDERS
    if goes_together(
        question, builder, is_flaky=scenario == "flaky", is_stale=scenario == "stale_build"
    )
]
