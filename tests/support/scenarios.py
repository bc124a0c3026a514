"""What a scenario is: a generated history, a repro for it, and the true answer.

The repro reads marker files. `bug` is the bug, `broken` makes a revision untestable, and `other`
makes it fail in another way. The tables are in the `scenarios_*` modules.
"""

import os
import random
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from bisector.context import Options
from bisector.investigation import Investigation
from bisector.probe.local import in_process
from bisector.progress import Progress
from bisector.recipe.loading import recipe_from
from bisector.store.cache import Cache
from tests.support.history import History
from tests.support.in_memory import SECONDS_PER_RUN, in_memory

SIGNATURE = "pool corrupted"
BUG = {"bug": "frees the pool twice\n"}
FIX = {"bug": None}
_DRAWS = 4000  # of three bytes each, which fit in a pipe


@dataclass
class Truth:
    """What a finding must say."""

    culprit: str | None = None
    """The commit that made the change, whether or not runs can single it out."""
    kind: str = "first-bad"
    status: str = "found"
    candidates: list[str] | None = None
    """For a range: exactly the commits that it could be."""
    merges: list[str] = field(default_factory=list)
    submodule: tuple[str, str] | None = None
    original: tuple[str, str, bool] | None = None
    """The commit, what matched it, and whether runs confirm it."""
    backports: list[str] = field(default_factory=list)
    other_changes: list[tuple[str, str]] = field(default_factory=list)
    note: str | None = None
    warning: str | None = None


@dataclass
class Case:
    good: str
    bad: str
    truth: Truth
    then: Truth | None = None
    """A second finding."""
    shows: str = "[ -e bug ]"
    """A shell condition: whether the revision has the bug."""
    fails_otherwise: str = "[ -e other ]"
    untestable: str = "[ -e broken ]"
    rate: int = 100
    """The percentage of runs that fail with the bug; `alarms`, without it."""
    alarms: int = 0
    has_signature: bool = True
    draws: tuple[int, ...] = ()
    """The first draws. A run fails when its draw is below the percentage."""

    def script(self):
        """For sh, with the source of draws as $1."""
        return f"""
            if {self.untestable}; then echo 'does not build'; exit 125; fi
            if {self.fails_otherwise}; then echo 'cannot read the settings'; exit 2; fi
            read draw < "$1" || exit 125
            if {self.shows}; then rate={self.rate}; else rate={self.alarms}; fi
            if [ "$draw" -lt $rate ]; then echo '{SIGNATURE}'; exit 1; fi
        """


class Stage(History):
    """A history whose stretches of ordinary commits have seeded lengths."""

    def __init__(self, folder, seed=0, longest=3):
        super().__init__(folder)
        self.seed, self.longest = seed, longest
        self._random = random.Random(f"{self.folder.name} {seed}")
        self._submodules = []
        self.root = self.commit(f"Start {self.folder.name}", {"main.c": f"{self.folder.name}\n"})

    def some(self, *, on="main"):
        """Add ordinary commits, and return the last."""
        return self.commits(self._random.randint(1, self.longest), on=on)[-1]

    def amid(self, subject, files, *, on="main"):
        """A commit with ordinary ones on both sides."""
        self.some(on=on)
        commit = self.commit(subject, files, on=on)
        self.some(on=on)
        return commit

    def submodule(self, name):
        self._submodules.append(Stage(self.folder.parent / name, self.seed, self.longest))
        return self._submodules[-1]

    def done(self):
        for submodule in self._submodules:
            submodule.done()
        return super().done()


@contextmanager
def source_of_draws(path, seed, first=()):
    """A FIFO of numbers below 100. A sandboxed run cannot leave a trace, but can take one."""
    rng = random.Random(f"draws {seed}")
    draws = [*first, *(rng.randrange(100) for _ in range(_DRAWS))]
    path.unlink(missing_ok=True)
    os.mkfifo(path)
    descriptor = os.open(path, os.O_RDWR)
    try:
        os.write(descriptor, "".join(f"{draw}\n" for draw in draws).encode())
        yield path
    finally:
        os.close(descriptor)


class _SteadyClock:
    """Real probes, all said to take as long: prices steer the search, and must not follow load."""

    def __init__(self, executor):
        self._executor = executor

    def __getattr__(self, name):
        return getattr(self._executor, name)

    def wait(self):
        probed = self._executor.wait()
        return replace(probed, observation=replace(probed.observation, seconds=SECONDS_PER_RUN))


@contextmanager
def in_sandbox(context, recipe):
    with in_process(context, recipe) as executor:
        yield _SteadyClock(executor)


def solve(home, history, case, *, seed=0, progress=None, executor=in_memory, parallel=1, **options):
    """Run bisector on a case. The write-up goes to `home/out/scenario`."""
    home.mkdir(exist_ok=True)
    with source_of_draws(home / "draws", seed, case.draws) as draws:
        recipe = {
            "issue": "scenario",
            "source": {"repo": str(history.done()), "good": case.good, "bad": case.bad},
            "repro": {
                "command": ["sh", "-c", case.script(), "repro", str(draws)],
                "signatures": [SIGNATURE] * case.has_signature,
            },
            "search": {"parallel": parallel},
        }
        return Investigation(
            recipe_from(recipe),
            Cache(home / "cache"),
            home / "out",
            Options(**options),
            progress or Progress(),
            executor=executor,
        ).run()


class Table(dict):
    """Scenarios by name. Each takes a Stage, adds to it, and returns a Case."""

    def add(self, scenario):
        self[scenario.__name__] = scenario
        return scenario
