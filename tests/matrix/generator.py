"""Seeded stories and setups: a random graph, with any of the scenarios' hazards planted in it."""

import random
from dataclasses import dataclass, field

from tests.matrix import project
from tests.matrix.project import BORN_BAD, CHANGE, EARLY_CHANGE, LAZY, REPAIR, SUBMODULE
from tests.matrix.scenarios import Story
from tests.matrix.setups import BUILDERS, QUESTIONS, Setup, goes_together
from tests.support.history import History

_HAZARDS = {
    project.BROKEN: 0.3,
    project.OTHER: 0.2,
    project.ABORT: 0.07,
    project.LATE: 0.1,
    project.HEAVY: 0.1,
}
"""The share of histories that have a stretch of each."""
_NOISES = [(80, 0), (50, 0), (95, 5)]
_PINS = 7


def generate(seed, folder):
    """Make the seed's repositories in a folder, and return its story and setup."""
    rng = random.Random(f"matrix {seed}")
    story = _Plot(rng).write(folder)
    return story, _draw_setup(rng, story)


@dataclass
class _Node:
    parents: list[int]
    ancestors: set[int]
    """With itself."""
    adds: set[str] = field(default_factory=set)
    removes: set[str] = field(default_factory=set)


class _Plot:
    """A graph of numbered commits. A mark is wherever an ancestor added it, and none removed it."""

    def __init__(self, rng):
        self._rng = rng
        self._nodes = []
        self._draw_graph(rng.randint(8, 36), rng.choice([0, 0, 0.15, 0.3]))
        self._tip = self._new = len(self._nodes) - 1
        self._culprit = rng.choice([n for n in self._behind(self._tip) if self._is_plain(n)])
        self._nodes[self._culprit].adds.add(CHANGE)
        self._early = self._undoer = self._original = self._inner = None
        self._old = 0
        twist = rng.choice(["none"] * 3 + ["undone"] * 2 + ["submodule", "backport", "diverged"])
        if twist == "undone":
            self._plant_undone_change()
        elif twist == "submodule":
            self._inner = rng.randrange(1, _PINS)
        elif twist == "backport":
            self._plant_backport()
        elif twist == "diverged":
            self._old = self._add_branch(self._before(self._culprit), rng.randint(1, 5))[-1]
        for mark, share in _HAZARDS.items():
            if rng.random() < share:
                self._plant_stretch(mark)
        for mark, share in {BORN_BAD: 0.2, LAZY: 0.15}.items():
            if rng.random() < share:
                self._nodes[0].adds.add(mark)

    def _draw_graph(self, size, forks):
        """A merged branch may live on, which makes merges back and criss-crosses."""
        rng, tips = self._rng, [self._add_node([])]
        while len(self._nodes) < size:
            roll = rng.random()
            if roll < forks:
                tips.append(self._add_node([rng.randrange(len(self._nodes))]))
                continue
            own = rng.sample(tips, min(len(tips), 1 if roll < 0.75 else 2 if roll < 0.97 else 3))
            tips = [t for t in tips if t != own[0] and (t not in own or rng.random() < 0.3)]
            tips.append(self._add_node(own))
        while len(tips) > 1:
            tips.append(self._add_node([tips.pop(0), tips.pop()]))

    def _add_node(self, parents):
        number = len(self._nodes)
        ancestors = {number}.union(*(self._nodes[parent].ancestors for parent in parents))
        self._nodes.append(_Node(parents, ancestors))
        return number

    def _add_branch(self, forks, length):
        branch = [self._rng.choice(forks)]
        for _ in range(length):
            branch.append(self._add_node(branch[-1:]))
        return branch[1:]

    def _behind(self, number):
        return sorted(self._nodes[number].ancestors)

    def _before(self, number):
        return self._behind(number)[:-1]

    def _is_plain(self, number):
        return len(self._nodes[number].parents) == 1

    def _plant_undone_change(self):
        """The same change is made earlier, and then repaired or reverted."""
        plain = [n for n in self._before(self._culprit) if self._is_plain(n)]
        pairs = [(a, b) for b in plain for a in plain if a in self._before(b)]
        if not pairs:
            return
        self._early, self._undoer = self._rng.choice(pairs)
        self._nodes[self._early].adds.add(EARLY_CHANGE)
        if self._rng.random() < 0.5:
            self._nodes[self._undoer].adds.add(REPAIR)
        else:
            self._nodes[self._undoer].removes.add(EARLY_CHANGE)

    def _plant_backport(self):
        branch = self._add_branch(self._before(self._culprit), self._rng.randint(3, 10))
        self._original, self._culprit = self._culprit, self._rng.choice(branch)
        self._nodes[self._culprit].adds.add(CHANGE)
        self._new = branch[-1]

    def _plant_stretch(self, mark):
        """Only a stretch that cannot be tested may hold an end, or the ends would be untrue."""
        planted = (self._culprit, self._original, self._early, self._undoer)
        free = [n for n in self._behind(self._new) if self._is_plain(n) and n not in planted]
        free = [n for n in free if n not in self._nodes[self._old].ancestors]
        if not free:
            return
        start = self._rng.choice(free)
        if mark == project.BROKEN and self._rng.random() < 0.1 and not self._old:
            start = 0
        later = [n for n in free if start in self._before(n)][:6]
        if later:
            self._nodes[self._rng.choice(later)].removes.add(mark)
        if later or (mark == project.BROKEN and start):
            self._nodes[start].adds.add(mark)

    def write(self, folder):
        history, made = History(folder / "app"), []
        submodule, pins = self._write_submodule(folder)
        for number, node in enumerate(self._nodes):
            name = "main" if number == self._tip else f"b{number}"
            history.heads[name] = first = made[node.parents[0]] if node.parents else None
            files = dict.fromkeys(history.trees[first]) | self._files_at(number)
            if submodule:
                files[SUBMODULE] = submodule.pin(pins[self._pin_at(number)])
                files.pop(".gitmodules", None)
            others = [made[parent] for parent in node.parents[1:]]
            made.append(history.commit(self._message(number, made), files, on=name, merging=others))
        good, bad = made[self._old], made[self._new]
        if BORN_BAD in self._nodes[0].adds:
            good, bad = bad, good
        is_repaired = self._undoer and REPAIR in self._nodes[self._undoer].adds
        rate, alarms = self._rng.choice(_NOISES) if self._rng.random() < 0.12 else (100, 0)
        return Story(
            history.done(),
            good,
            bad,
            made[self._culprit],
            submodule,
            inner=submodule and pins[self._inner],
            original=self._original and made[self._original],
            repaired=made[self._early] if is_repaired else None,
            rate=rate,
            alarms=alarms,
        )

    def _write_submodule(self, folder):
        if not self._inner:
            return None, []
        submodule = History(folder / SUBMODULE)
        pins = submodule.commits(self._inner)
        pins.append(submodule.commit("Share the pool", project.adding(CHANGE) | {"pool.c": "\n"}))
        pins += submodule.commits(_PINS - len(pins))
        return submodule.done(), pins

    def _pin_at(self, number):
        return _PINS - 1 if self._culprit in self._nodes[number].ancestors else 0

    def _files_at(self, number):
        behind = self._behind(number)
        nodes = [self._nodes[n] for n in behind]
        marks = set().union(*(n.adds for n in nodes)) - set().union(*(n.removes for n in nodes))
        files = project.FILES | project.adding(*marks - ({CHANGE} if self._inner else set()))
        # A revert is its commit's exact opposite, and a backport its original's copy.
        exact = (self._early, self._undoer, self._culprit if self._original else None)
        own = [n for n in behind if self._is_plain(n) and n not in (*exact, self._original)]
        files |= {f"lib/part{n}.c": f"int part{n};\n" for n in own}
        return files | {"stamp": f"{max((n for n in own if n % 5 == 0), default=0)}\n"}

    def _message(self, number, made):
        if number == self._undoer and EARLY_CHANGE in self._nodes[number].removes:
            return f'Revert "Change {self._early}"\n\nThis reverts commit {made[self._early]}.'
        if number == self._culprit and self._original:
            return f"Change {self._original}\n\n(cherry picked from commit {made[self._original]})"
        return f"Change {number}"


def _draw_setup(rng, story):
    traits = {"is_flaky": story.is_flaky, "is_stale": LAZY in story.marks_at(story.bad)}
    cells = [(q, b) for q in QUESTIONS for b in BUILDERS if goes_together(q, b, **traits)]
    if project.BROKEN in story.marks_at(story.bad):  # Then that would be the build's bug.
        cells = [cell for cell in cells if cell[0] != "build"]
    weights = [3 if builder == "none" else 1 for _, builder in cells]
    question, builder = rng.choices(cells, weights)[0]
    is_compared, is_bug = question in ("output", "number"), story.kind == "first-bad"
    passing = [
        commit
        for commit in story.history.parents
        if commit in story.history.ancestors(story.bad) and commit != story.good
        if project.check_exit(marks := story.marks_at(commit), project.has_bug(marks)).status == 0
    ]
    ends = rng.choice(["given"] * 4 + ["found", "several"]) if is_bug else "given"
    inner = [c for c in story.history.parents if c not in (story.good, story.bad)]
    has_follow_ups = question != "number"
    return Setup(
        question,
        builder,
        finds_good_end=ends == "found" and not is_compared,
        more_good_ends=(rng.choice(passing),) if ends == "several" and passing else (),
        steady=rng.random() < 0.25 and not story.is_flaky,
        path=rng.choice([None] * 5 + [SUBMODULE if story.inner else "src", "stamp"]),
        hunks=rng.random() < 0.12 and has_follow_ups,
        revert=rng.choice([None] * 6 + [has_follow_ups or None, False]),
        parallel=rng.choice([1, 1, 1, 2, 4]),
        is_slow=rng.random() < 0.15,
        is_resumed=rng.random() < 0.08,
        skips=tuple(rng.sample(inner, min(3, len(inner)))) if rng.random() < 0.12 else (),
    )
