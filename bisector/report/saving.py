"""Results in the store, and their write-ups on disk, which never replace a file of the user's."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from bisector.errors import UsageError, did_you_mean
from bisector.recipe.suite import issue_name
from bisector.report.comment import as_comment
from bisector.report.contents import contents
from bisector.report.page import as_page
from bisector.report.result import PATCHES, Result, read_result
from bisector.store.database import Database
from bisector.store.files import copy_entry, file_digest, write_atomically
from bisector.text import printable

BISECT_LOGS = {"first-bad": "bisect.log", "first-fixed": "bisect-first-fixed.log"}
INDEX = ("index.html", "index.json")
_PAGES = ("report.md", "report.html", "result.json")
_WRITE_UP = (*_PAGES, *BISECT_LOGS.values(), *PATCHES.values())


class OwnFiles:
    """The files that bisector wrote in a folder, which may hold the user's as well."""

    def __init__(self, folder: Path, unlisted: Iterable[str] = ()) -> None:
        """`unlisted` are taken for ours if the folder has no list, as when it is a copy."""
        self._folder = folder
        self._list = folder / ".bisector-files.json"
        listed = dict.fromkeys(unlisted, "")
        with suppress(OSError, ValueError, TypeError):
            listed = dict(json.loads(self._list.read_bytes()))
        self.digests = {name: listed[name] for name in listed if self._is_inside(name)}
        """By name. Empty where the content is not known."""

    def refuse_others(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.digests and os.path.lexists(self._folder / name):
                raise UsageError(
                    f"{self._folder / name} is in the way, and bisector did not write it.",
                    "Give --out another folder, or move that file away. It was not changed.",
                )

    @contextmanager
    def replacing(self, names: Collection[str]) -> Iterator[None]:
        """Let the block write these files. Our others are removed, and edited ones set aside."""
        self.refuse_others(names)
        for name, digest in self.digests.items():
            path = self._folder / name
            if digest and os.path.lexists(path) and self._digest(name) != digest:
                spares = (path.with_stem(f"{path.stem}.edited-{n}") for n in count(1))
                path.rename(next(spare for spare in spares if not os.path.lexists(spare)))
        # First, so that what a kill leaves behind is known to be ours.
        write_atomically(self._list, json.dumps(dict.fromkeys([*self.digests, *names], "")))
        yield
        for name in self.digests.keys() - names:
            (self._folder / name).unlink(missing_ok=True)
        self.digests = {name: self._digest(name) for name in names}
        write_atomically(self._list, json.dumps(self.digests, indent=1))

    def remove(self) -> None:
        with self.replacing([]):
            pass
        self._list.unlink()
        for folder in (self._folder / "logs", self._folder):
            with suppress(OSError):
                folder.rmdir()

    def _digest(self, name: str) -> str:
        path = self._folder / name
        return file_digest(path) if path.is_file() else ""

    def _is_inside(self, name: str) -> bool:
        return (self._folder / name).parent.resolve().is_relative_to(self._folder.resolve())


def save(
    database: Database, result: Result, logs: dict[str, str], texts: dict[str, str], folder: Path
) -> Path:
    """Store a result and write it up, without losing a fuller one. Returns the write-up's folder.

    `logs` names an observation for each log file, and `texts` are further files as they are.
    """
    reductions = [finding.reduction for finding in result.findings if finding.reduction]
    patches = {
        each.patch: each.patch_content.decode(errors="surrogateescape") for each in reductions
    }
    attached = {"logs": logs, "texts": texts | patches}
    result, earlier = result.for_others(), earlier_result(folder)
    if not earlier and database.get("result", result.issue):
        earlier = stored_results(database, [result.issue])[0]
    if earlier and _adds_nothing(result, earlier):
        if not (folder / "result.json").exists():
            publish(database, earlier, folder)
        _write(database, result, attached, folder / "releases-only")
        return folder / "releases-only"
    if earlier and _named(earlier) - _named(result):
        _copy_write_up(folder, folder / "previous")
    elif (kept := earlier_result(folder / "previous")) and _named(kept) <= _named(result):
        _own_files(folder / "previous").remove()
    database.put("attachments", result.issue, attached)
    database.put("result", result.issue, result.model_dump())
    _write(database, result, attached, folder)
    return folder


def _adds_nothing(result: Result, earlier: Result) -> bool:
    """Whether this is a table of releases that an earlier search of the source already holds."""
    verdicts = {(row.version, row.verdict) for row in result.releases}
    known = {(row.version, row.verdict) for row in earlier.releases}
    has_source = any(finding.candidates or finding.stretches for finding in earlier.findings)
    return result.releases_only and has_source and verdicts <= known


def _named(result: Result) -> set[str]:
    return {finding.commit for finding in result.findings if finding.commit}


def _copy_write_up(folder: Path, target: Path) -> None:
    names = [name for name in _own_files(folder).digests if (folder / name).is_file()]
    with _own_files(target).replacing(names):
        for name in sorted(names, key=lambda name: name == "result.json"):
            copy_entry(folder / name, target / name)


def _own_files(folder: Path) -> OwnFiles:
    if not (result := _read(folder)):
        return OwnFiles(folder)
    return OwnFiles(folder, [*_WRITE_UP, *(each.log for each in result.evidence if each.log)])


def own_index(out: Path) -> OwnFiles:
    """The sweep's index in a folder. Files of the user's under its names are refused."""
    is_index = False
    with suppress(OSError, ValueError, TypeError):
        is_index = {"format", "changes", "issues"} <= set(json.loads((out / INDEX[1]).read_bytes()))
    files = OwnFiles(out, INDEX if is_index else ())
    files.refuse_others(INDEX)
    return files


def stored_results(database: Database, issues: Sequence[str] = ()) -> list[Result]:
    names = database.names("result")
    by_folded = {name.casefold(): name for name in names}
    chosen = []
    for issue in issues:
        name = issue if issue in names else by_folded.get(issue_name(issue).casefold())
        if not name:
            cure = did_you_mean(issue, names) or "Run it first, or check --cache."
            raise UsageError(f"{database.path} holds no result for '{issue}'.", cure)
        chosen.append(name)
    if not names:
        raise UsageError(
            f"{database.path} holds no result.", "Run something first, or check --cache."
        )
    return [
        read_result(json.dumps(database.get("result", name)), f"The stored result {name}")
        for name in chosen or names
    ]


def earlier_result(folder: Path) -> Result | None:
    """Read a folder's result. A newer format is refused, and so is a user's file in the way."""
    _own_files(folder).refuse_others(_WRITE_UP)
    return _read(folder)


def _read(folder: Path) -> Result | None:
    file = folder / "result.json"
    return read_result(file.read_bytes(), str(file)) if file.is_file() else None


def publish(database: Database, result: Result, folder: Path) -> None:
    """Write a stored result up again."""
    attached = database.get("attachments", result.issue) or {"logs": {}, "texts": {}}
    _write(database, result, attached, folder)


def _write(
    database: Database, result: Result, attached: dict[str, dict[str, str]], folder: Path
) -> None:
    files = {name: printable(database.log(seen)) for name, seen in attached["logs"].items()}
    files |= attached["texts"]
    with _own_files(folder).replacing([*files, *_PAGES]):
        for name, text in files.items():
            path, content = folder / name, text.encode(errors="surrogateescape")
            if not path.is_file() or path.read_bytes() != content:
                write_atomically(path, content)
        write_up(result, folder)


def write_up(result: Result, folder: Path) -> None:
    posted = result.for_others()  # A stored result may have its paths.
    blocks = contents(posted)
    write_atomically(folder / "report.md", as_comment(blocks))
    write_atomically(folder / "report.html", as_page(posted, blocks))
    # Last: whoever finds it may count on pages that are at least as new.
    write_atomically(folder / "result.json", result.to_json())


def is_written_up(result: Result, folder: Path) -> bool:
    """Whether a folder holds this very result, with all its files."""
    logs = [evidence.log for evidence in result.evidence if evidence.log]
    patches = [each.reduction.patch for each in result.findings if each.reduction]
    is_whole = all((folder / name).is_file() for name in (*_PAGES, *logs, *patches))
    return is_whole and (folder / "result.json").read_bytes() == result.to_json().encode()
