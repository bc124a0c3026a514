"""Build slim and run, and take files back at each surprise until a run can be believed.

A failure mostly points at the files. If not, they are guessed in steps that double, and relinking
then shows which of them mattered. Merging is doubted only when no file is left to guess.

Growing wastes almost no compiling: each build finds the objects of the one before it in place.
"""

import posixpath
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from bisector.builders.cmake import ninja
from bisector.builders.cmake.graph import GENERATED
from bisector.builders.cmake.patterns import SOURCE_SUFFIXES
from bisector.builders.cmake.provider import Configured
from bisector.builders.cmake.slim.attempts import MISSING_CODE, Attempt, Attempts, entry_points
from bisector.builders.cmake.slim.relinking import correct_exclusions
from bisector.builders.cmake.slim.symbols import Symbols
from bisector.builders.cmake.source_text import SourceIndex, closure, qualified_name, words_in
from bisector.builders.runner import BuildFailed
from bisector.model import Outcome, Run
from bisector.text import one_line

_MOST_WIDENINGS = 40
_FIRST_GUESS = 1 / 8  # of the files that are left out
_MOST_ALIKE = 4  # If taking files back does not change a failure, they were not its cause.
_LEAST_CORRECTING_SECONDS = 30
_UNDEFINED = "a symbol is undefined"
_LONGEST_FAILURE = 4000
_FEW = 3  # Words that point at more files than this, and over a third of them, point at none.
_FEWEST_UNITS = 12  # Unless it is asked for, a smaller project is not worth a slim build.


@dataclass(frozen=True)
class Correction:
    """How a probe has changed the list of exclusions."""

    excluded: frozenset[str]
    needed: frozenset[str] = frozenset()
    """The files that it took back."""
    false_outcome: Outcome | None = None
    """What the old list showed without any complaint, where a fuller build did not."""


class Growth(NamedTuple):
    files: frozenset[str]
    reason: str


class Guess(NamedTuple):
    """How a build has grown with nothing to go by."""

    start: Attempt
    """The first attempt whose surprise pointed at no file."""
    latest: frozenset[str]
    """The files that were taken back last."""


def settle(attempts: Attempts) -> tuple[Attempt, Correction | None]:
    """Return the attempt to believe, and the change to the list of exclusions, if any."""
    started, slim = time.monotonic(), attempts.slim
    first_list = start_small(attempts) if slim.starts_small else slim.excluded
    first = attempts.make(first_list, may_merge=attempts.job.may_merge)
    attempt, guess = _grow(attempts, first)
    if not attempt.run.outcome.is_usable:
        return attempt, None  # The failure is the revision's own.
    if attempt.excluded == first.excluded:
        return attempt, Correction(first_list) if slim.starts_small else None
    if not guess or attempt.excluded == guess.start.excluded:
        return attempt, Correction(attempt.excluded, first_list - attempt.excluded)
    return attempt, _correct(attempts, first_list, guess, attempt, time.monotonic() - started)


def _grow(attempts: Attempts, attempt: Attempt) -> tuple[Attempt, Guess | None]:
    """Return the first attempt that is no surprise or no short cut."""
    guess: Guess | None = None
    doubts_merging = False
    failures: Counter[str] = Counter()
    label, say = attempts.label, attempts.provider.progress.say
    while (attempt.excluded or attempt.is_merged) and attempts.is_surprise(attempt):
        # A failure's detail leaves out numbers, which may be all that tells two names apart.
        failure = attempt.run.output.rstrip().rpartition("\n")[2] + attempt.run.detail
        failures[failure] += 1
        is_stuck = failures[failure] >= _MOST_ALIKE or failures.total() > _MOST_WIDENINGS
        growth = None if is_stuck or not attempt.excluded else widen(attempts, attempt)
        # Even a known failure may point at a file: an older revision may simply have lacked it.
        is_known = attempts.is_known_failure(attempt)
        if not (growth or is_stuck) and (is_known or attempts.may_define_the_bug(attempt.run)):
            break
        start = guess.start if guess else attempt
        if attempt.excluded and not growth:
            # All files have been tried in a merged build, so fewer will not do unmerged either.
            files = attempt.excluded if doubts_merging else _guess(attempts, attempt, start)
            growth = Growth(files, f"{_surprise(attempt)}, which points at no file")
            guess = Guess(start, files)
        if growth:
            excluded = attempt.excluded - growth.files
            taken = _some(growth.files) if excluded else "all other files"
            say(f"The slim build of {label} takes in {taken}: {growth.reason}.")
        elif attempts.clears_merging(attempt):
            break
        else:
            say(f"The merged build of {label} will not do: compiling its units apart.")
            excluded, doubts_merging = start.excluded, True
        may_merge = attempts.job.may_merge and not doubts_merging
        previous, attempt = attempt, attempts.make(excluded, may_merge=may_merge)
        differs = attempt.run.outcome.is_usable and attempt.run.outcome is not previous.run.outcome
        if previous.is_merged and doubts_merging and differs:
            attempts.provider.merger.report.false_outcome = previous.run.outcome
    return attempt, guess


def _some(files: Collection[str]) -> str:
    return ", ".join(sorted(files)) if len(files) <= _FEW else f"{len(files)} more files"


def _surprise(attempt: Attempt) -> str:
    return "it passes" if attempt.run.outcome is Outcome.PASS else one_line(attempt.run.detail, 100)


def _guess(attempts: Attempts, attempt: Attempt, start: Attempt) -> frozenset[str]:
    """Choose as many files as have been taken back since `start`, and all that they refer to.

    First come those that the repro or the kept code names, and then the neighbours of that code.
    """
    job = replace(attempts.job, may_merge=attempt.is_merged)
    with suppress(BuildFailed), attempts.provider.configured(job) as ready:
        excluded, kept = ready.files & attempt.excluded, ready.files - attempt.excluded
        named = ready.index.asked_for_by(kept) | ready.index.named_in(attempts.repro_text, excluded)
        near = set(map(posixpath.dirname, kept))
        order = sorted(
            excluded, key=lambda f: (f not in named, posixpath.dirname(f) not in near, f)
        )
        taken = len(ready.files & start.excluded - excluded)
        guessed = order[: max(taken, int(_FIRST_GUESS * len(excluded)), 1)]
        roots = kept.union(guessed, entry_points(attempts, ready))
        if (files := _complete(attempts, ready, roots) & excluded) != excluded:
            return files
    return attempt.excluded


def _correct(
    attempts: Attempts, first_list: frozenset[str], guess: Guess, cured: Attempt, seconds: float
) -> Correction:
    """Find which files this revision missed, so that later builds do without the other guesses."""
    slim = guess.start
    false_outcome = slim.run.outcome if attempts.is_ordinary(slim.run) else None
    attempts.expect([cured.run])
    if slim.run.outcome is cured.run.outcome and attempts.is_ordinary(slim.run):
        return Correction(slim.excluded, first_list - slim.excluded)
    # Correcting the list may take as long as the build that it spares the next probe.
    seconds = max(seconds, _LEAST_CORRECTING_SECONDS)
    excluded = correct_exclusions(attempts, first_list, cured, guess.latest, seconds)
    return Correction(excluded, first_list - excluded, false_outcome)


def start_small(attempts: Attempts) -> frozenset[str]:
    """List the files that a first build can leave out. Nothing, if that would save too little.

    What stays are the programs that the repro runs, the files that its text names, and all that
    those refer to.
    """
    least_saving = attempts.slim.least_saving
    size = sum(path.endswith(SOURCE_SUFFIXES) for path in attempts.job.sources.files)
    if not attempts.job.toolchain.nm or (least_saving and size < _FEWEST_UNITS):
        return frozenset()
    with suppress(BuildFailed), attempts.provider.configured(attempts.job) as ready:
        ready.tools.check_definitions()
        files = ready.files
        named = _aimed(ready.index.named_in(attempts.repro_text, files), files)
        roots = entry_points(attempts, ready) | named
        excluded = files - _complete(attempts, ready, roots)
        units = ninja.measure(ready.tools, ready.graph, {}, ready.merged).units
        seconds = [units[file][0] for file in files - excluded]
        if seconds and len(excluded) * sum(seconds) / len(seconds) >= least_saving:
            return excluded
    return frozenset()


def widen(attempts: Attempts, attempt: Attempt) -> Growth | None:
    """Find the files that a failure points at, with all that they refer to.

    Facts come first: an undefined symbol, then a name that a registry lacks. Rare words come last.
    """
    if attempts.is_ordinary(attempt.run):
        return None
    provider, run = attempts.provider, attempt.run
    if failure := attempt.failure:
        said = provider.log.outputs[-1] if failure.stage == "link" else failure.detail
        run = replace(run, output=said)
    complaints = "\n".join(filter(MISSING_CODE.search, run.output.splitlines()))
    if complaints or attempts.is_known_failure(attempt):
        run = replace(run, output=complaints or run.detail)
    job = replace(attempts.job, may_merge=attempt.is_merged)
    with suppress(BuildFailed), provider.configured(job) as ready:
        excluded, kept = ready.files & attempt.excluded, ready.files - attempt.excluded
        roots = kept | entry_points(attempts, ready)
        if complaints or roots != kept:
            reason = _UNDEFINED if complaints else "the repro runs that program"
            if files := _complete(attempts, ready, roots, complaints) & excluded:
                return Growth(files, reason)
        # No object of ours refers to `main`, or to what the repro's own code calls.
        suspects, reason = ready.index.defining_missed(complaints) & excluded, _UNDEFINED
        if not suspects:
            suspects, names = _suspects(run, ready.index, excluded)
            reason = f"the repro asks for {names}" if names else "they hold words of the failure"
        if _aimed(suspects, excluded):
            return Growth(_complete(attempts, ready, kept | suspects) & excluded, reason)
    return None


def _suspects(run: Run, index: SourceIndex, among: Collection[str]) -> tuple[set[str], str]:
    """Find the files that a failure points at, and the names that they register, if that is why."""
    said = run.output.rstrip()[-_LONGEST_FAILURE:]
    # The summary or the last line usually has the name, and a traceback many other rare words.
    texts = [run.detail, said.rpartition("\n")[2], said]
    if registered := index.registering(texts, among):
        return set().union(*registered.values()), ", ".join(registered)
    return next(filter(None, (index.named_in(text, among) for text in texts)), set()), ""


def _complete(
    attempts: Attempts, ready: Configured, roots: frozenset[str], complaints: str = ""
) -> frozenset[str]:
    """Compile the roots and all that they refer to, and return those files. Nothing is linked."""
    tools, graph, index, targets = ready.tools, ready.graph, ready.index, ready.tools.targets
    symbols, missed = Symbols(tools, graph), words_in(complaints)
    programs = graph.linked("EXECUTABLE", targets).values()
    libraries = graph.linked("SHARED_LIBRARY", targets).values()
    compiled: set[str] = set()
    ready.source.take_reads()  # Those of the index are not the build's.
    try:
        while True:
            needs = symbols.references(preferred=compiled | roots)
            needed = closure({GENERATED, *roots}, needs.get)
            due = needed - compiled or _guess_definers(symbols, needed, index, compiled, missed)
            if not due:
                # A program cannot be linked without `main`, nor a shared library from no object.
                mains = (own & index.defining("main") for own in programs if own & needed)
                fillers = (_smallest(own, attempts) for own in libraries if not own & needed)
                if not (due := set().union(*mains, *fillers) - needed):
                    return frozenset(needed - {GENERATED})
                roots |= due
            compiled |= due
            ready.compile(attempts.label, ready.files - compiled, links=False)
            symbols.read(ready.objects_of(compiled))
    except BuildFailed as failure:
        if failure.stage == "time":
            raise
        # A whole build would fail too. With this file in it, a slim one shows that much sooner.
        return frozenset((needed | due) - {GENERATED})
    finally:
        ready.remember_reads()


def _guess_definers(
    symbols: Symbols, needed: set[str], index: SourceIndex, compiled: set[str], missed: set[str]
) -> set[str]:
    """Choose one more file to compile for each symbol that no object defines."""
    guesses = set()
    for symbol in symbols.undefined_in(needed):
        files = index.guess_definers(symbol, is_missed=qualified_name(symbol)[-1] in missed)
        guesses.update([file for file in files if file not in compiled][:1])
    return guesses


def _aimed(named: set[str], among: Collection[str]) -> set[str]:
    return named if len(named) <= max(len(among) // 3, _FEW) else set()


def _smallest(files: set[str], attempts: Attempts) -> list[str]:
    folder = attempts.job.sources.folder
    present = sorted(file for file in files if (folder / file).is_file())
    return sorted(present, key=lambda file: (folder / file).stat().st_size)[:1]
