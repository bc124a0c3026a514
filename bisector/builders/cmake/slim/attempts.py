"""The builds and runs of one probe, and whether a run on a slim build can be believed."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bisector.builders.cmake.artifacts import Artifact
from bisector.builders.cmake.job import BuildJob, Sources
from bisector.builders.cmake.merging import MergePlan
from bisector.builders.cmake.patterns import Patterns
from bisector.builders.cmake.provider import BuildProvider, Configured
from bisector.builders.runner import BuildFailed
from bisector.model import Outcome, Run

MISSING_CODE = re.compile(r"undefined (symbol|reference)|cannot open shared object")
_BARE = re.compile(r"(exit status \d+|SIG[A-Z]+)( \(only a shell .*)?|.* is missing here")
_SECOND_CHANCES = 4
_FEW_PROGRAMS = 3


@dataclass(frozen=True)
class Slim:
    """How to slim a probe's build, and what would be a surprise."""

    excluded: frozenset[str]
    failures: frozenset[str] = frozenset()
    """How the bug has looked so far. Without signatures, any other look is a surprise."""
    expected: Outcome | None = None
    other_failures: frozenset[str] = frozenset()
    """How whole builds, and runs on them, have failed without showing the bug."""
    patterns: Patterns = field(default_factory=Patterns)
    """The recipe's hint, which also covers files that no build has reported yet."""
    needed: frozenset[str] = frozenset()
    """Files that have been taken back, whatever the patterns say."""
    starts_small: bool = False
    """There is no list yet: start from the least that might do."""
    least_saving: float = 0
    """The seconds that such a start must save in one build, or else it is whole."""
    merging: MergePlan | None = None

    def applied_to(self, sources: Sources, day: str) -> "Slim":
        """Add the files of this checkout that the patterns leave out on the day of its commit."""
        hinted = self.patterns.select(sources.files.keys(), day) - self.needed
        return replace(self, excluded=self.excluded | hinted)


@dataclass(frozen=True)
class Attempt:
    """One build, and the first run on it."""

    run: Run
    excluded: frozenset[str]
    is_merged: bool
    build: Artifact | BuildFailed

    @property
    def failure(self) -> BuildFailed | None:
        return self.build if isinstance(self.build, BuildFailed) else None


@dataclass
class Attempts:
    provider: BuildProvider
    job: BuildJob
    label: str
    slim: Slim
    run_on: Callable[[Artifact | None], Run]
    """Runs the repro on an artifact's copy, or else on the build folder as it is."""
    has_signatures: bool
    repro_text: str
    """The repro's command, scripts and signatures, which name programs and files that it needs."""

    def make(self, excluded: frozenset[str], *, may_merge: bool = False) -> Attempt:
        job, provider = replace(self.job, excluded=excluded, may_merge=may_merge), self.provider
        try:
            artifact = provider.provide(job, self.label)
        except BuildFailed as failure:
            return Attempt(
                provider.log.failure(failure.detail), excluded, provider.was_merged, failure
            )
        # The cache may have had a fuller build than was asked for.
        return Attempt(self.run_on(artifact), artifact.excluded, artifact.is_merged, artifact)

    def rerun(self, attempt: Attempt) -> Run:
        """On a fresh copy of its build, in which the last run may have written."""
        return self.make(attempt.excluded, may_merge=attempt.is_merged).run

    def expect(self, runs: list[Run]) -> None:
        """From now on, a slim build must do what a fuller one has just done."""
        failures = {run.detail for run in runs if run.outcome is Outcome.BUG}
        expected = Outcome.BUG if failures else Outcome.PASS
        self.slim = replace(self.slim, failures=self.slim.failures | failures, expected=expected)

    def is_surprise(self, attempt: Attempt) -> bool:
        if attempt.failure:
            # What does not configure or compile in a slim build does not in a whole one either.
            return attempt.failure.stage in ("link", "require")
        shows_signature = self.has_signatures and attempt.run.outcome is Outcome.BUG
        if not (self.is_ordinary(attempt.run) or (shows_signature and not attempt.excluded)):
            return True
        if self.slim.expected in (None, attempt.run.outcome):
            return False
        # A flaky repro may show the bug after all, for much less than a whole build.
        is_missed = self.slim.expected is Outcome.BUG
        return not (is_missed and self.shows_expected(lambda: self.rerun(attempt), _SECOND_CHANCES))

    def may_define_the_bug(self, run: Run) -> bool:
        """Whether this is the bad end's first failure, in a search with no signature.

        If missing code caused it, the good end fails alike, or the proof overturns the answer.
        """
        is_first = not (self.has_signatures or self.slim.failures)
        is_expected = run.outcome is Outcome.BUG and self.slim.expected is Outcome.BUG
        return is_first and is_expected and not MISSING_CODE.search(run.output)

    def clears_merging(self, attempt: Attempt) -> bool:
        """Whether a failed run on all files is the revision's own, as other merged builds work.

        If it comes to hide the culprit, the proof repeats it on a clean build.
        """
        has_worked = bool(self.slim.merging and self.slim.merging.has_worked)
        return has_worked and attempt.run.ran and self.slim.expected is None

    def is_known_failure(self, attempt: Attempt) -> bool:
        """Whether a whole build has failed in these very words, without showing the bug.

        A bare status says too little, and so does a `require`, which fails alike for any cause.
        """
        if attempt.failure and attempt.failure.stage == "require":
            return False
        run = attempt.run
        is_telling = not (run.outcome.is_usable or _BARE.fullmatch(run.detail))
        return is_telling and run.detail in self.slim.other_failures

    def is_ordinary(self, run: Run) -> bool:
        """A pass, or the bug as whole builds show it. Missing code can look much like a bug."""
        if run.outcome is not Outcome.BUG:
            return run.outcome is Outcome.PASS
        failures = self.slim.failures
        if run.detail in failures:
            return True
        # A signature is taken at its word, unless the bug has only ever looked one way.
        return self.has_signatures and len(failures) != 1 and not MISSING_CODE.search(run.output)

    def shows_expected(self, run_once: Callable[[], Run], tries: int) -> bool:
        for _ in range(tries):
            if not self.is_ordinary(run := run_once()):
                return False
            if run.outcome is self.slim.expected:
                return True
        return False


def entry_points(attempts: Attempts, ready: Configured) -> frozenset[str]:
    """Find the files that matter though nothing refers to them, as far as the build graph tells."""
    targets, graph = ready.tools.targets, ready.graph
    programs = graph.linked("EXECUTABLE", targets)
    text = attempts.repro_text
    named = [name for name in programs if posixpath.basename(name) in text]
    roots = graph.generators(targets)
    for name in named or (programs if len(programs) <= _FEW_PROGRAMS else ()):
        roots |= programs[name] & ready.index.defining("main") or programs[name]
    return frozenset(roots)
