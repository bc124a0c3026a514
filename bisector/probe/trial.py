"""Make the runs that settle a draft's choices, and remember how they came out."""

from functools import cache

from bisector import __version__
from bisector.builders import builder_for
from bisector.builders.wheel import WheelBuilder
from bisector.context import Context
from bisector.draft import check
from bisector.draft.choices import Settled, Trial
from bisector.draft.signs import Reported, Shown
from bisector.environment.index import list_versions
from bisector.git.project import Project
from bisector.model import Grade, Outcome, Target
from bisector.probe.checks import check_recipe
from bisector.probe.executor import Probe
from bisector.probe.workspace import Workspace
from bisector.recipe.contents import recipe_digest
from bisector.recipe.schema import Choices, Recipe
from bisector.store.database import Database
from bisector.store.files import digest

_RECORD = "choices"


def settle_choices(context: Context, recipe: Recipe) -> Recipe:
    """Return the recipe with the repro that runs bear out. Raises Unconfirmed if none can be."""
    if not recipe.choices or recipe.repro.selected or not recipe.repro.command:
        return recipe
    # A reading has absolute paths, and is in the format of this version's check.
    name = digest(recipe_digest(recipe), recipe.repro.files, check.__file__, __version__)
    with Database(context.cache) as database:
        stored = None if context.options.start_over else database.get(_RECORD, name)
        settled = Settled(*stored) if stored else _try_choices(context, recipe, recipe.choices)
        if not settled:
            return recipe
        database.put(_RECORD, name, settled)
    context.progress.say(f"Runs confirm the draft: {settled.reason}.")
    hints = recipe.hints.changed(versions=[*recipe.hints.versions, *settled.revisions])
    return _with_repro(recipe.changed(hints=hints), settled.command, settled.signatures)


def _try_choices(outer: Context, recipe: Recipe, choices: Choices) -> Settled | None:
    source, releases = recipe.source, recipe.releases
    if source.good_ends and source.bad and not outer.options.releases_only:
        revisions = [source.good_ends[0], source.bad]
        choices, releases = choices.changed(good=revisions[:1], bad=revisions[1:]), None
    elif releases:
        listed = {each.version: each.package or releases.package for each in releases.versions}
        named = [*choices.good, *choices.bad]
        revisions = list(listed) or list_versions(releases.package, releases.find_links, named)
    else:
        return None
    outer.progress.say("Trying the draft's choices.")
    with Context(outer.cache, outer.options, outer.progress) as context:

        @cache
        def workspace_for(command: tuple[str, ...]) -> Workspace:
            variant = check_recipe(context, _with_repro(recipe, list(command), []))
            builder = WheelBuilder(context, variant) if releases else builder_for(context, variant)
            return Workspace(context, variant, builder)

        @cache
        def show(command: tuple[str, ...], name: str) -> Shown | None:
            context.progress.working(f"Trying the draft's choices on {name}")
            workspace = workspace_for(command)
            if releases:
                target = Target(release=(listed.get(name, releases.package), name))
                return _run_twice(workspace, Probe(target, Grade.QUICK), recipe)
            project = Project(context.mirrors, recipe, context.progress)
            commit = project.resolve(name).commit
            probe = Probe(Target(commit), Grade.CAREFUL, project.eras_of(commit))
            return _run_twice(workspace, probe, recipe)

        commands = [recipe.repro.command, *choices.commands]
        reported = Reported(choices, recipe.repro.signatures, recipe.hints.functions)
        return Trial(choices, commands, reported, revisions, show).settle()


def _run_twice(workspace: Workspace, probe: Probe, recipe: Recipe) -> Shown | None:
    first = workspace.probe(probe)
    has_timed_out = first.observation.seconds >= recipe.repro.timeout
    if first.observation.outcome is Outcome.UNTESTABLE or has_timed_out:
        return None
    return Shown(first.observation.status, first.output, workspace.probe(probe).output)


def _with_repro(recipe: Recipe, command: list[str], signatures: list[str]) -> Recipe:
    return recipe.changed(repro=recipe.repro.changed(command=command, signatures=signatures))
