"""From a line of commits down to one: into merges, then into submodules."""

from dataclasses import dataclass, replace

from bisector.history.trees import Trees
from bisector.investigation.searcher import Searched, Searcher
from bisector.investigation.span import Place, Span
from bisector.search.assessment import Verdict
from bisector.store.observations import Grade

# Each merge inside an untestable stretch costs up to two builds to rule out.
_MOST_MERGES = 8


@dataclass(frozen=True)
class Located:
    """Where a change is, as far as that could be told."""

    searched: Searched
    """The innermost search that bounds it."""
    verdict: Verdict
    confidence: float
    candidates: tuple[str, ...] = ()
    merges: tuple[str, ...] = ()
    in_submodule: "Located | None" = None
    notes: tuple[str, ...] = ()

    @property
    def bounds(self) -> Span:
        """The last revision before the change, and the first after."""
        return self.searched.span.pair(self.searched.found.first - 1, self.searched.found.last)


class Descent:
    def __init__(self, searcher: Searcher, trees: Trees, bug_is_new: bool, grade: Grade) -> None:
        self._searcher = searcher
        self._trees = trees
        self._bug_is_new = bug_is_new
        self._grade = grade

    def search(self, span: Span) -> Searched:
        return self._searcher.search(span, self._bug_is_new, self._grade)

    def descend(self, searched: Searched) -> Located:
        found = searched.found
        if found.verdict not in ("found", "range"):
            return Located(searched, found.verdict, found.confidence)
        located = self._into_merges(searched)
        if located.verdict != "found" or located.searched is not searched:
            return located
        return self._into_submodules(located)

    def _into_merges(self, searched: Searched) -> Located:
        span, found = searched.span, searched.found
        repository, after = span.place.repository, span.commits[found.last]
        before = span.commits[found.first - 1]
        if not repository.is_ancestor(before, after):
            return self._across_branches(searched)
        candidates = repository.between(before, after)
        steps = span.commits[found.first - 1 : found.last + 1]
        sides = [
            (previous, facts.commit, side)
            for previous, facts in zip(steps, repository.describe(steps[1:]), strict=False)
            for side in facts.parents
            if side != previous and not repository.is_ancestor(side, before)
        ]
        notes = []
        for previous, merge, side in sides[:_MOST_MERGES]:
            base = repository.merge_base(previous, side)
            branch = repository.line(base, side)
            own = repository.between(previous, side)
            # A branch that forked when things were as they are after the change tells nothing.
            if branch[0] != before and self._is_like(span.place, branch[0], after):
                if found.verdict == "found":
                    candidates = [commit for commit in candidates if commit not in own]
                    notes.append(_cannot_enter(merge, self._bug_is_new))
                continue
            label = f"the branch merged by {merge[:10]}"
            inner = self.search(Span(span.place, [*branch, after], "merge", label))
            if inner.found.verdict not in ("found", "range"):
                continue
            if inner.found.last < len(branch):
                located = self.descend(inner)
                confidence = located.confidence * found.confidence
                return replace(located, confidence=confidence, merges=(merge, *located.merges))
            cleared = set(own) - set(repository.between(branch[inner.found.first - 1], side))
            candidates = [commit for commit in candidates if commit not in cleared]
            if inner.found.verdict == found.verdict == "found":
                notes.append(f"Neither side of the merge {merge[:10]} shows the change by itself.")
        verdict: Verdict = (
            "found" if found.verdict == "found" and candidates == [after] else "range"
        )
        return Located(searched, verdict, found.confidence, tuple(candidates), notes=tuple(notes))

    def _across_branches(self, searched: Searched) -> Located:
        """On a line that first goes back to a fork, a step backwards drops a commit."""
        span, found = searched.span, searched.found
        candidates = []
        for position in range(found.first, found.last + 1):
            old, new = span.commits[position - 1 : position + 1]
            candidates.append(old if span.place.repository.is_ancestor(new, old) else new)
        notes = (f"The change comes from going back before {candidates[0][:10]}.",)
        is_exact = found.verdict == "found"
        return Located(
            searched, found.verdict, found.confidence, tuple(candidates), notes=notes * is_exact
        )

    def _is_like(self, place: Place, commit: str, after: str) -> bool:
        pair = Span(place, [commit, after])
        return self.search(pair).found.verdict in ("all-good", "all-bad", "reversed")

    def _into_submodules(self, located: Located) -> Located:
        bounds = located.bounds
        before, after = bounds[0], bounds[1]
        changed = bounds.changes[1]
        old, new = self._trees.of(before).repositories, self._trees.of(after).repositories
        for path in sorted(changed & old.keys() & new.keys()):
            (_, old_pin), (repository, new_pin) = old[path], new[path]
            base = repository.lookup(old_pin) and repository.merge_base(old_pin, new_pin)
            if not base:
                continue  # Another repository has taken its place.
            commits = repository.line(base, old_pin)[::-1] + repository.line(base, new_pin)[1:]
            equals = {old_pin: before, new_pin: after}
            for host in (before, after) if len(changed) > 1 else (before,):
                known = {
                    pin: own for pin, own in equals.items() if own == host or len(changed) == 1
                }
                inner = self._in_submodule(Place(repository, path, host, known), commits)
                if inner and inner.verdict == "found":
                    confidence = located.confidence * inner.confidence
                    return replace(located, confidence=confidence, in_submodule=inner)
                if inner:
                    return replace(located, notes=(*located.notes, _within(path, inner)))
        return located

    def _in_submodule(self, place: Place, commits: list[str]) -> Located | None:
        """None unless moving the submodule alone makes the change."""
        span = Span(place, commits, "submodule", place.path)
        if self.search(span.pair(0, -1)).found.verdict != "found":
            return None
        located = self.descend(self.search(span))
        return located if located.candidates else None


def _cannot_enter(merge: str, bug_is_new: bool) -> str:
    when = "the bug was there" if bug_is_new else "before the bug existed"
    return (
        f"The branch that {merge[:10]} merges forked {'while ' * bug_is_new}{when}, "
        "so its commits cannot be told apart by running them."
    )


def _within(path: str, inner: Located) -> str:
    return (
        f"The change comes with the submodule {path}, from one of {len(inner.candidates)} commits "
        f"that cannot be told apart: {inner.candidates[0][:10]} to {inner.candidates[-1][:10]}."
    )
