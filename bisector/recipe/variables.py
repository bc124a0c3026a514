"""The variables that `--env` and `pass_env` hand to the build and the repro."""

import os
from collections.abc import Iterable

from bisector import masking
from bisector.recipe.schema import Recipe


def passed_variables(entries: Iterable[str]) -> dict[str, str]:
    """Return the value of each NAME=VALUE, and the caller's value of each NAME that has one."""
    variables = {}
    for entry in entries:
        name, has_value, value = entry.partition("=")
        if has_value or name in os.environ:
            variables[name] = value if has_value else os.environ[name]
    return variables


def add_secrets(recipe: Recipe) -> None:
    """Have the variables and URLs that a recipe gives to its runs masked from now on."""
    repro = recipe.repro
    for name, value in passed_variables(repro.pass_env).items():
        masking.add_variable(name, value)
    source = recipe.source
    urls = [source.repo, source.prebuilt or "", *source.redirects.values(), *repro.env.values()]
    urls += [*repro.command, *repro.prepare, *recipe.environment.pip, *recipe.environment.conda]
    if build := recipe.build:
        urls += [build.command or "", *build.env.values(), *build.options.values()]
    masking.add_urls(" ".join(urls))
