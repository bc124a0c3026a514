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
    if (scenario, question) != ("untestable_end", "build")  # What breaks that end is the bug.
]


def _is_quick_share(scenario, question, builder):
    """The builders take turns, so that any two of scenario, question and builder still meet."""
    prefix = f"{scenario}-{question}-"
    builders = [cell.removeprefix(prefix) for cell in CELLS if cell.startswith(prefix)]
    turn = list(SCENARIOS).index(scenario) + list(QUESTIONS).index(question)
    is_whole = question == "signature" or scenario == "stale_build"
    return is_whole or builder == builders[turn % len(builders)]


QUICK_CELLS = [cell for cell in CELLS if _is_quick_share(*cell.split("-"))]
"""Those that the tests search. `python -m benchmarks.matrix --cells` searches all."""
