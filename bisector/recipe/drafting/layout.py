"""The text of a draft's recipe.toml. What is only a guess is written as a comment."""

import json
import textwrap
from collections.abc import Iterator

from bisector.recipe.drafting.report import BugReport
from bisector.recipe.drafting.signatures import SIGNAL_SIGNATURES
from bisector.recipe.drafting.versions import package_key


def recipe_text(report: BugReport, extends: str, todo: list[str]) -> str:
    """`extends` names a file of shared settings, or is empty."""
    notes = ["Drafted from report.txt. Left to do:" if todo else "Drafted from report.txt."]
    for item in todo:
        notes += textwrap.wrap(item, 98, initial_indent="- ", subsequent_indent="  ")
    top = {"extends": extends, "title": report.title, "url": report.url}
    hints = report.hints.model_dump()
    sections = [
        [f"# {note}" for note in notes],
        [f"{key} = {_string(value)}" for key, value in top.items() if value],
        [f"# Versions named: {named_versions(report)}"] if report.versions else [],
        [] if extends else list(_source(report)),
        list(_repro(report)),
        [] if extends else _environment(report),
        ["[hints]", *(_array(key, names) for key, names in hints.items() if names)]
        if any(hints.values())
        else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def named_versions(report: BugReport) -> str:
    said = {"good": " (works)", "bad": " (fails)", "": ""}
    return ", ".join(f"{v.name} {v.number}{said[v.claim]}".strip() for v in report.versions)


def _source(report: BugReport) -> Iterator[str]:
    own = report.own_versions
    good = [version.number for version in own if version.claim == "good"]
    bad = [version.number for claim in ("bad", "") for version in own if version.claim == claim]
    yield "[source]"
    yield f"repo = {_string(report.repo)}" if report.repo else '# repo = ""'
    # A version is not always the name of its tag.
    yield f"# good = {_string(good[0] if good else '')}"
    yield f"# bad = {_string(bad[0] if bad else '')}"


def _repro(report: BugReport) -> Iterator[str]:
    yield "[repro]"
    if code := report.repro:
        if code.language.prepare:
            yield _array("prepare", code.language.prepare.split())
        command = code.language.command.split()
        if set(report.signatures) & set(SIGNAL_SIGNATURES):
            yield "# A program dies of a signal in silence: it is the shell that names the signal."
            command = ["sh", "-c", '"$@"; exit', "sh", *command]
        yield _array("command", command)
    else:
        yield f"pytest = {_string(report.test)}" if report.test else '# command = ["./repro.sh"]'
    yield _array("signatures", report.signatures)
    for name, value in report.variables.items():
        yield f"# env.{name} = {_string(value)}"


def _environment(report: BugReport) -> list[str]:
    imported = set(map(package_key, report.imports)) - {package_key(report.project)}
    pythons = [version.number for version in report.versions if version.name == "python"]
    conda = [f"python={'.'.join(number.split('.')[:2])}" for number in pythons[:1]]
    pip = {v.name: v.number for v in report.versions if package_key(v.name) in imported}
    lines = [f"conda = {json.dumps(conda)}"] if conda else []
    lines += [f"pip = {json.dumps(['=='.join(pin) for pin in pip.items()])}"] if pip else []
    return [f"# {line}" for line in ("[environment]", *lines)] if lines else []


def _array(key: str, values: list[str]) -> str:
    items = [_string(value) for value in values]
    line = f"{key} = [{', '.join(items)}]"
    return line if len(line) <= 100 else "\n".join([f"{key} = [", *(f"  {i}," for i in items), "]"])


def _string(value: str) -> str:
    """In single quotes when that spares escapes."""
    if ("\\" in value or '"' in value) and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
