"""Search a story with the product's whole engine: in a simulation, or for real."""

import io
import sys
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr, suppress
from types import SimpleNamespace
from unittest.mock import patch

from bisector.context import Options
from bisector.errors import MachineError
from bisector.investigation import Investigation
from bisector.probe.local import in_process
from bisector.progress import Progress
from bisector.recipe.loading import recipe_from
from bisector.store.cache import Cache
from tests.matrix.project import BUG
from tests.matrix.setups import recipe_for
from tests.matrix.simulated import Machine, SimulatedExecutor
from tests.support.scenarios import in_sandbox, source_of_draws

MOST_RUNS = 600
_RUNS_BEFORE_A_STOP = 4


def search(story, setup, home, *, is_real=False, writes_up=True, seed=0, progress=None):
    """Return what `--json` would print."""
    home.mkdir(exist_ok=True)
    machine = Machine(story, setup, seed)
    with ExitStack() as stack:
        draws = None
        if not is_real:

            def executor(context, recipe):
                return nullcontext(SimulatedExecutor(machine, context, recipe))

        elif setup.question == "hand":
            executor = in_process
            stack.enter_context(_person())
        else:
            executor = in_sandbox
            if story.is_flaky:
                draws = stack.enter_context(source_of_draws(home / "draws", seed))
        recipe = recipe_from(recipe_for(story, setup, home, draws))
        for most_runs in [_RUNS_BEFORE_A_STOP] * setup.is_resumed + [MOST_RUNS]:
            investigation = Investigation(
                recipe,
                Cache(home / "cache"),
                home / "out" if writes_up else None,
                Options(max_runs=most_runs),
                progress or Progress(),
                executor=executor,
            )
            # A build that the system kills may end the search, with what it has found so far.
            with suppress(*[MachineError] * story.has_kills):
                investigation.run()
    assert len(machine.asked) == len(set(machine.asked)), "A person was asked twice."
    return investigation.result.model_dump()


@contextmanager
def _person():
    """Answer each question on standard input, by what standard error has shown since the last."""
    screen = io.StringIO()

    def answer():
        shown = screen.getvalue()
        screen.seek(0)
        screen.truncate()
        if BUG.message in shown:
            return b"bad\n"
        return b"skip\n" if "ended with status" in shown else b"good\n"

    keyboard = SimpleNamespace(buffer=SimpleNamespace(readline=answer))
    with redirect_stderr(screen), patch.object(sys, "stdin", keyboard):
        yield
