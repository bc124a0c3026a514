"""Each hard kind of history, written once, for any question and any builder."""

from dataclasses import dataclass

from tests.matrix.project import (
    ABORT,
    BORN_BAD,
    BROKEN,
    CHANGE,
    EARLY_CHANGE,
    FILES,
    HEAVY,
    LATE,
    LAZY,
    OTHER,
    REPAIR,
    SUBMODULE,
    adding,
    marks_at,
    removing,
)
from tests.support.history import History
from tests.support.scenarios import Table


@dataclass(frozen=True)
class Story:
    """A history, its ends, and what was planted in it."""

    history: History
    good: str
    bad: str
    culprit: str
    submodule: History | None = None
    inner: str | None = None
    """The submodule's commit that is to blame, where the culprit only moves its pin."""
    original: str | None = None
    """The commit of which the culprit is a backport."""
    repaired: str | None = None
    """A commit that made the same change earlier, until one that is no revert repaired it."""
    rate: int = 100
    """The percentage of runs that fail with the bug; `alarms`, without it."""
    alarms: int = 0

    @property
    def is_flaky(self):
        return (self.rate, self.alarms) != (100, 0)

    @property
    def has_kills(self):
        return any(HEAVY in self.marks_at(commit) for commit in self.history.parents)

    @property
    def kind(self):
        return "first-fixed" if BORN_BAD in self.marks_at(self.bad) else "first-bad"

    def marks_at(self, commit):
        return marks_at(self.history, commit, self.submodule)


SCENARIOS = Table()


def tell(name, folder):
    """Make a scenario's repositories in a folder."""
    history = History(folder / "app")
    story = SCENARIOS[name](history, history.commit("Start", FILES))
    for repository in filter(None, [story.submodule, history]):
        repository.done()
    return story


def _then(h, subject, files, *, after=1, on="main"):
    """A commit that follows some ordinary ones."""
    h.commits(after, on=on)
    return h.commit(subject, files, on=on)


def _plant(h, **where):
    return _then(h, "Share the pool", adding(CHANGE) | {"pool.c": "shared\n"}, **where)


def _tip(h, on="main"):
    return h.commits(2, on=on)[-1]


@SCENARIOS.add
def came_back(h, root):
    early = _then(h, "Cache the pool", adding(EARLY_CHANGE))
    _then(h, "Lock the cache", adding(REPAIR), after=7)
    culprit = _plant(h, after=2)
    return Story(h, root, _tip(h), culprit, repaired=early)


@SCENARIOS.add
def fix_lost_for_one_commit(h, _):
    bad = h.commit("Add the pool", adding(BORN_BAD))
    early = _then(h, "Cache the pool", adding(EARLY_CHANGE))
    _then(h, "Lock the cache", adding(REPAIR), after=3)
    culprit = _plant(h, after=0)
    return Story(h, h.commits(7)[-1], bad, culprit, repaired=early)


@SCENARIOS.add
def reverted(h, root):
    early = _then(h, "Cache the pool", adding(EARLY_CHANGE))
    message = f'Revert "Cache the pool"\n\nThis reverts commit {early}.'
    _then(h, message, removing(EARLY_CHANGE), after=7)
    culprit = _plant(h, after=0)
    return Story(h, root, _tip(h), culprit)


@SCENARIOS.add
def another_failure_first(h, root):
    _then(h, "Read the settings", adding(OTHER))
    _then(h, "Ship the settings", removing(OTHER), after=5)
    culprit = _plant(h)
    return Story(h, root, _tip(h), culprit)


@SCENARIOS.add
def other_failures_up_to_the_bug(h, root):
    _then(h, "Move the rig", adding(ABORT))
    _then(h, "Save the report", removing(ABORT) | adding(LATE))
    culprit = _plant(h)
    return Story(h, root, _tip(h), culprit)


@SCENARIOS.add
def untestable_stretch(h, root):
    _then(h, "Split the header", adding(BROKEN))
    culprit = _plant(h)
    _then(h, "Add the header", removing(BROKEN))
    return Story(h, root, _tip(h), culprit)


@SCENARIOS.add
def untestable_end(h, root):
    culprit = _plant(h, after=2)
    return Story(h, root, _then(h, "Split the header", adding(BROKEN), after=3), culprit)


@SCENARIOS.add
def flaky(h, root):
    culprit = _plant(h, after=3)
    return Story(h, root, _tip(h), culprit, rate=70)


@SCENARIOS.add
def merge(h, root):
    h.branch("topic")
    culprit = _plant(h, on="topic")
    _tip(h, "topic")
    _tip(h)
    h.merge("topic")
    return Story(h, root, _tip(h), culprit)


@SCENARIOS.add
def submodule(h, _):
    dep = History(h.folder.with_name(SUBMODULE))
    dep.commits(1)
    good = h.commit("Add the library", {SUBMODULE: dep.pin()})
    inner = _plant(dep)
    _tip(dep)
    culprit = _then(h, "Update the library", {SUBMODULE: dep.pin(), "stamp": "1\n"})
    return Story(h, good, _tip(h), culprit, dep, inner)


@SCENARIOS.add
def backport(h, root):
    h.branch("release")
    original = _plant(h)
    _tip(h)
    message = f"Share the pool\n\n(cherry picked from commit {original})"
    change = h.difference(h.parents[original][0], original)
    culprit = _then(h, message, change, after=2, on="release")
    return Story(h, root, _tip(h, "release"), culprit, original=original)


@SCENARIOS.add
def stale_build(h, _):
    good = h.commit("Skip needless builds", adding(LAZY))
    culprit = _plant(h)
    _then(h, "Touch what the build reads", {"stamp": "1\n"}, after=2)
    return Story(h, good, _tip(h), culprit)


@SCENARIOS.add
def killed_step(h, root):
    _then(h, "Link it all at once", adding(HEAVY))
    culprit = _plant(h)
    _then(h, "Link in parts", removing(HEAVY))
    return Story(h, root, _tip(h), culprit)
