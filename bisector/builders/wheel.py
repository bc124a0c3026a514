"""A published release needs no build: it is installed once, and shared between issues."""

from __future__ import annotations

import csv
import glob
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.builders.base import Build, Builder, BuildRequest
from bisector.context import Context
from bisector.diagnosis.build_log import first_error
from bisector.environment import pip
from bisector.environment.access import index_access
from bisector.environment.installer import NoSolution, precompile
from bisector.environment.provider import Environment, running_python, running_python_name
from bisector.errors import BisectorError, UsageError, from_os_error
from bisector.masking import mask
from bisector.model import Outcome, Run, Target
from bisector.recipe.schema import Recipe, Release, Releases
from bisector.repro.environment import environment_of
from bisector.sandbox.command import SYSTEM_PATH, Command, Limits
from bisector.store import keys
from bisector.store.cache import Cache
from bisector.store.files import digest, file_digest, write_atomically
from bisector.text import one_line

# What the installer adds to a wheel's own files. Scripts hold the interpreter's path.
_INSTALLERS_FILE = re.compile(r"^bin/|\.dist-info/(INSTALLER|REQUESTED|direct_url|uv_\w+)")
_IMPORTS_PKG_RESOURCES = re.compile(rb"(?m)^(import|from) pkg_resources\b")
_WITH_PKG_RESOURCES = "setuptools<81"
_LONGEST_BUILD_SECONDS = 3600


class WheelBuilder(Builder):
    compiles = may_be_stale = False

    def __init__(self, context: Context, recipe: Recipe) -> None:
        super().__init__(context, recipe)
        assert recipe.releases
        self._releases = recipe.releases
        self._packages = environment_of(recipe, context.environments, python=True)
        # No one list of packages suits all the releases on an index.
        self._preferred = [] if recipe.releases.versions else recipe.environment.pip
        self._wheels: dict[Target, InstalledRelease | ReleaseUnavailable] = {}

    def build(self, request: BuildRequest) -> Build:
        wheel = self._install(request.target)
        if isinstance(wheel, ReleaseUnavailable):
            failure = Run(Outcome.UNTESTABLE, wheel.cause, str(wheel), ran=False)
            return Build(request.workspace, failure=failure, may_work_later=True)
        variables = {"PYTHONPATH": str(wheel.folder), **self._releases.run_env}
        return Build(
            wheel.folder, is_writable=False, variables=variables, commit=wheel.commit or ""
        )

    def key(self, recipe: Recipe, target: Target) -> str:
        """Install the release, since its runs are filed under what the wheel holds."""
        wheel = self._install(target)
        if isinstance(wheel, ReleaseUnavailable):
            return ""
        return keys.release_settings_key(self._packages.key, wheel.key, self._releases.run_env)

    def commit_of(self, target: Target) -> str | None:
        wheel = self._install(target)
        return None if isinstance(wheel, ReleaseUnavailable) else wheel.commit

    def _install(self, target: Target) -> InstalledRelease | ReleaseUnavailable:
        if target not in self._wheels:
            assert target.release
            release = Release(package=target.release[0], version=target.release[1])
            wheel = installed(
                self.context, self._releases, release, self._packages, self._preferred
            )
            try:
                self._wheels[target] = self.context.enter_context(wheel)
            except ReleaseUnavailable as error:
                self._wheels[target] = error
        return self._wheels[target]


class ReleaseUnavailable(BisectorError):
    """The index has nothing of it that installs on this Python, so the release is untestable."""


@dataclass(frozen=True)
class InstalledRelease:
    folder: Path
    """For PYTHONPATH."""
    commit: str | None
    """What the wheel itself says that it was built from."""
    key: str
    """A digest of the installed files."""


def tag_of(releases: Releases, release: Release) -> str:
    return release.tag or releases.tag.replace("{version}", release.version)


@contextmanager
def installed(
    context: Context,
    releases: Releases,
    release: Release,
    environment: Environment,
    preferred: Sequence[str] = (),
) -> Iterator[InstalledRelease]:
    """Install a release. Its dependencies come too, unless the environment lists Python packages.

    With `preferred` requirements they come all the same, in those versions if the release allows.
    """
    has_dependencies = bool(preferred) or not environment.has_requirements
    cache, progress = context.cache, context.progress
    package = release.package or releases.package
    requirement = f"{package}=={release.version}"
    python = environment.python or running_python()
    name = re.sub(r"[^\w.]+", "-", requirement)[:80]
    identity = digest(
        requirement,
        environment.key,
        environment.python is None and running_python_name(),
        _local_files(releases, package, release.version),
        *preferred,
    )

    def build_from_source(site: Path, otherwise: str) -> None:
        folders = [folder.absolute() for folder in releases.find_links]
        arguments = [requirement] if has_dependencies else ["--no-deps", requirement]
        try:
            # The index is no stand-in for a folder that lacks the release.
            if not folders or _local_files(releases, package, release.version, own_only=True):
                progress.working(f"Building {package} {release.version}", is_slow=True)
                if install_from_source(context, environment, python, arguments, site, folders):
                    return
        except SdistFailed as error:
            otherwise = f"has no wheel, and does not build: {error}"
        raise ReleaseUnavailable(
            f"{package} {release.version} {otherwise}",
            "Check [releases] in the recipe, and the Python under [environment].",
        ) from None

    def make(entry: Path) -> None:
        progress.working(f"Installing {package} {release.version}", is_slow=True)
        site = entry / "site"
        options = [
            f"--target={site}",
            *(f"--find-links={f.absolute()}" for f in releases.find_links),
        ]
        # Building from source would run the package's code outside the sandbox.
        options.append("--only-binary=:all:")
        if releases.find_links:
            # uv would take a rebuilt wheel for the one that it has unpacked under that name.
            options.append("--no-cache")
        try:
            only_local = ["--no-index"] if releases.find_links else []
            pip.install(cache, python, [requirement], [*options, "--no-deps", *only_local])
            if has_dependencies:
                _install_dependencies(cache, python, requirement, options, preferred, entry)
                if _lacks_pkg_resources(site):
                    with suppress(NoSolution):
                        pip.install(cache, python, [_WITH_PKG_RESOURCES], options)
        except NoSolution as error:
            reason = re.sub(r"^No solution found.*?Because ", "", one_line(str(error), 700))
            build_from_source(site, f"cannot be installed: {reason}")
        precompile(python, site)
        write_atomically(entry / "key", _content_key(site))

    with ExitStack() as held:
        with from_os_error():
            entry = held.enter_context(cache.entry("releases", f"{name}-{identity}", make))
        commit = _commit(entry / "site", releases.commit_file)
        yield InstalledRelease(entry / "site", commit, (entry / "key").read_text())


def _install_dependencies(
    cache: Cache,
    python: Path,
    requirement: str,
    options: list[str],
    preferred: Sequence[str],
    entry: Path,
) -> None:
    if preferred:
        constraints = entry / "constraints.txt"
        constraints.write_text("\n".join(re.sub(r"\[.*?\]", "", each) for each in preferred))
        # When the release cannot do with those versions, its own word decides.
        with suppress(NoSolution):
            constrained = [*options, f"--constraint={constraints.as_uri()}"]
            return pip.install(cache, python, [requirement], constrained)
    return pip.install(cache, python, [requirement], options)


def _lacks_pkg_resources(site: Path) -> bool:
    """Whether a release imports it undeclared, as many did while every Python came with it."""
    if (site / "pkg_resources").exists():
        return False
    sources = (file for file in site.rglob("*.py") if file.is_file())
    return any(_IMPORTS_PKG_RESOURCES.search(file.read_bytes()) for file in sources)


def _local_files(
    releases: Releases, package: str, version: str, *, own_only: bool = False
) -> list[str]:
    """Digests of the files that could be installed. Unlike published ones, they may change."""
    digests = []
    for folder in releases.find_links:
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder.", "Check `find_links` in the recipe.")
        for wheel in sorted(folder.glob("*-*.whl")):
            its_package, its_version = wheel.name.split("-")[:2]
            is_ours = canonicalize_name(its_package) == canonicalize_name(package)
            if is_ours and not _may_satisfy(its_version, version):
                continue
            if is_ours and not zipfile.is_zipfile(wheel):
                raise ReleaseUnavailable(f"{wheel} is not a wheel.", "Build it again.")
            if is_ours or not own_only:
                digests.append(file_digest(wheel))
        for sdist in sorted(folder.glob(f"*-{glob.escape(version)}.tar.gz")):
            if canonicalize_name(sdist.name.rpartition("-")[0]) == canonicalize_name(package):
                digests.append(file_digest(sdist))
    return digests


def _may_satisfy(offered: str, wanted: str) -> bool:
    try:
        return Specifier(f"=={wanted}").contains(Version(offered), prereleases=True)
    except ValueError:
        return True  # The installer decides, and says what is wrong.


def _content_key(site: Path) -> str:
    rows = []
    for record in site.glob("*.dist-info/RECORD"):
        with record.open(encoding="utf-8", newline="") as file:
            rows += [row[:2] for row in csv.reader(file) if row]
    return digest(sorted(row for row in rows if not _INSTALLERS_FILE.search(row[0])))


def _commit(site: Path, commit_file: str | None) -> str | None:
    if not commit_file or not (site / commit_file).is_file():
        return None
    # The first is enough: a careless release script appends the hash once for each attempt.
    found = re.search(r"\b[0-9a-f]{40}", (site / commit_file).read_text(errors="replace"))
    return found[0] if found else None


class SdistFailed(Exception):
    """There is a source distribution, and it does not build. Its text is the first error."""


def install_from_source(
    context: Context,
    environment: Environment,
    python: Path,
    arguments: Sequence[str],
    site: Path,
    folders: Sequence[Path],
) -> bool:
    """Run the installer in the sandbox, as it runs the package's code. False if there is no source.

    It has the network, from which a build takes its own requirements.
    """
    from uv import find_uv_bin

    uv = Path(find_uv_bin())
    options = [f"--python={python}", f"--target={site}", "--no-cache"]
    options += [f"--find-links={folder}" for folder in folders]
    site.mkdir(exist_ok=True)
    path = os.pathsep.join([*map(str, environment.path), SYSTEM_PATH])
    command = Command(
        argv=[str(uv), "pip", "install", *options, *arguments],
        cwd=site,
        env={**environment.variables, "PATH": path, "UV_PYTHON_DOWNLOADS": "never"},
        readable=[uv, *environment.readable, *folders],
        writable=[site],
        limits=Limits(seconds=_LONGEST_BUILD_SECONDS),
    )
    with index_access(npm_logins="none") as access:
        done = context.sandbox.run(access.given_to(command))
    if done.succeeded or not re.search("Failed to (?:download and )?build", done.output):
        return done.succeeded
    output = mask(done.output.partition("hint:")[0])
    raise SdistFailed(one_line(first_error(output.partition("[stderr]")[2] or output), 300))
