"""Reduce the culprit's diff to the hunks that make the difference.

Each set of changes is committed on the culprit's parent, then built and run like any revision.
Files are reduced first, then their hunks, then the lines and paragraphs of those. The last set is
verified on a clean build. The same set always makes the same commit, so a repeated command finds
its stored runs and goes on where it stopped.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial

from bisector.diagnosis.hints import all_hints, bare_names
from bisector.engine.culprit import Culprit
from bisector.engine.follow_ups.trials import Interrupted, Trials, target_for
from bisector.engine.loop import Search
from bisector.git.hunks import SYMLINK, Diff, FileChange, Part
from bisector.git.repository import GITLINK
from bisector.model import Grade, Outcome, Target
from bisector.report.excerpt import names_file, shorten
from bisector.report.follow_ups import Change, Hunk, Reduction, ReductionStatus
from bisector.report.hunks import PATCHES
from bisector.search.delta import Clue, Reducer
from bisector.search.priors import is_documentation
from bisector.stopping import unstoppable
from bisector.text import count, printable

_NAME = re.compile(rb"[A-Za-z_]\w*")


def reduce_to_hunks(culprit: Culprit, search: Search) -> Culprit:
    if not (culprit.commit and search.recipe.search.hunks):
        return culprit
    *_, innermost = culprit.levels()
    if innermost.bounds.hashes != innermost.with_parent.hashes:
        return culprit.with_note(
            "The commit was not reduced to hunks, because its parent cannot be tested."
        )
    with unstoppable():  # Even with no budget left there is a set to report: the whole diff.
        reduction = _Reduction(culprit, innermost, search)
    try:
        return reduction.report(reduction.run())
    except BaseException as cause:
        raise Interrupted(reduction.report("unfinished"), cause) from None


class _Reduction:
    def __init__(self, culprit: Culprit, innermost: Culprit, search: Search) -> None:
        self._culprit = culprit
        self._search = search
        self._change = innermost.with_parent
        self._trials = Trials(culprit, search)
        self._diff = Diff(self._change.repository, *self._change.hashes)
        self._all_hunks = self._diff.joined(self._diff.files)
        self._tested: dict[Target, bool | None] = {}
        self._clue_of = cache(self._find_clue)
        self._new_names_in = cache(self._find_new_names)
        self._commit = cache(self._diff.commit)
        self._reducer = self._start(self._diff.files, Grade.QUICK)
        runs = search.runs
        bugs = [seen for seen in runs.of(self._change.bad_end) if seen.outcome is Outcome.BUG]
        self._hints = all_hints(search.recipe.hints, runs.output_of(bugs[0]) if bugs else "")
        self._build_inputs = runs.planner.inputs()

    def run(self) -> ReductionStatus:
        """Reduce and verify. Reduce again, on clean builds, if the verification disagrees."""
        diff, progress = self._diff, self._search.progress
        progress.say(
            f"Reducing {self._change.hashes[1][:10]}, which has "
            f"{count(len(self._all_hunks), 'hunk')} in {count(len(diff.files), 'file')}."
        )
        for grade in (Grade.QUICK, Grade.CAREFUL):
            self._reducer = self._start(diff.files, grade)
            self._reducer.reduce()
            for split in (diff.hunks_of, diff.finer):
                parts = [piece for part in self._reducer.kept for piece in split(part)]
                if len(parts) > len(self._reducer.kept):
                    self._reducer = self._start(parts, grade)
                    self._reducer.reduce()
            if grade is Grade.QUICK and self._may_be_stale():
                # A stale build hides the effect of a smaller set, and so keeps needless parts in.
                self._reducer = self._start(self._reducer.kept, Grade.CAREFUL)
                self._reducer.reduce()
            kept = frozenset(self._reducer.kept)
            if diff.joined(kept) == self._all_hunks and self._is_built_like_culprit():
                return "minimal"  # That is the culprit itself, which has been verified.
            if self._makes_difference(self._trials.proof, kept):
                return "minimal"
            progress.warn("The hunks that were found failed their verification.")
        self._reducer = self._start(diff.files, Grade.QUICK)
        return "unconfirmed"

    def report(self, status: ReductionStatus) -> Culprit:
        """Add the smallest set so far to the culprit."""
        with unstoppable():
            kept = self._reducer.kept
            hunks = self._diff.joined(kept)
            patch = self._diff.patch(self._commit(frozenset(kept)))
            reduction = Reduction(
                status=status,
                total_files=len(self._diff.files),
                total_hunks=len(self._all_hunks),
                sets_tested=len(self._tested),
                sets_untestable=list(self._tested.values()).count(None),
                inseparable=len(self._diff.joined(self._reducer.inseparable)),
                parent=self._diff.before,
                patch=PATCHES["first-bad" if self._culprit.bug_is_new else "first-fixed"],
                diff=shorten(patch.decode(errors="replace")),
                patch_content=patch,
            )
            described = tuple(map(self._describe, hunks))
        return replace(self._culprit, hunks=described, reduction=reduction)

    def _may_be_stale(self) -> bool:
        """Whether an incremental build may miss a change. Ninja knows every dependency."""
        build = self._search.recipe.build
        return bool(build and build.command)

    def _is_built_like_culprit(self) -> bool:
        """Sets are built here with the parent's settings, never from an archive or in a new era."""
        keys = {self._search.runs.settings_key(self._change[side]) for side in (0, 1)}
        return len(keys) == 1 and not self._search.recipe.source.prebuilt

    def _start(self, parts: Collection[Part], grade: Grade) -> Reducer[Part]:
        return Reducer(list(parts), partial(self._makes_difference, grade), self._clue_of)

    def _makes_difference(self, grade: Grade, parts: frozenset[Part]) -> bool | None:
        """Say whether the parent with just these parts behaves as the culprit does."""
        size = len(self._diff.joined(parts))
        step = "Verifying" if grade.is_proof else "Trying"
        self._search.progress.working(f"{step} {size:,} of {count(len(self._all_hunks), 'hunk')}")
        location = self._change.location
        host = location.host or self._change[0]
        target = target_for(host, location.path, self._commit(parts))
        has_bug = self._tested[target] = self._trials.has_bug(target, grade)
        return None if has_bug is None else has_bug == self._change.bug_is_new

    def _find_clue(self, part: Part) -> Clue:
        removed, added = self._diff.changed_lines(part)
        names = _names_in(removed + added)
        return Clue(self._suspicion(part, names), names & self._new_names_in(part.file), names)

    def _find_new_names(self, file: FileChange) -> frozenset[str]:
        old, new = (_names_in(self._diff.lines_of(side) or []) for side in (file.old, file.new))
        return old ^ new

    def _suspicion(self, part: Part, names: frozenset[str]) -> int:
        """Rank what the crash or the hints name over what the build reads, and that over docs."""
        path = self._change.location.path_in_checkout(part.file.path)
        if is_documentation(path):
            return 0
        if names_file(self._hints, path) or names & bare_names(self._hints.functions):
            return 3
        return 2 if self._build_inputs is None or path in self._build_inputs else 1

    def _describe(self, hunk: Part) -> Hunk:
        file, in_checkout = hunk.file, self._change.location.path_in_checkout
        removed, added = self._diff.changed_lines(hunk)
        signed = [b"-" + line for line in removed] + [b"+" + line for line in added]
        text = b"".join(line.rstrip(b"\r\n") + b"\n" for line in signed)
        is_renamed = file.old_path != file.path
        return Hunk(
            path=printable(in_checkout(file.path)),
            change=self._kind_of(hunk),
            old_path=printable(in_checkout(file.old_path)) if is_renamed else None,
            old_start=hunk.old.start + bool(removed),
            old_lines=len(removed),
            new_start=hunk.new.start + bool(added),
            new_lines=len(added),
            diff=shorten(text.decode(errors="replace")),
        )

    @staticmethod
    def _kind_of(hunk: Part) -> Change:
        old, new = hunk.file.old, hunk.file.new
        if not (old and new):
            return "added" if new else "deleted"
        if hunk.kind == "file":
            modes = {old[0], new[0]}
            if GITLINK in modes:
                return "submodule"
            return "symlink" if SYMLINK in modes else "binary"
        return "renamed" if hunk.kind == "rename" else hunk.kind


def _names_in(lines: list[bytes]) -> frozenset[str]:
    return frozenset(name.decode() for name in _NAME.findall(b"".join(lines)))
