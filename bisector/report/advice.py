"""What to try next, derived from what kept a search from naming a commit."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bisector.engine.answer import Answer, Ends
from bisector.engine.axes import CommitAxis
from bisector.engine.dependencies import PackageAxis
from bisector.engine.runs import SKIPPED
from bisector.git.command import GitError, git
from bisector.git.remotes import local_path
from bisector.model import Observation, Outcome
from bisector.predicates.output import find_steady_difference
from bisector.recipe.paths import is_compiled
from bisector.recipe.schema import Recipe
from bisector.report.document import in_backticks
from bisector.report.remarks import untestable_runs
from bisector.report.result import Finding
from bisector.repro.copying import is_installed
from bisector.repro.inputs import as_given
from bisector.text import count, some_of

_MOST_CAUSES = 3
_BUILD_FILES = ("CMakeLists.txt", "Makefile", "configure.ac", "meson.build", "Cargo.toml")

# Each is a pattern for the detail of a run that said nothing about the bug, and what cures that.
_CURES_WITHOUT_RUN = (
    (SKIPPED, "Leave out `--skip` to test them."),
    (
        r"^The submodule ",
        "Give `--clones` a folder with a clone that has that commit, or name one under "
        "`[source.redirects]`. If nothing needs the submodule, list it under `exclude`.",
    ),
    (r"^The partial clone ", "Make the clone's remote reachable, or use a full clone."),
    (
        r"^its dependencies cannot be installed",
        "`bisector build --install` shows the whole log. A release may have been deleted, or may "
        "need another Python, which `conda` under `[environment]` can name.",
    ),
    (r"took longer than", "Raise `timeout` under `[build]`."),
    (r"^`prepare` failed", "Make `prepare` work on those revisions too."),
    (
        r"^no unit is compiled with|has no symbol like|^the required `",
        "They build without what `require` asks for. Set the option that they need in an era.",
    ),
    (r"has no network|downloads = true", "Set `downloads = true` under `[build]`."),
    (
        r"Connection refused|(Failed to|Couldn't) connect|ECONNREFUSED",
        "A build reaches no server, not even on this machine, unless you give `--build-network`.",
    ),
    (
        r"Read-only file system|Permission denied|Directory nonexistent",
        "A build can write only in the checkout and in `$BISECTOR_BUILD`. Have it install there.",
    ),
    (
        r"-Werror",
        "Today's compiler warns where the one of their day did not. Add `-Wno-error` to the "
        "flags, or take an older compiler with `conda` in an era.",
    ),
    (
        r"Could NOT find|Could not find a package|No package '|cannot find -l|\.h\w*: No such file",
        "If that is a dependency, install it, or list it under `conda` in `[build]` or an era.",
    ),
    (
        "",
        "Mend them with `patches` or `replacements` under `[build]`, or with other settings in an "
        "era. `bisector build` tries one revision.",
    ),
)
_CURES_AFTER_RUN = (
    (r"limit on time", "Raise `--timeout`, or leave out `--signature` if hanging is the bug."),
    (r"limit on memory", "Raise `memory` under `[repro]`."),
    (r"limit on processes", "Raise `processes` under `[repro]`."),
    (
        r"^(skipped|the test is absent)| does not load$",
        "Make the test run there, for instance by taking it from another revision.",
    ),
    (r"^exit status 125", "The repro itself skips them. Make it work there."),
    (
        r" is (missing|not a program) here",
        "If that is your repro, copy it out of the clone, so that it serves every revision.",
    ),
    (
        "",
        "If that is the same bug, add a `--signature` that matches it. If not, make the repro "
        "avoid that failure.",
    ),
)
_LACKS_A_PACKAGE = re.compile(r"ImportError|NotFound|No module named|Cannot find (module|package)")


def add_advice(finding: Finding, answer: Answer, recipe: Recipe) -> None:
    verdict, advice = answer.located.verdict, finding.advice
    edited = some_of(_list_uncommitted(answer.ends, recipe))
    if answer.commit or answer.blames_release:
        if edited:
            finding.notes.append(f"The clone's uncommitted changes ({edited}) were not tested.")
        return
    if answer.ends.remark and advice:
        return
    unusable = untestable_runs(answer)
    advice += _advise_on_dependencies(answer, recipe, [seen.detail for seen in unusable])
    if answer.ends.axis:
        advice += _cure_untestable(unusable)
        return
    if verdict == "reversed":
        advice.append("Swap --good and --bad: good is where the bug is absent.")
        return
    if verdict == "all-good" and answer.judge.predicate.may_print_the_bug:
        _add_changed_output(finding, answer)
    if refusals := _cure_refusals(answer):
        advice += refusals  # Until those are allowed, the runs say nothing else for sure.
        return
    advice += _cure_untestable(unusable)
    if edited:
        advice.append(
            f"The clone has uncommitted changes ({edited}), and only commits are tested. "
            "If the difference lies there, see `git diff`, or commit them and search again."
        )
    if verdict in ("all-good", "all-bad") and not finding.output_diff:
        advice += _advise_on_equal_ends(answer, recipe)
    elif answer.step and not advice:
        if (finding.failure_rate or 1) < 0.9:
            advice.append("Make the repro fail more reliably, so that runs tell commits apart.")
        advice.append("Read the candidates, starting with those that touch the failing code.")


def _add_changed_output(finding: Finding, answer: Answer) -> None:
    axis, runs = answer.located.axis, answer.judge.runs
    if found := find_steady_difference(
        runs.of(axis.good_end), runs.of(axis.bad_end), runs.output_of
    ):
        finding.notes.append(str(found))
        finding.output_diff = found.diff
        finding.advice.insert(
            0, "If the bug is that the output differs, run again with `--compare-output`."
        )


def _cure_refusals(answer: Answer) -> list[str]:
    """Name what the sandbox refused to the runs that failed where they should not have."""
    judge, good_end = answer.judge, answer.located.axis.good_end
    unusable = {seen.revision for seen in untestable_runs(answer)}
    failed = [
        seen
        for seen in judge.cited()
        if seen.outcome is not Outcome.PASS and seen.revision in (*unusable, good_end.key)
    ]
    met = {obstacle for seen in failed for obstacle in seen.obstacles} - judge.harmless_obstacles()
    shown = sorted(met, key=str)[:_MOST_CAUSES]
    return [f"In a run that failed, {obstacle}. {obstacle.cure}".strip() for obstacle in shown]


def _list_uncommitted(ends: Ends, recipe: Recipe) -> list[str]:
    """Quote the edited files of the user's clone, if it is checked out at one of the ends."""
    clone = local_path(recipe.source.repo)
    if not (clone and (clone / ".git").exists()):
        return []
    try:
        if git("-C", clone, "rev-parse", "HEAD").strip() not in (ends.good.commit, ends.bad.commit):
            return []
        status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
        # Git's threads for this can triple its CPU time on a large tree.
        options = ("--no-optional-locks", "-c", "core.preloadIndex=false")
        rows = git("-C", clone, *options, *status).split("\0")[:-1]
    except GitError:
        return []
    return [in_backticks(row[3:]) for row in rows if row[3:] not in recipe.repro.overlay]


def _cure_untestable(runs: list[Observation]) -> Iterator[str]:
    cures = [_find_cure(seen) for seen in runs]
    for cure, number in Counter(cures).most_common(_MOST_CAUSES):
        example = runs[cures.index(cure)]
        what = (
            "failed in another way" if example.outcome is Outcome.OTHER else "could not be tested"
        )
        yield f"{count(number, 'revision')} {what}: {in_backticks(example.detail, 200)}. {cure}"


def _find_cure(seen: Observation) -> str:
    table = _CURES_AFTER_RUN if seen.ran else _CURES_WITHOUT_RUN
    return seen.setup_hint or next(cure for sign, cure in table if re.search(sign, seen.detail))


def _advise_on_equal_ends(answer: Answer, recipe: Recipe) -> Iterator[str]:
    ends = answer.ends
    # A package whose releases are tried is imported from the checkout.
    is_runnable = recipe.build or recipe.source.prebuilt or recipe.releases
    build_files = [] if is_runnable else [n for n in _list_top(answer) if n in _BUILD_FILES]
    for build_file in build_files[:1]:
        option = "--cmake" if build_file == "CMakeLists.txt" else "--build COMMAND"
        yield (
            f"The project has a {build_file}, but bisector built nothing. Unless the repro builds "
            f"it, every revision ran the same program: give `{option}`."
        )
    program = Path(next(iter(as_given(recipe).repro.command), ""))
    is_users = program.is_absolute() and not is_installed(program) and program.is_file()
    if recipe.build and is_users and is_compiled(program):
        yield (
            f"Every revision ran your own `{program.name}`, and not the one that it built. "
            "Name that one instead: it lies under `$BISECTOR_BUILD`, or in the checkout."
        )
    if answer.located.verdict == "all-bad":
        if ends.kind == "first-fixed":
            yield "Run again when there is a likely fix: the evidence so far is kept."
        elif recipe.source.good:
            yield "Leave out `--good`, and bisector looks further back for one."
        else:
            yield f"{ends.good.name} fails from source. Give it as `--bad` to look further back."
        if answer.judge.predicate.counts_any_failure:
            yield "Check that the failure is this bug, and tell it from others with `--signature`."
        return
    if recipe.repro.pytest:
        yield (
            "If it fails only after other tests, give `--pytest` the whole suite, "
            "and bisector finds the test that it depends on."
        )
        return
    if recipe.repro.blame_build:
        yield (
            "The bad end builds here. If it does not when you build it by hand, `bisector shell` "
            "shows what differs, and `--env` passes a variable."
        )
        return
    if recipe.repro.signatures:
        yield "The repro exits 0 and prints no signature. Compare its output with `--signature`."
    else:
        yield "The repro exits 0. Make it exit with another status when it sees the bug."
    if not recipe.repro.tty:
        yield "The repro has no terminal. If the bug needs one, give `--tty`."
    yield (
        "If it fails when you run it by hand, `bisector shell` shows what differs here, and "
        "`--env` passes a variable. For a race, make the repro loop for longer."
    )


def _advise_on_dependencies(answer: Answer, recipe: Recipe, details: list[str]) -> Iterator[str]:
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
    has_manifest = manifests_among(_list_top(answer))
    is_equal = verdict in ("all-bad", "all-good", "reversed")
    if not recipe.repro.install and (details or is_equal):
        changed = manifests_among(axis.repository.changed_files(ends.good.commit, ends.bad.commit))
        if changed:
            yield (
                f"{in_backticks(changed[0])} differs between the ends, but every revision ran "
                "on the same dependencies. `--install` gives each its own."
            )
        elif has_manifest and any(map(_LACKS_A_PACKAGE.search, details)):
            yield "`--install` installs the project itself, and each revision's dependencies."
    if has_manifest and verdict == "all-bad" and recipe.source.good:
        yield (
            "If the good end once passed, a release of a dependency may have broken it since. "
            "`--dependencies --good DATE` searches those."
        )


def _list_top(answer: Answer) -> list[str]:
    """List the files at the top of the bad end."""
    axis = answer.located.axis
    assert isinstance(axis, CommitAxis)
    return axis.repository.git("ls-tree", "--name-only", answer.ends.bad.commit).splitlines()
