"""A published release needs no build: it is installed once, with the dependencies of its day."""

import csv
import glob
import json
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time
from importlib.metadata import distributions
from pathlib import Path

from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.builders.base import Build, Builder, BuildRequest
from bisector.context import Context
from bisector.environment import index, pip
from bisector.environment.access import index_access
from bisector.environment.installer import NoSolution, precompile, remove_backports
from bisector.environment.interpreters import choose_python, wheel_pythons
from bisector.environment.provider import Environment, running_python, running_python_name
from bisector.errors import BisectorError, UsageError, from_os_error
from bisector.masking import mask
from bisector.model import Outcome, Run, Target
from bisector.recipe.schema import Recipe, Release, Releases
from bisector.repro.programs import environment_of
from bisector.sandbox.command import SYSTEM_PATH, Command, Limits
from bisector.store import keys
from bisector.store.files import digest, emptied, file_digest, write_atomically

# What the installer adds to a wheel's own files. Scripts hold the interpreter's path.
_INSTALLERS_FILE = re.compile(r"^bin/|\.dist-info/(INSTALLER|REQUESTED|direct_url|uv_\w+)")
_LONGEST_BUILD_SECONDS = 3600
# From 2.41 on, glibc will not load a library that asks for an executable stack, as old wheels do.
_AS_ON_OLD_GLIBC = {"GLIBC_TUNABLES": "glibc.rtld.execstack=2"}
_UNDATED = (
    "The package index gives no dates, so releases got today's versions of their dependencies."
)
_UNBUILT = "A release whose dependencies of its day no longer build got today's versions of them."


class ReleaseUnavailable(BisectorError):
    """The index has nothing of it that installs, so the release is untestable."""


class _NeedsOtherPython(ReleaseUnavailable):
    """The release rules out the Python that it was given."""


class _DependencyDoesNotBuild(ReleaseUnavailable):
    """An old dependency has no wheel, and its source does not suit this Python or compiler."""


@dataclass(frozen=True)
class InstalledRelease:
    folder: Path
    """For PYTHONPATH."""
    commit: str | None
    """What the wheel itself says that it was built from."""
    key: str
    """A digest of the installed files."""
    runtime: str = ""
    """The Python of its day, if that is not the one that the recipe gets."""
    notes: tuple[str, ...] = ()
    """Where it has not got the dependencies that it should."""


class WheelBuilder(Builder):
    compiles = may_be_stale = False

    def __init__(self, context: Context, recipe: Recipe) -> None:
        super().__init__(context, recipe)
        assert recipe.releases
        self._releases = recipe.releases
        self._packages = environment_of(recipe, context.environments, python=True)
        self._wheels: dict[Target, InstalledRelease | ReleaseUnavailable] = {}

    def build(self, request: BuildRequest) -> Build:
        wheel = self._install(request.target)
        if isinstance(wheel, ReleaseUnavailable):
            failure = Run(Outcome.UNTESTABLE, wheel.cause, str(wheel), ran=False)
            return Build(request.workspace, failure=failure, may_work_later=True)
        packages = self._environment(wheel)
        return Build(
            wheel.folder,
            is_writable=False,
            variables={
                "PYTHONPATH": str(wheel.folder),
                **_AS_ON_OLD_GLIBC,
                **self._releases.run_env,
            },
            commit=wheel.commit or "",
            # Its commands, and those of its dependencies, come before any other version's.
            environment=replace(packages, path=(wheel.folder / "bin", *packages.path)),
        )

    def key(self, recipe: Recipe, target: Target) -> str:
        """Install the release, since its runs are filed under what the wheel holds."""
        wheel = self._install(target)
        if isinstance(wheel, ReleaseUnavailable):
            return ""
        packages = self._environment(wheel)
        named = {*recipe.repro.command[:1]} & {each.name for each in wheel.folder.glob("bin/*")}
        return keys.release_settings_key(packages.key, wheel.key, self._releases.run_env, *named)

    def commit_of(self, target: Target) -> str | None:
        wheel = self._install(target)
        return None if isinstance(wheel, ReleaseUnavailable) else wheel.commit

    def notes_of(self, target: Target) -> tuple[str, ...]:
        wheel = self._install(target)
        return () if isinstance(wheel, ReleaseUnavailable) else wheel.notes

    def _environment(self, wheel: InstalledRelease) -> Environment:
        return self.context.environments.python(wheel.runtime) if wheel.runtime else self._packages

    def _install(self, target: Target) -> InstalledRelease | ReleaseUnavailable:
        if target not in self._wheels:
            assert target.release
            release = Release(package=target.release[0], version=target.release[1])
            given = self.recipe.environment
            wheel = installed(
                self.context,
                self._releases,
                release,
                self._packages,
                # No one list of packages suits all the releases on an index.
                preferred=[] if self._releases.versions else given.pip,
                may_choose_python=not (given.conda or given.pip),
                needs_pytest=bool(self.recipe.repro.pytest),
            )
            try:
                self._wheels[target] = self.context.enter_context(wheel)
            except ReleaseUnavailable as error:
                self._wheels[target] = error
        return self._wheels[target]


def tag_of(releases: Releases, release: Release) -> str:
    return release.tag or releases.tag.replace("{version}", release.version)


@contextmanager
def installed(
    context: Context,
    releases: Releases,
    release: Release,
    environment: Environment,
    preferred: Sequence[str] = (),
    *,
    may_choose_python: bool = False,
    needs_pytest: bool = False,
) -> Iterator[InstalledRelease]:
    """Install a release. Its dependencies come too, unless the environment lists Python packages.

    With `preferred` requirements they come all the same, in those versions if the release allows.
    """
    package = release.package or releases.package
    name = re.sub(r"[^\w.]+", "-", f"{package}=={release.version}")[:80]
    identity = digest(
        (package, release.version, may_choose_python, needs_pytest),
        environment.key,
        environment.python or running_python_name(),  # Its commands hold the interpreter's path.
        _local_files(releases, package, release.version),
        preferred,
    )

    def make(entry: Path) -> None:
        context.progress.working(f"Installing {package} {release.version}", is_slow=True)
        job = _Installation(context, releases, package, release.version, environment, entry)
        if preferred or not environment.has_requirements:
            job.look_up_its_day(may_choose_python=may_choose_python)
            runner = ["pytest"] * needs_pytest
            try:
                job.install(preferred, runner if job.runtime else [])
                has_moved = bool(preferred) and job.leave_rival_plug_ins()
            except _NeedsOtherPython:
                if releases.versions or not (has_moved := job.take_own_python()):
                    raise
            if has_moved:  # That Python has none of the environment's packages.
                job.install(preferred, [*runner, *filter(index.PACKAGE_NAME.fullmatch, preferred)])
        else:
            job.install_alone()
        remove_backports(job.python, job.site, keep=package)
        precompile(job.python, job.site)
        facts = [_content_key(job.site), job.runtime, job.notes]
        write_atomically(entry / "facts.json", json.dumps(facts))

    with ExitStack() as held:
        with from_os_error():
            entry = held.enter_context(context.cache.entry("releases", f"{name}-{identity}", make))
        key, runtime, notes = json.loads((entry / "facts.json").read_text())
        commit = _commit(entry / "site", releases.commit_file)
        yield InstalledRelease(entry / "site", commit, key, runtime, tuple(notes))


class _Installation:
    def __init__(
        self,
        context: Context,
        releases: Releases,
        package: str,
        version: str,
        environment: Environment,
        entry: Path,
    ) -> None:
        self._context = context
        self._releases = releases
        self._package, self._version = package, version
        self._requirement = f"{package}=={version}"
        self._environment = environment
        self._folders = [folder.absolute() for folder in releases.find_links]
        self._constraints = entry / "constraints.txt"
        self._day: datetime | None = None
        self._own_python = ""
        self.site = entry / "site"
        self.runtime = ""
        self.notes: list[str] = []

    @property
    def python(self) -> Path:
        return self._environment.python or running_python()

    def look_up_its_day(self, *, may_choose_python: bool) -> None:
        listed = index.all_files(self._package, self._folders)
        files = next((listed[each] for each in listed if _may_satisfy(each, self._version)), [])
        if not (released := index.released_at(files)):
            return
        # What it needs is often uploaded minutes after it.
        self._day = datetime.combine(released.astimezone(UTC), time.max, UTC)
        requires, with_wheels = files[0].requires_python, wheel_pythons(files)
        self._own_python = choose_python(released, requires, with_wheels)
        if may_choose_python:
            self.take_own_python()

    def take_own_python(self) -> bool:
        """Go on with the Python of the release's day. False if nothing has changed by that."""
        before, runtime = self.python.resolve(), self._own_python
        is_running = (
            runtime == "{}.{}".format(*sys.version_info) and before == running_python().resolve()
        )
        if runtime and not is_running:
            self.runtime, self._environment = runtime, self._context.environments.python(runtime)
        return self.python.resolve() != before

    def leave_rival_plug_ins(self) -> bool:
        """Go on with a bare Python if the release hides a package that has other plug-ins.

        Python finds the entry points of both versions, and the hidden one's lead nowhere.
        """
        prefix = self._environment.prefix
        site = next(prefix.glob("lib/python3.*/site-packages"), None) if prefix else None
        if not site or self.runtime:
            return False
        own, others = _list_plug_ins(self.site), _list_plug_ins(site.resolve())
        if all(others.get(name, set()) <= plug_ins for name, plug_ins in own.items()):
            return False
        self.runtime = site.resolve().parent.name.removeprefix("python")
        self._environment = self._context.environments.python(self.runtime)
        return True

    def install_alone(self) -> None:
        self._from_wheels_or_source(lambda run_uv: run_uv(["--no-deps"]), [])

    def install(self, preferred: Sequence[str], further: Sequence[str]) -> None:
        """Install it with the dependencies of its day, and each preferred version that fits."""
        pins = [re.sub(r"\[.*?\]", "", each) for each in preferred if re.search("[<>=]", each)]

        def with_pins(run_uv: Callable[[Sequence[str]], None]) -> None:
            try:
                return self._as_of_its_day(run_uv, pins)
            except NoSolution:
                if not pins:
                    raise
            kept: list[str] = []
            for pin in pins:
                with suppress(NoSolution):
                    self._as_of_its_day(run_uv, [*kept, pin])
                    kept.append(pin)
            self._as_of_its_day(run_uv, kept)
            lost = [pin for pin in pins if pin not in kept]
            self.notes += [
                f"A release that does not allow the pin {pin} went without it." for pin in lost
            ]
            return None

        try:
            self._from_wheels_or_source(with_pins, further)
        except _DependencyDoesNotBuild:
            if not self._day:
                raise
            self._day = None
            self._from_wheels_or_source(with_pins, further)
            self.notes = [_UNBUILT if note == _UNDATED else note for note in self.notes]
        if pip.lacks_pkg_resources(self.site):
            with suppress(NoSolution):
                pip.install(
                    self._context.cache, self.python, [pip.WITH_PKG_RESOURCES], self._options()
                )

    def _as_of_its_day(self, run_uv: Callable[[Sequence[str]], None], pins: list[str]) -> None:
        self._constraints.write_text("\n".join(pins))
        constrained = f"--constraint={self._constraints.as_uri()}"
        if not self._day:
            run_uv([constrained])
            self.notes = [_UNDATED] * (len(list(self.site.glob("*.dist-info"))) > 1)
            return
        exempt = [self._package, *(re.split(r"[^\w.-]", pin)[0] for pin in pins)]
        _, undated = pip.as_of(self._day, exempt, lambda dating: run_uv([constrained, *dating]))
        self.notes = [_UNDATED] * bool(undated)

    def _from_wheels_or_source(
        self, install: Callable[[Callable[[Sequence[str]], None]], None], further: Sequence[str]
    ) -> None:
        """Call `install` with a way to run uv on wheels alone, and if need be a confined one."""
        requirements = [self._requirement, *further]

        def from_wheels(options: Sequence[str]) -> None:
            emptied(self.site)
            cache, wheels = self._context.cache, self._options()
            if self._folders:  # The index is no stand-in for a folder that lacks the release.
                pip.install(
                    cache, self.python, requirements[:1], [*wheels, "--no-deps", "--no-index"]
                )
            if not (self._folders and "--no-deps" in options):
                pip.install(cache, self.python, requirements, [*wheels, *options])

        try:
            return install(from_wheels)
        except NoSolution as error:
            reason = f"cannot be installed: {pip.explain(str(error))}"
        rules_out_python = re.search(r"(?:requires|does not satisfy) Python", reason)
        refusal: type[ReleaseUnavailable] = (
            _NeedsOtherPython if rules_out_python else ReleaseUnavailable
        )
        may_build = not self._folders or _local_files(
            self._releases, self._package, self._version, own_only=True
        )
        if may_build and not rules_out_python:
            self._context.progress.working(
                f"Building {self._package} {self._version}", is_slow=True
            )
            try:
                return install(lambda options: self._from_source([*options, *requirements]))
            except NoSolution as error:
                if failed := re.search(r"Failed to (?:download and )?build\W+([\w.-]*)", error.log):
                    reason = f"has no wheel, and does not build: {error}"
                    if canonicalize_name(failed[1]) != canonicalize_name(self._package):
                        refusal = _DependencyDoesNotBuild
        raise refusal(
            f"{self._package} {self._version} {reason}",
            "Check [releases] in the recipe, and the Python under [environment].",
        )

    def _options(self) -> list[str]:
        # Building from source would run the package's code outside the sandbox.
        options = [f"--target={self.site}", "--only-binary=:all:"]
        # uv would take a rebuilt wheel for the one that it has unpacked under that name.
        options += ["--no-cache"] if self._folders else []
        return [*options, *(f"--find-links={folder}" for folder in self._folders)]

    def _from_source(self, arguments: Sequence[str]) -> None:
        """Run uv in the sandbox. It has the network, from which a build takes its requirements."""
        from uv import find_uv_bin

        uv, environment = Path(find_uv_bin()), self._environment
        options = [f"--python={self.python}", f"--target={self.site}", "--no-cache"]
        options += [f"--find-links={folder}" for folder in self._folders]
        # Before 2019 there were none that uv can build with.
        options += [f"--exclude-newer-package={name}=false" for name in pip.BUILD_TOOLS]
        path = os.pathsep.join([*map(str, environment.path), SYSTEM_PATH])
        command = Command(
            argv=[str(uv), "pip", "install", *options, *arguments],
            cwd=emptied(self.site),
            env={**environment.variables, "PATH": path, "UV_PYTHON_DOWNLOADS": "never"},
            readable=[uv, *environment.readable, *self._folders, self._constraints],
            writable=[self.site],
            limits=Limits(seconds=_LONGEST_BUILD_SECONDS),
        )
        with index_access(npm_logins="none") as access:
            done = self._context.sandbox.run(access.given_to(command))
        if not done.succeeded:
            raise NoSolution(pip.explain(log := mask(done.output)), log)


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


def _list_plug_ins(site: Path) -> dict[str, set[tuple[str, str]]]:
    """Return the group and target of each package's entry points, but for its commands."""
    return {
        canonicalize_name(package.name): {
            (each.group, each.value) for each in package.entry_points if "scripts" not in each.group
        }
        for package in distributions(path=[str(site)])
    }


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
