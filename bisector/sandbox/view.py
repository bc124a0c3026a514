"""What of the machine a confined command sees. Both sandboxes work from this one list."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bisector.sandbox.command import Command

_PROGRAMS = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store"
# Thread pools and allocators size themselves by these.
_HARDWARE = """/sys/devices/system/cpu /sys/devices/system/node /sys/fs/cgroup
    /sys/kernel/mm/transparent_hugepage"""
# Never all of /etc: root needs no capability to read its own keys there, and files that anyone
# may read, such as pip.conf and a container's mounted secrets, hold passwords too.
_SETTINGS = """alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-* passwd group nsswitch.conf
    hosts hostname host.conf resolv.conf gai.conf networks protocols services rpc shells localtime
    timezone locale.alias *-release debian_version mime.types magic magic.mime terminfo inputrc
    fonts papersize xml sgml ImageMagick-* texmf groff
    ssl/certs ssl/cert.pem ssl/ca-bundle.pem ssl/openssl.cnf ca-certificates ca-certificates.conf
    crypto-policies gnutls/config pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem
    pki/tls/openssl.cnf
    python3* perl php R clang mono java java-* jvm maven groovy chromium.d"""
_MOST_LINKS = 40


@dataclass(frozen=True)
class View:
    """Real paths that exist. None lies in another that already gives it the same rights."""

    readable: list[Path]
    writable: list[Path]
    links: dict[Path, Path]
    """The symbolic links that lead to those paths, where they lie outside them."""


def view_of(command: Command, scratch: Path) -> View:
    links: dict[Path, Path] = {}

    def real(paths: Iterable[Path]) -> set[Path]:
        existing = (str(path.absolute()) for path in paths if os.path.exists(path))
        return {Path(_follow(path, links)) for path in existing}

    real([command.cwd])
    writable = _outermost(real([*command.writable, scratch]), [])
    given = [*command.readable, *filter(None, [command.stdin])]
    readable = _outermost(real([*_system(), *given]), writable)
    shown = {*readable, *writable}
    hidden = {link: to for link, to in links.items() if shown.isdisjoint(link.parents)}
    return View(readable, writable, hidden)


def is_shown(path: Path, command: Command) -> bool:
    """Whether a confined command can read this real path."""
    shown = [*_system(), *command.readable, *command.writable]
    return any(path.is_relative_to(os.path.realpath(each)) for each in shown)


@cache
def _system() -> list[Path]:
    paths = [Path(name) for name in f"{_PROGRAMS} {_HARDWARE}".split()]
    for pattern in _SETTINGS.split():
        paths += Path("/etc").glob(pattern) if "*" in pattern else [Path("/etc", pattern)]
    return [path for path in paths if os.path.exists(path)]


def _outermost(paths: set[Path], covered: list[Path]) -> list[Path]:
    kept: list[Path] = []
    prefixes = tuple(f"{path}/".replace("//", "/") for path in covered)
    for path in sorted(paths, key=lambda path: path.parts):
        if not f"{path}/".startswith(prefixes):
            kept.append(path)
            prefixes += (f"{path}/".replace("//", "/"),)
    return kept


def _follow(path: str, links: dict[Path, Path], depth: int = 0) -> str:
    """Find the real path, and note each link on the way. On strings, as pathlib is slow at it."""
    here = "/"
    for part in filter(None, path.split("/")):
        here = os.path.dirname(here) if part == ".." else os.path.join(here, part)
        if depth < _MOST_LINKS and os.path.islink(here):
            link = Path(here)
            links[link] = link.readlink()
            here = _follow(str(link.parent / links[link]), links, depth + 1)
    return here
