"""Unpack an archive of a build, and refuse one that is damaged or has paths that lead outside."""

import lzma
import os
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from bisector.errors import DiskFullError
from bisector.process import run_child
from bisector.stopping import check_stop
from bisector.store.disk import mentions_full_disk

_ZSTANDARD = 0xFD2FB528
_SKIPPABLE_FRAMES = range(0x184D2A50, 0x184D2A60)  # RFC 8878 lets one come first, as pzstd's does.
_LEADS_OUTSIDE = "has a path or link that leads outside it"


class BadArchive(Exception):
    """Its text completes a sentence that starts with the archive's name."""


def unpack(archive: Path, folder: Path, zstd: Callable[[], Path]) -> None:
    """Unpack a zip or tar file into an empty folder. Raises BadArchive."""
    folder = folder.resolve()
    with archive.open("rb") as file:
        start = file.read(4)
    magic = int.from_bytes(start, "little")
    try:
        if start in (b"PK\3\4", b"PK\5\6"):
            _unzip(archive, folder)
        elif magic == _ZSTANDARD or magic in _SKIPPABLE_FRAMES:
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _untar(_decompress(archive, Path(scratch, "plain.tar"), zstd()), folder)
        else:
            _untar(archive, folder)
    except tarfile.FilterError as error:
        raise BadArchive(f"{_LEADS_OUTSIDE}: {error.tarinfo.name!r}") from None
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise BadArchive(f"is damaged, or is no tar or zip file ({reason})") from None
    except (FileExistsError, FileNotFoundError, NotADirectoryError, IsADirectoryError, KeyError):
        raise BadArchive("is damaged: its paths contradict each other") from None
    except (OSError, RuntimeError, ValueError) as error:
        if getattr(error, "errno", None):  # The machine's fault. gzip and bz2 give no number.
            raise
        raise BadArchive(f"is damaged, or cannot be read ({error})") from None
    # Only now, because a later link can change where an earlier one leads.
    for path in filter(Path.is_symlink, folder.rglob("*")):
        if not Path(os.path.realpath(path)).is_relative_to(folder):
            raise BadArchive(f"{_LEADS_OUTSIDE}: {str(path.relative_to(folder))!r}")
    if not any(folder.iterdir()):
        raise BadArchive("is empty")


def _decompress(archive: Path, plain: Path, zstd: Path) -> Path:
    done = run_child(
        [zstd, "--decompress", "--quiet", "--force", "--long=31", archive, "-o", plain]
    )
    if mentions_full_disk(done.stderr.decode(errors="replace")):
        raise DiskFullError.holding(plain)
    if done.returncode:
        raise BadArchive("is damaged: zstd cannot decompress it")
    return plain


def _untar(archive: Path, folder: Path) -> None:
    def checked(member: tarfile.TarInfo, _: str) -> tarfile.TarInfo | None:
        # GNU tar lists a file that it meets again as a hard link to itself.
        is_repeat = member.islnk() and PurePosixPath(member.linkname) == PurePosixPath(member.name)
        return None if is_repeat or member.isdev() else _admit(member, folder)

    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter=checked)
        # tarfile takes a damaged or missing header for the end, and leaves the checksum unread.
        rest = b"".join(iter(lambda: tar.fileobj.read(1 << 20), b""))
        if not rest or rest.strip(b"\0"):
            raise tarfile.ReadError("it does not end as a tar file does")


def _unzip(archive: Path, folder: Path) -> None:
    """zipfile keeps neither links nor modes."""
    with zipfile.ZipFile(archive) as zipped:
        members = zipped.infolist()
        # Some makers, such as GitHub's for a job's artifacts, keep no executable bits.
        has_modes = any(m.external_attr >> 16 & 0o111 for m in members if not m.is_dir())
        for member in members:
            mode, header = member.external_attr >> 16, tarfile.TarInfo(member.filename)
            if stat.S_ISLNK(mode):
                header.type, header.linkname = tarfile.SYMTYPE, os.fsdecode(zipped.read(member))
            _admit(header, folder)
            path = Path(zipped.extract(member, folder))
            if header.issym():
                path.unlink()
                path.symlink_to(header.linkname)
            elif not member.is_dir():
                path.chmod(0o755 if mode & 0o111 or not has_modes else 0o644)


def _admit(member: tarfile.TarInfo, folder: Path) -> tarfile.TarInfo:
    """Pass a member through tarfile's `data` filter, and clear its place."""
    check_stop()
    if ".." in PurePosixPath(member.name).parts:
        raise tarfile.OutsideDestinationError(member, member.name)
    member = tarfile.data_filter(member, str(folder))
    # A name may come twice, as after `tar cf x.tar $(find .)`. It replaces a link, not its target.
    path = folder / member.name
    if not member.isdir() and (path.is_symlink() or path.is_file()):
        path.unlink()
    return member
