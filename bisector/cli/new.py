"""`bisector new`: draft a recipe from a bug report."""

import shlex
import shutil
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from bisector.draft.draft import Draft, draft_recipe
from bisector.draft.layout import named_versions
from bisector.text import count, one_line, printable


def new(
    issue: Annotated[
        str, typer.Argument(metavar="ID", help="Names the recipe's folder, such as 1234 or APP-12.")
    ],
    from_report: Annotated[
        str,
        typer.Option(
            "--from-report",
            metavar="FILE",
            help="Markdown, a mail or pasted text; an issue's URL; or - for standard input.",
        ),
    ],
    recipes: Annotated[
        Path | None,
        typer.Option(
            "--recipes",
            metavar="DIR",
            help="Where to put it. By default $BISECTOR_RECIPES, else ./recipes.",
        ),
    ] = None,
) -> None:
    """Draft a recipe from a bug report. Runs nothing, and overwrites nothing.

    Example: bisector new 1234 --from-report report.md
    """
    typer.echo(printable(_summary(draft_recipe(issue, from_report, recipes))))


def _choices(draft: Draft) -> str:
    commands, outputs = len(draft.programs.commands), len(draft.report.outputs.outputs)
    if commands < 2 and not outputs:
        return ""
    return f"{count(commands, 'program')} and {count(outputs, 'output')}, for the first run to try"


def _summary(draft: Draft) -> str:
    report, code, package = draft.report, draft.report.repro, draft.package
    length = code and count(code.text.count("\n"), "line")
    names = report.hints.functions or report.hints.files
    facts = {
        "Title": report.title,
        "Code": f"{code.language.name}, {length}, in {code.language.file}" if code else "none",
        "Test": "" if code else report.test,
        "Signatures": f"\n{'':14}".join(report.signatures) or "none",
        "Choices": _choices(draft),
        "Frames": f"{report.frames}{f', from {one_line(names[0])}' if names else ''}",
        "Versions": named_versions(report),
        "Package": package.name if package else "",
        "Repository": package.metadata.repo if package else "",
        "Python": package.python if package else "",
        "Extends": str(draft.shared or ""),
    }
    lines = [f"Drafted {draft.folder / 'recipe.toml'}. Nothing was run.", ""]
    lines += [f"  {name:<12}{value}" for name, value in facts.items() if value]
    lines += ["", "Left for you to do:"] if draft.todo else []
    width = min(max(shutil.get_terminal_size().columns, 40), 100)
    for number, item in enumerate(draft.todo, 1):
        lines.append(
            textwrap.fill(item, width, initial_indent=f"{number:>3}. ", subsequent_indent=" " * 5)
        )
    return "\n".join([*lines, "", f"Then: bisector run --recipe {shlex.quote(str(draft.folder))}"])
