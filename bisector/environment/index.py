"""Ask the user's package indexes which versions and files of a package there are."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from bisector import network
from bisector.environment.settings import index_urls, link_locations
from bisector.errors import MachineError, UsageError

PACKAGE_NAME = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
_LONGEST_PAGE = 64 << 20
_ENDINGS = r"-(\d[^-]*)(?:(?:-[^-]+){3,4}\.whl|\.tar\.gz|\.zip)"


@dataclass(frozen=True)
class PublishedFile:
    """A wheel or a source distribution."""

    url: str
    requires_python: str = ""

    @property
    def name(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return self.url.startswith("file:")

    def read(self, most_bytes: int) -> bytes:
        """Return the file's start, after one short try."""
        if not self.is_local:
            return network.get(self.url, most_bytes, is_optional=True)
        with _as_path(self.url).open("rb") as file:
            return file.read(most_bytes)


def list_versions(package: str, folders: Sequence[Path] = ()) -> list[str]:
    """List a package's releases, oldest first. `folders`, if any, stand in for the indexes."""
    if not PACKAGE_NAME.fullmatch(package):
        raise UsageError(f"{package!r} is not a package's name.", "Give it without a version.")
    if versions := list(list_files(package, folders)):
        return versions
    raise UsageError(
        f"The package index has no release of {package}.",
        "Give the name that `pip install` takes, which may differ from the one you import.",
    )


def list_files(
    package: str, folders: Sequence[Path] = (), *, is_optional: bool = False
) -> dict[str, list[PublishedFile]]:
    """Return the files of each release, oldest release first.

    Yanked releases are left out, and so are pre-releases unless there are no others.
    """
    name = canonicalize_name(package)
    pages = [str(folder) for folder in folders]
    pages = pages or [*(f"{url.rstrip('/')}/{name}/" for url in index_urls()), *link_locations()]
    file_name = re.compile("[-_.]+".join(name.split("-")) + _ENDINGS, re.IGNORECASE)
    spellings: dict[Version, str] = {}
    files: dict[Version, list[PublishedFile]] = {}
    for page in pages:
        for file in _read_page(page, package, is_optional):
            if not (found := file_name.fullmatch(file.name)):
                continue
            try:
                version = Version(found[1])
            except InvalidVersion:
                continue  # No installer would take it either.
            spellings.setdefault(version, found[1])
            files.setdefault(version, []).append(file)
    finals = [version for version in files if not version.is_prerelease]
    return {spellings[version]: files[version] for version in sorted(finals or files)}


def _read_page(page: str, package: str, is_optional: bool) -> Iterator[PublishedFile]:
    """Yield the files that a page of an index links to, or that a folder holds."""
    from bs4 import BeautifulSoup

    is_remote = page.startswith(("http://", "https://"))
    if is_remote:
        content = _download(page, package, is_optional)
    else:
        path = _as_path(page).absolute()
        yield from (PublishedFile(file.as_uri()) for file in path.glob("*"))
        index = path / "index.html" if path.is_dir() else path
        content = index.read_bytes() if index.is_file() else b""
        page = index.as_uri()
    if b"<" not in content:
        return
    for link in BeautifulSoup(content, "html.parser").select("a[href]:not([data-yanked])"):
        try:
            url = urldefrag(urljoin(page, str(link["href"]))).url
        except ValueError:
            continue
        if not (is_remote and url.startswith("file:")):
            yield PublishedFile(url, str(link.get("data-requires-python") or ""))


def _as_path(location: str) -> Path:
    return Path(unquote(urlsplit(location).path) if location.startswith("file:") else location)


def _download(page: str, package: str, is_optional: bool) -> bytes:
    try:
        return network.get(page, _LONGEST_PAGE, is_optional=is_optional)
    except network.HttpError as error:
        if error.status == 404:
            return b""
        raise MachineError(
            f"The releases of {package} could not be listed at {urlsplit(page).hostname}: "
            f"{error.cause}.",
            "Check the network, or name a mirror in PIP_INDEX_URL or pip.conf.",
        ) from None
