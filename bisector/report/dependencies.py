"""What a finding says about the dependencies: the release to blame, or the option that looks."""

import re
from collections.abc import Iterator
from contextlib import suppress

from bisector.engine.answer import Answer
from bisector.engine.axes import CommitAxis
from bisector.engine.dependencies import PackageAxis, UpstreamAxis, package_step
from bisector.engine.judge import Difference
from bisector.environment.installer import NoSolution
from bisector.errors import MachineError
from bisector.model import Move
from bisector.recipe.schema import Recipe
from bisector.report.forge import web_of
from bisector.report.result import Commit, Dependency, Finding, MovedPackage
from bisector.text import count, one_line

_MOST_NAMED = 3
_LACKS_A_PACKAGE = re.compile(r"ImportError|NotFound|No module named|Cannot find (module|package)")


def add_dependency(finding: Finding, answer: Answer) -> None:
    """Name the release that a proof lies within, if any, and say what is doubtful about it."""
    finding.notes += _undated(answer)
    proof = answer.proof
    if not (proof and proof.step.is_exact and (step := package_step(proof.step))):
        return
    axis, inner = step.axis, proof.step.axis
    assert isinstance(axis, PackageAxis)
    changes = axis.changes(step.before, step.after)
    upstream = inner[0].held.upstream if inner[0].held else None
    move = next((each for each in changes if upstream and each.name == upstream.name), changes[0])
    ecosystem = axis.installs.ecosystems[move.ecosystem]
    finding.dependency = dependency = Dependency(
        name=move.name,
        before=move.before,
        after=move.after,
        together=[_moved(each) for each in changes if each != move],
        proof=_count_runs(proof.difference, proof.step.adds_bug),
    )
    if isinstance(inner, UpstreamAxis):
        facts = inner.repository.facts(proof.step.candidates[0])
        dependency.commit, dependency.web = facts.commit, web_of(inner.repository.url)
        dependency.details = Commit(
            commit=facts.commit, subject=facts.subject, author=facts.author, date=facts.date
        )
    with suppress(MachineError):  # The answer stands without the index.
        releases = {each.version: each for each in axis.installs.releases(*move[:2])}
        order = list(releases)
        if release := releases.get(move.after):
            dependency.released = release.time.date().isoformat() if release.time else None
            if move.before not in order[order.index(move.after) :]:
                dependency.requirement = ecosystem.requirement_below(move.name, move.after)
            if release.is_yanked:
                finding.notes.append(f"{move.name} {move.after} has been yanked.")
        if passed := [each.version for each in axis.installs.between(move)]:
            finding.notes.append(
                f"Of {move.name}, {count(len(passed), 'release')} between these could not be "
                f"tested ({', '.join(passed[:_MOST_NAMED])}). The change may be in one of those."
            )


def _moved(move: Move) -> MovedPackage:
    return MovedPackage(name=move.name, before=move.before, after=move.after)


def _count_runs(difference: Difference, adds_bug: bool) -> str:
    bad, good = ("after", "before") if adds_bug else ("before", "after")
    return (
        f"On the same code, {count(len(difference.bad), 'run')} {bad} this change showed the bug, "
        f"and {count(len(difference.good), 'run')} {good} it did not"
    )


def _undated(answer: Answer) -> Iterator[str]:
    installs, names = answer.judge.runs.builder.installs, list[str]()
    with suppress(NoSolution, MachineError):
        resolutions = installs.resolve(answer.located.axis.good_end) if installs else {}
        names = [name for each in resolutions.values() for name in each.undated]
    if names:
        more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
        yield (
            f"The package index gives no dates for {', '.join(names[:_MOST_NAMED])}{more}. "
            "Where a revision does not pin them, it got today's versions."
        )


def advise_on_dependencies(answer: Answer, recipe: Recipe, details: list[str]) -> Iterator[str]:
    """Name the option that may help a search without an answer. `details` are of unusable runs."""
    from bisector.dependencies.installs import manifests_among

    axis, verdict, ends = answer.located.axis, answer.located.verdict, answer.ends
    if isinstance(axis, PackageAxis):
        if verdict == "all-bad":
            yield f"It fails with the dependencies of {ends.good.name} too. Try an older `--good`."
        elif verdict == "all-good":
            yield (
                "It passes with today's dependencies. A bad release may have been mended, yanked "
                "or deleted since."
            )
        return
    assert isinstance(axis, CommitAxis)
    repository = axis.repository
    has_manifest = manifests_among(
        repository.git("ls-tree", "--name-only", ends.bad.commit).split()
    )
    is_equal = verdict in ("all-bad", "all-good", "reversed")
    if not recipe.repro.install and (details or is_equal):
        changed = manifests_among(repository.changed_files(ends.good.commit, ends.bad.commit))
        if changed:
            yield (
                f"`{one_line(changed[0], 80)}` differs between the ends, but every revision ran "
                "on the same dependencies. `--install` gives each its own."
            )
        elif has_manifest and any(map(_LACKS_A_PACKAGE.search, details)):
            yield "`--install` installs the project itself, and each revision's dependencies."
    if has_manifest and verdict == "all-bad" and recipe.source.good:
        yield (
            "If the good end once passed, a release of a dependency may have broken it since. "
            "`--dependencies --good DATE` searches those."
        )
