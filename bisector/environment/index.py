"""Ask the user's package indexes which versions and files of a package there are."""

import json
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.message import Message
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import InvalidVersion, Version

from bisector import network
from bisector.environment.settings import python_sources, uv_settings, uv_variables
from bisector.errors import MachineError, TransientError, UsageError

PACKAGE_NAME = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
_LONGEST_PAGE = 64 << 20
# Only the JSON form is sure to have dates.
_FORMS = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_FORGE = re.compile(
    r"(?:git\+)?(?:https?|git)://(?:www\.)?((?:github\.com|codeberg\.org|bitbucket\.org)"
    r"/(?!sponsors/|orgs/|users/)\w[\w.-]*/[\w.-]+|git\.sr\.ht/~[\w.-]+/[\w.-]+"
    r"|gitlab\.com(?:/\w[\w.-]*){2,}?(?=/-/|/(?:issues|tree|blob)\b|/?(?:$|[#?])))",
    re.ASCII,
)
_OTHER_HOST = re.compile(r"(?:git\+)?(https?://\w[\w.:-]*(?:/[\w.~+-]+)+?)(?:/-/.*|/?)", re.ASCII)
_ON_DISK = re.compile(r"(?:git\+)?(file:///[\w./%~+-]+)", re.ASCII)
_SOURCE_LABEL = re.compile(r"(?i)\W*(?:source|repo|code|git|vcs)")
_HOME_LABEL = re.compile(r"(?i)home|issue|bug|tracker|download|change")
_ENDINGS = r"-(\d[^-]*)(?:(?:-[^-]+){3,4}\.whl|\.tar\.gz|\.zip)"


@dataclass(frozen=True)
class PublishedFile:
    """A wheel or a source distribution."""

    url: str
    requires_python: str = ""
    uploaded: datetime | None = None
    is_yanked: bool = False

    @property
    def name(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return self.url.startswith("file:")

    def read(self, most_bytes: int) -> bytes:
        """Return the file's start, after one short try."""
        if not self.is_local:
            return _get(self.url, most_bytes, is_optional=True)[0]
        with _as_path(self.url).open("rb") as file:
            return file.read(most_bytes)


def list_versions(
    package: str, folders: Sequence[Path] = (), named: Sequence[str] = ()
) -> list[str]:
    """List a package's releases, oldest first. `folders`, if any, stand in for the indexes."""
    if not PACKAGE_NAME.fullmatch(package):
        raise UsageError(f"{package!r} is not a package's name.", "Give it without a version.")
    if versions := list(list_files(package, folders, named)):
        return versions
    raise UsageError(
        f"The package index has no release of {package}.",
        "Give the name that `pip install` takes, which may differ from the one you import.",
    )


def list_files(
    package: str,
    folders: Sequence[Path] = (),
    named: Sequence[str] = (),
    *,
    is_optional: bool = False,
) -> dict[str, list[PublishedFile]]:
    """Return the files of each release, oldest release first.

    Yanked releases are left out, and so are pre-releases unless there are no others. The `named`
    ones always count: a release is often yanked for the very bug that is searched.
    """
    releases = all_files(package, folders, is_optional=is_optional)
    kept = {
        version: files
        for version, listed in releases.items()
        if (files := [file for file in listed if not file.is_yanked])
    }
    kept = {v: files for v, files in kept.items() if not Version(v).is_prerelease} or kept
    wanted = {*map(canonicalize_version, (*kept, *named))}
    return {
        v: kept.get(v, files) for v, files in releases.items() if canonicalize_version(v) in wanted
    }


def released_at(files: Sequence[PublishedFile]) -> datetime | None:
    """Return when a release's first file was uploaded, if the index tells."""
    return min((file.uploaded for file in files if file.uploaded), default=None)


def all_files(
    package: str, folders: Sequence[Path] = (), *, is_optional: bool = False
) -> dict[str, list[PublishedFile]]:
    """Like `list_files`, with yanked releases and pre-releases."""
    name = canonicalize_name(package)
    indexes, pages = ([], [str(folder) for folder in folders]) if folders else python_sources()
    listed = [file for page in pages for file in _read_page(page, package, is_optional)]
    strategy = uv_variables().get("UV_INDEX_STRATEGY") or uv_settings().get("index-strategy", "")
    for url in indexes:
        listed += (on_page := _read_page(f"{url.rstrip('/')}/{name}/", package, is_optional))
        if on_page and not strategy.startswith("unsafe"):
            break  # As uv does, so that a public package cannot stand in for a private one.
    file_name = re.compile("[-_.]+".join(name.split("-")) + _ENDINGS, re.IGNORECASE)
    spellings: dict[Version, str] = {}
    files: dict[Version, list[PublishedFile]] = {}
    for file in listed:
        if not (found := file_name.fullmatch(file.name)):
            continue
        try:
            version = Version(found[1])
        except InvalidVersion:
            continue  # No installer would take it either.
        spellings.setdefault(version, found[1])
        files.setdefault(version, []).append(file)
    return {spellings[version]: files[version] for version in sorted(files)}


def is_on_this_machine(url: str) -> bool:
    return url.startswith("file:") or urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def find_repository(headers: Message, is_local: bool) -> str:
    """Choose among a release's links. Only a package from this machine may point to this disk."""
    links = [("home", str(headers.get(name, ""))) for name in ("Home-page", "Download-URL")]
    for entry in headers.get_all("Project-URL", []):
        label, _, url = str(entry).partition(",")
        links.append((label, url.strip()))
    links = [(label, url) for label, url in links if len(url) < 300]
    for url in [url for label, url in links if _SOURCE_LABEL.match(label)]:
        if forge := _FORGE.match(url):
            return f"https://{forge[1].removesuffix('.git')}"
        if other := _OTHER_HOST.fullmatch(url) or (is_local and _ON_DISK.fullmatch(url)):
            return other[1]
    for url in [url for label, url in links if _HOME_LABEL.search(label)]:
        if forge := _FORGE.match(url):
            return f"https://{forge[1].removesuffix('.git')}"
        other = _OTHER_HOST.fullmatch(re.sub(r"(?:/-)?/issues/?$", "", url))
        if other and re.search(r"(?:\.git|/issues/?)$", url):
            return other[1]
        if on_disk := is_local and _ON_DISK.fullmatch(url):
            return on_disk[1]
    return _find_repo_in_description(headers)


def _find_repo_in_description(headers: Message) -> str:
    """Return the repository of the package's name that its description links to most."""
    text = f"{headers.get('Description', '')} {headers.get_payload()}"
    name = canonicalize_name(str(headers.get("Name", "")))
    linked = [found[1].removesuffix(".git") for found in _FORGE.finditer(text)]
    own = [repo for repo in linked[:200] if canonicalize_name(repo.rpartition("/")[2]) == name]
    return f"https://{max(own, key=own.count)}" if own else ""


def _read_page(page: str, package: str, is_optional: bool) -> list[PublishedFile]:
    """List the files that a page of an index links to, or that a folder holds."""
    if page.startswith(("http://", "https://")):
        links = _parse_links(*_download(page, package, is_optional))
        return [file for file in links if not file.is_local]
    path = _as_path(page).absolute()
    index = path / "index.html" if path.is_dir() else path
    linked = list(_parse_links(index.read_bytes(), index.as_uri())) if index.is_file() else []
    names = {file.name for file in linked}
    return linked + [PublishedFile(f.as_uri()) for f in path.glob("*") if f.name not in names]


def _parse_links(content: bytes, page: str) -> Iterator[PublishedFile]:
    from bs4 import BeautifulSoup

    try:
        links = json.loads(content)["files"]
    except (ValueError, LookupError, TypeError):
        anchors = BeautifulSoup(content, "html.parser").select("a[href]") if b"<" in content else []
        links = [
            {name.removeprefix("data-"): value for name, value in anchor.attrs.items()}
            | {"url": anchor["href"], "yanked": anchor.has_attr("data-yanked")}
            for anchor in anchors
        ]
    for link in links:
        try:
            url = urldefrag(urljoin(page, link["url"])).url
            time = datetime.fromisoformat(text) if (text := link.get("upload-time")) else None
        except (ValueError, LookupError, TypeError):
            continue
        uploaded = time and time.replace(tzinfo=time.tzinfo or UTC)
        yield PublishedFile(
            url, link.get("requires-python") or "", uploaded, bool(link.get("yanked"))
        )


def _as_path(location: str) -> Path:
    return Path(unquote(urlsplit(location).path) if location.startswith("file:") else location)


def _download(page: str, package: str, is_optional: bool) -> tuple[bytes, str]:
    try:
        return _get(page, _LONGEST_PAGE, is_optional=is_optional, headers={"Accept": _FORMS})
    except network.HttpError as error:
        if error.status == 404:
            return b"", page
        raise (TransientError if isinstance(error, TransientError) else MachineError)(
            f"The releases of {package} could not be listed at {urlsplit(page).hostname}: "
            f"{error.cause}.",
            "Check the network, or name a mirror in PIP_INDEX_URL or pip.conf.",
        ) from None


def _get(url: str, most_bytes: int, **options: Any) -> tuple[bytes, str]:
    """Fetch with the certificates and proxies that installing uses."""
    from requests.utils import should_bypass_proxies

    variables, settings, address = uv_variables(), uv_settings(), urlsplit(url)
    insecure = [
        *variables.get("UV_INSECURE_HOST", "").split(),
        *settings.get("allow-insecure-host", ()),
    ]
    hosts = {address.hostname, address.netloc.rpartition("@")[2], "*"}
    if hosts & {host.rpartition("://")[2] for host in insecure}:
        options["verify"] = False
    elif certificates := variables.get("SSL_CERT_FILE") or variables.get("SSL_CERT_DIR"):
        options["verify"] = certificates
    proxy = variables.get(f"{address.scheme.upper()}_PROXY")
    if proxy and not should_bypass_proxies(url, ",".join(settings.get("no-proxy", ())) or None):
        options["proxies"] = {address.scheme: proxy}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Unverified HTTPS")  # The user has asked for that.
        return network.get_page(url, most_bytes, cert=variables.get("SSL_CLIENT_CERT"), **options)
