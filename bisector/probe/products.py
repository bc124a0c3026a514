"""Learn which of the user's untracked files their build command makes.

Such a file was made at another revision, and must never stand in for a revision's own, not even
where that revision's build leaves it out. So the user's revision is built once without them.
"""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from bisector.builders import builder_for
from bisector.context import Context
from bisector.errors import UsageError
from bisector.git.project import Project
from bisector.git.trees import MissingSubmoduleError
from bisector.model import Grade, Target
from bisector.probe.executor import Probe
from bisector.probe.workspace import Workspace
from bisector.recipe.contents import repro_digest, repro_paths
from bisector.recipe.paths import split_word
from bisector.recipe.schema import Recipe, Repro
from bisector.repro.clone import LONG_AGO, UserFile
from bisector.repro.inputs import Inputs, as_given, inputs_of, with_inputs

_MOST_BUILDS = 6


def without_products(context: Context, recipe: Recipe) -> Recipe:
    """Return the recipe without those of the user's files that the build makes."""
    inputs, command = inputs_of(recipe), recipe.build and recipe.build.command
    if not (command and inputs.clone) or recipe.source.prebuilt or context.options.releases_only:
        return recipe
    clone, scripts = inputs.clone, inputs.started_by(command)
    files = [file for file in inputs.for_build(command) if file not in scripts]
    files = [file for file in files if not file.is_dependency]
    if all(file.kind == "folder" for file in files):
        return recipe
    named = [path for path in repro_paths(as_given(recipe)) if path.is_relative_to(clone)]
    names = {file.name for file in [*files, *scripts]} | {path.relative_to(clone) for path in named}
    context.progress.working("Learning which of your untracked files the build makes")
    made = _build_without(context, recipe, files, names)
    # A folder that is mostly the build's is all the build's: the rest is left from other builds.
    inside = Counter(file.top for file in files if file.kind != "folder")
    own = Counter(file.top for file in files if file.kind != "folder" and file.name in made)
    tops = {top for top in own if 2 * own[top] > inside[top]}
    kept = [file for file in inputs.untracked if file.top not in tops and file.name not in made]
    made |= {file.name for file in files if file.top in tops}
    original = _naming_the_builds(inputs.original, made, inputs)
    digest = inputs.digest
    if original != inputs.original:
        digest = repro_digest(recipe.changed(repro=original))
    recipe = recipe.changed(repro=_naming_the_builds(recipe.repro, made, inputs))
    inputs = replace(inputs, untracked=tuple(kept), original=original, digest=digest)
    return with_inputs(recipe, inputs)


def _build_without(
    context: Context, recipe: Recipe, files: list[UserFile], names: set[Path]
) -> set[Path]:
    """Return those of `names` that a build makes. One that fails gets the last file it named."""
    inputs, made = inputs_of(recipe), set[Path]()
    withheld = {file.name: file for file in files}
    revisions = ["HEAD", *recipe.source.good_ends[:1]]
    for _ in range(_MOST_BUILDS):
        given = tuple(file for file in inputs.untracked if file.name not in withheld)
        trial = with_inputs(recipe, replace(inputs, untracked=given))
        written, log = _build(context, trial, revisions[0], names)
        made |= written
        if log is None:
            break
        last = {word: at for at, word in enumerate(re.findall(r"[\w.+-]+", log))}
        mentioned = [name for name in withheld if name.name in last and name not in made]
        wanted = sorted(mentioned, key=lambda name: last[name.name])[-1:]
        # What a commit would hold is no product, unless the build has shown otherwise.
        wanted = wanted or [n for n in withheld if not withheld[n].is_ignored and n not in made]
        for name in wanted:
            del withheld[name]
        if not wanted and not (revisions := revisions[1:]):
            break
    return made


def _build(
    outer: Context, recipe: Recipe, revision: str, names: set[Path]
) -> tuple[set[Path], str | None]:
    """Return the names that the build wrote, and its log if it failed."""
    # With a context of its own, so that the search gets the same workspace, and so this build.
    with Context(outer.cache, outer.options, outer.progress) as context:
        context.sandbox = outer.sandbox
        project = Project(context.mirrors, recipe, context.progress)
        workspace = Workspace(context, recipe, builder_for(context, recipe))
        try:
            commit = project.resolve(revision).commit
            request = workspace.check_out(
                Probe(Target(commit), Grade.QUICK, project.eras_of(commit))
            )
        except (UsageError, MissingSubmoduleError):
            return set(), ""
        build = workspace.build(request)
        assert build
        source = build.source or request.checkout.folder
        written = {
            name
            for name in names
            if os.path.lexists(source / name) and str(name) not in request.checked_out.files
            if (source / name).lstat().st_mtime != LONG_AGO
        }
        return written, build.effort.log if build.failure else None


def _naming_the_builds(repro: Repro, made: set[Path], inputs: Inputs) -> Repro:
    """Have a repro that names products use each revision's own."""
    assert inputs.clone
    products = {str(inputs.clone / name): name for name in made if (inputs.clone / name).is_file()}

    def rewrite(word: str) -> str:
        option, path, test = split_word(word)
        name = products.get(inputs.as_given(path))
        return f"{option}$BISECTOR_SOURCE/{name}{test}" if name else word

    overlay = {name: file for name, file in repro.overlay.items() if Path(name) not in made}
    return repro.changed(command=list(map(rewrite, repro.command)), overlay=overlay)
