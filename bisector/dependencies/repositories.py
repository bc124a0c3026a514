"""Finds a package's own repository, and the commits of two of its releases."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion

from bisector.environment.installer import NoSolution
from bisector.errors import BisectorError, DiskFullError
from bisector.git.clones import clones_in
from bisector.git.command import ask
from bisector.git.mirrors import Mirrors
from bisector.git.names import match_tags
from bisector.git.remotes import last_part, without_credentials
from bisector.git.repository import Repository
from bisector.model import Move
from bisector.text import one_line


class Tagged(NamedTuple):
    repository: Repository
    before: str
    after: str


def find_tags(move: Move, url: str, clones: Sequence[Path], mirrors: Mirrors) -> Tagged:
    """Look in the user's clones, and then at the `url` that the package names, if any.

    Raises NoSolution with the reason, if neither has both releases.
    """
    names = {_plain(move.name), _plain(url)} - {""}
    places = [
        str(clone)
        for folder in clones
        for clone in clones_in(folder)
        if names & {_plain(str(clone)), _plain(ask(clone, "config", "remote.origin.url").strip())}
    ]
    reason = "its metadata names no repository, and `--clones` gives none"
    for place in places or filter(None, [url]):
        shown = without_credentials(place)
        try:
            repository = mirrors.updated(place)
        except DiskFullError:
            raise
        except BisectorError as error:
            reason = f"{shown} cannot be fetched ({one_line(error.cause).rstrip('.')}). "
            reason += "Give `--clones` a folder with a clone of it"
            continue
        tags = {version: _find_tag(move.name, version, repository) for version in move[2:]}
        if lacking := [version for version, commit in tags.items() if not commit]:
            reason = f"{shown} has no tag for {' or '.join(lacking)}"
        elif not repository.merge_base(*tags.values()):
            reason = f"the two tags have no common history in {shown}"
        else:
            return Tagged(repository, *tags.values())
    raise NoSolution(reason)


def _find_tag(name: str, version: str, repository: Repository) -> str:
    if "://" in version:  # It is pinned to a commit.
        return repository.lookup(version.replace("#", "@").rpartition("@")[2]) or ""
    tags = repository.git("tag", "--list").split()
    spellings = [f"{name}@{version}", f"{name}@v{version}"]
    try:
        spellings += match_tags(name.rpartition("/")[2], [version], tags).values()
    except InvalidVersion:
        spellings += [f"v{version}", version]
    found = (repository.lookup(f"refs/tags/{tag}") for tag in spellings if tag in tags)
    return next(filter(None, found), "")


def _plain(name: str) -> str:
    return last_part(name).lower().replace("_", "-").replace(".", "-") if name else ""
