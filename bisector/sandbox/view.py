"""What of the machine a confined command sees. Both sandboxes work from this one list."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bisector.sandbox.command import Command
from bisector.sandbox.files import prefixes

_PROGRAMS = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store"
# Thread pools and allocators size themselves by these.
_HARDWARE = """/sys/devices/system /sys/fs/cgroup /sys/kernel/mm"""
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
    """Real paths that exist. None lies in another that already gives it the same rights.

    They are strings, as this is made for every command and pathlib is slow.
    """

    readable: list[str]
    writable: list[str]
    links: dict[str, str]
    """The symbolic links that lead to those paths, where they lie outside them."""


def view_of(command: Command, scratch: Path) -> View:
    system, links = _system(frozenset(command.aliases))
    links = dict(links)
    _real([command.cwd], links)
    writable = _outermost(_real([*command.writable, scratch], links), ())
    given = _real([*command.readable, *filter(None, [command.stdin])], links)
    readable = _outermost(given | system, prefixes(writable))
    shown = prefixes([*readable, *writable])
    hidden = {link: to for link, to in links.items() if not link.startswith(shown)}
    return View(readable, writable, hidden)


def is_shown(path: Path, command: Command) -> bool:
    """Whether a confined command can read this real path."""
    system, _ = _system(frozenset(command.aliases))
    given = _real([*command.readable, *command.writable], {})
    return f"{path}/".startswith(prefixes(system | given))


@cache
def _system(left_out: frozenset[Path]) -> tuple[set[str], dict[str, str]]:
    """Real paths, and the links to them. A clone in /usr/src is no part of the system."""
    paths = [Path(name) for name in f"{_PROGRAMS} {_HARDWARE}".split()]
    for pattern in _SETTINGS.split():
        paths += Path("/etc").glob(pattern) if "*" in pattern else [Path("/etc", pattern)]
    links: dict[str, str] = {}
    real = _real(paths, links)
    for hole in left_out:
        for folder in reversed(hole.parents):
            if str(folder) in real:
                real.remove(str(folder))
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if entry.is_symlink():
                            links[entry.path] = os.readlink(entry)
                        elif entry.path != str(hole):
                            real.add(entry.path)
    return real, links


def _real(paths: Iterable[Path], links: dict[str, str]) -> set[str]:
    names = (str(path.absolute()) for path in paths)
    return {_follow(name, links) for name in names if os.path.exists(name)}


def _outermost(paths: set[str], covered: tuple[str, ...]) -> list[str]:
    kept = []
    for path in sorted(paths):
        if not f"{path}/".startswith(covered):
            kept.append(path)
            covered += prefixes([path])
    return kept


def _follow(path: str, links: dict[str, str], depth: int = 0) -> str:
    """Find the real path, and note each link on the way."""
    here = ""
    for part in (part for part in path.split("/") if part not in ("", ".")):
        here = here.rpartition("/")[0] if part == ".." else f"{here}/{part}"
        if depth < _MOST_LINKS and os.path.islink(here):
            links[here] = os.readlink(here)
            target = os.path.join(os.path.dirname(here), links[here])
            here = _follow(target, links, depth + 1).rstrip("/")
    return here or "/"
