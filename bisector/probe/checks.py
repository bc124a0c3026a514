"""Find what is wrong with a recipe before anything is downloaded or built, and pin it down."""

import os
import re
import shutil
import sys
from pathlib import Path

from bisector.builders import builder_kind
from bisector.context import Context, Options
from bisector.errors import MachineError, UsageError, did_you_mean
from bisector.git import remotes
from bisector.git.command import ask
from bisector.git.names import is_date
from bisector.git.patching import patched_paths
from bisector.git.project import pin_changes
from bisector.predicates import predicate_for
from bisector.predicates.pytest import suite_files
from bisector.probe.products import without_products
from bisector.probe.runner import STASH_CURE
from bisector.recipe.contents import build_settings, repro_digest
from bisector.recipe.decoding import nearest_path
from bisector.recipe.schema import Recipe
from bisector.repro.caller import active_environment
from bisector.repro.clone import in_checkout, work_tree
from bisector.repro.inputs import Inputs, inputs_of
from bisector.repro.programs import find_program
from bisector.repro.scripts import text_of
from bisector.repro.snapshot import take_snapshot
from bisector.store import keys
from bisector.store.files import digest, file_digest


def check_recipe(context: Context, recipe: Recipe) -> Recipe:
    """Return the recipe with its repository located, its variables read and its repro copied."""
    source, repro = recipe.source, recipe.repro
    check_settings(recipe, context.options)
    source = source.changed(repo=remotes.located(source.repo))
    if not context.options.releases_only:
        source = pin_changes(context.mirrors, source)
    if source.bad and not context.options.releases_only:
        try:
            ends = [*source.good_ends, source.bad]
            context.mirrors.check_names(source.repo, [end for end in ends if not is_date(end)])
        except MachineError:
            if not recipe.releases:  # An unreachable remote must not keep releases from running.
                raise
    if repro.pytest_revision:
        commit = context.mirrors.resolve(source.repo, repro.pytest_revision)
        repro = repro.changed(pytest_revision=commit)
    elif repro.pytest:
        suites = dict.fromkeys(file for test in repro.pytest for file in suite_files(test))
        repro = repro.changed(files=[*repro.files, *suites])
    recipe = _with_passed_values(recipe.changed(source=source, repro=repro))
    recipe = without_products(context, take_snapshot(context, recipe))
    _warn_of_what_is_missing(context, inputs_of(recipe))
    return recipe


def _warn_of_what_is_missing(context: Context, inputs: Inputs) -> None:
    """Say at once what the repro will ask for in vain, since it may not fail for that."""
    repro = inputs.original
    scripts = [inputs.copy_of(path) for path in inputs.copied]
    text = " ".join([*repro.command, *repro.prepare, *map(text_of, scripts)])
    if inputs.has_stash and re.search(r"\bstash(@\{| +(apply|pop|show|list)\b)", text):
        context.progress.warn(f"Your stash is not in the repro's checkouts. {STASH_CURE}")
    entered = rf"\b(cd|pushd|-C) +[\"']?{re.escape(str(inputs.clone))}(?![\w.-])"
    if inputs.clone and re.search(entered, text) and context.sandbox.name != "bubblewrap":
        context.progress.warn(
            f"The repro enters your clone, {inputs.clone}, which does not hold the revision that "
            "is tested. Have it use $BISECTOR_SOURCE."
        )


def check_settings(recipe: Recipe, options: Options) -> None:
    """Refuse what can be told to be wrong without the repository."""
    if options.releases_only and not recipe.releases:
        raise UsageError(
            f"The recipe {recipe.issue} lists no releases.",
            "Leave out --releases-only, or add a [releases] table.",
        )
    if recipe.search.dependencies and (recipe.releases or len(recipe.source.good_ends) > 1):
        raise UsageError(
            "--dependencies runs one revision, with the dependencies of two times.",
            "Give at most one --good, and leave out --pypi or [releases].",
        )
    check_program(recipe)
    predicate_for(recipe).check(recipe)
    builder_kind(recipe).check(recipe)
    for settings in build_settings(recipe):
        for patch in settings.patches:
            patched_paths(patch)  # So that a damaged one is an error.


def _with_passed_values(recipe: Recipe) -> Recipe:
    """Read the caller's variables once, so that workers get the same values as this machine."""
    values = recipe.repro.passed_variables
    repro = recipe.repro.changed(pass_env=[f"{name}={value}" for name, value in values.items()])
    build = recipe.build
    if build and values:
        clone = work_tree(recipe.source.repo)
        for name in [name for name in values if name.endswith("PATH")]:
            values[name] = ":".join(_for_build(entry, clone) for entry in values[name].split(":"))
        eras = [era.changed(env=era.env | values) for era in build.eras]
        build = build.changed(env=build.env | values, eras=eras)
    return recipe.changed(repro=repro, build=build)


def _for_build(folder: str, clone: Path | None) -> str:
    """A tracked folder of the clone means the revision's, as it does for the repro."""
    name = in_checkout(Path(folder), clone)
    if not clone or name == Path(folder):
        return folder
    is_tracked = ask(clone, "ls-files", "--recurse-submodules", "--", str(name))
    return str("$BISECTOR_SOURCE" / name) if is_tracked else folder


def repro_key_of(recipe: Recipe, options: Options) -> str:
    """Return what a checked recipe's runs are filed under."""
    active = active_environment() if recipe.repro.caller_setup else None
    if active and active.resolve() == Path(sys.prefix).resolve():
        active = None
    key = keys.repro_key(repro_digest(recipe), options.unconfined, _own_program(recipe), active)
    stdin = inputs_of(recipe).stdin
    if options.network or options.writable or stdin:  # Each counts only when it is in use.
        return digest(key, options.network, options.writable, stdin and file_digest(stdin))
    return key


def _own_program(recipe: Recipe) -> str:
    """A repro that is found on the caller's PATH may be edited like any other."""
    word, packages = (recipe.repro.command or ["/"])[0], recipe.environment
    found = None if "/" in word or packages.conda or packages.pip else find_program(word)
    if not found or str(found.parent) in ("/bin", "/usr/bin"):
        return ""
    return file_digest(inputs_of(recipe).copy_of(found))


def check_program(recipe: Recipe) -> None:
    test_files = [test.partition("::")[0] for test in recipe.repro.pytest]
    program = next(iter(recipe.repro.command or test_files), "")
    if program.startswith("/"):
        if not Path(program).exists():
            raise UsageError(f"{program} does not exist.", nearest_path(Path(program)))
        if recipe.repro.command and not (Path(program).is_file() and os.access(program, os.X_OK)):
            raise UsageError(
                f"{program} is not executable.",
                "Run `chmod +x` on it, or put its interpreter before it, as in `sh repro.sh`.",
            )
        return
    build, packages = recipe.build, recipe.environment
    variables = recipe.repro.env | recipe.repro.passed_variables
    sets_path = "PATH" in variables or (build and "PATH" in build.run_env)
    brings_programs = packages.conda or packages.pip or (build and (build.conda or build.eras))
    installs = recipe.repro.install or recipe.search.dependencies or recipe.releases
    is_bare = recipe.repro.command and "/" not in program and "$" not in program
    is_found = find_program(program) or (recipe.repro.caller_setup and shutil.which(program))
    if is_bare and not (sets_path or brings_programs or installs or is_found):
        known = [file.name for folder in os.get_exec_path() for file in Path(folder).glob("*")]
        cure = f"{did_you_mean(program, known)} For a file in the checkout, write ./{program}"
        if " " in program:
            cure = "Give the command as separate words, or as: sh -c '…'"
        elif "=" in program:
            cure = f"To set a variable, give --env {program}"
        raise UsageError(f"There is no program '{program}' on PATH.", cure.strip())
