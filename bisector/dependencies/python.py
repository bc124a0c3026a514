"""Python's packages, through uv."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import datetime
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path
from urllib.parse import unquote

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector.dependencies.ecosystem import (
    Attached,
    Ecosystem,
    Published,
    Resolution,
    SourceTree,
    UpstreamBuild,
    Wanted,
)
from bisector.dependencies.python_manifests import REQUIREMENTS_FILE, Manifests, Requirements, parse
from bisector.environment import conda, index, pip
from bisector.environment.installer import NoSolution
from bisector.environment.interpreters import choose_python
from bisector.environment.provider import Environment
from bisector.store.files import copy_entry, digest, emptied, lay_over

_LOCAL = "local"
"""In a resolution's files: the checkout's other folders and archives that are to be installed."""
_OPTIONS = "options"


class Python(Ecosystem):
    name = "python"
    programs = r"python[\d.]*|py\.?test"
    manifests = (
        rf"pyproject\.toml|setup\.(?:py|cfg)|(?:uv|poetry)\.lock|pylock\.toml|{REQUIREMENTS_FILE}"
    )
    settings = "pip.conf or uv.toml"

    def interpreter(self, runtime: str) -> Environment:
        packages, environments = self.recipe.environment.conda, self.context.environments
        if self._is_python_given:
            return environments.get(packages, python=True)
        return environments.python(runtime, packages)

    @property
    def _is_python_given(self) -> bool:
        return "python" in map(conda.package_name, self.recipe.environment.conda)

    def resolve(self, source: SourceTree, wanted: Wanted) -> Resolution:
        manifests = Manifests(source)
        runtime = wanted.runtime or manifests.python_version
        runtime = runtime or choose_python(wanted.date, manifests.requires_python)
        wanted = replace(wanted, runtime="" if self._is_python_given else runtime)
        metadata = None
        if manifests.may_build and not manifests.is_static:
            with self._project(source, wanted.runtime, []) as site:
                metadata = _metadata(site)
        declared = manifests.declared(metadata)
        declared.requirements += self._asked_for()
        locked = [] if wanted.is_unlocked else self._locked(source, manifests, declared, wanted)
        if wanted.start:
            resolution = self._resolve_from_start(source, wanted, declared, locked)
        elif wanted.is_unlocked:
            resolution = self._resolve_by_date(source, wanted, declared)
        elif locked:
            resolution = self._resolve_locked(source, wanted, declared, locked)
        else:
            resolution = self._compile(source, wanted, declared)
        # pytest needs pluggy, for instance. The project itself stands in for its releases.
        own = canonicalize_name(metadata["Name"] if metadata else manifests.project.get("name", ""))
        packages = [pair for pair in resolution.packages if pair[0] != own]
        return resolution.model_copy(update={"packages": packages})

    def _asked_for(self) -> list[str]:
        repro = self.recipe.repro
        has_pytest = repro.pytest or re.search(
            r"(?<![\w-])py\.?test(?![\w.-])", " ".join(repro.command)
        )
        return [*self.recipe.environment.pip, *(["pytest"] if has_pytest else [])]

    def _locked(
        self, source: SourceTree, manifests: Manifests, declared: Requirements, wanted: Wanted
    ) -> list[str]:
        """Return the pins of a lock file that is complete. Poetry's are added as constraints."""
        has_lock = bool(source.read("uv.lock"))
        if not (has_lock or manifests.tools.get("uv", {}).get("sources")):
            manifests.add_poetry_lock(declared)
            return manifests.locked()
        options = ["--frozen"] if has_lock else [f"--exclude-newer={wanted.date.isoformat()}"]
        options += ["--no-hashes", "--no-annotate", "--no-header", "--no-emit-project"]
        options += [f"--extra={extra}" for extra in sorted(declared.extras)]
        groups = manifests.for_tests(declared.extras) & set(manifests.groups)
        options += [f"--group={group}" for group in sorted(groups)]
        options += [] if manifests.project else ["--all-packages"]
        for each in manifests.tools.get("uv", {}).get("index", ()):
            if each.get("explicit") and "url" in each:  # uv finds the others in pyproject.toml.
                declared.options.append(f"--extra-index-url {each['url']}")
        with source.writable():
            pins = source.folder / ".bisector-pins.txt"
            self._uv(["export", *options, f"--output-file={pins}"], wanted.runtime, source)
            return [line.removeprefix("-e ") for line in source.read(pins).splitlines() if line]

    def _resolve_locked(
        self, source: SourceTree, wanted: Wanted, declared: Requirements, locked: list[str]
    ) -> Resolution:
        lacking = [line for line in self._asked_for() if _name(line) not in map(_name, locked)]
        pins = Requirements([*locked, *lacking], options=declared.options)
        return self._compile(source, wanted, pins, [] if lacking else ["--no-deps"])

    def _resolve_by_date(
        self, source: SourceTree, wanted: Wanted, declared: Requirements
    ) -> Resolution:
        """Where the project asks for a version that was not out yet, take the newest that was."""
        try:
            return self._compile(source, wanted, declared)
        except NoSolution:
            capped = [_with_specifiers(line, _cap) for line in declared.requirements]
            return self._compile(source, wanted, Requirements(capped, options=declared.options))

    def _resolve_from_start(
        self, source: SourceTree, wanted: Wanted, declared: Requirements, locked: list[str]
    ) -> Resolution:
        assert wanted.start
        own = [line for line in locked if not _name(line) or " @ " in line]
        # A workspace's members are no packages of the index.
        members = {canonicalize_name(Path(line.split()[0]).name) for line in own if not _name(line)}
        roots = declared.requirements if declared.requirements != self._asked_for() else locked
        roots = [
            _with_specifiers(line, lambda _: "") for line in roots if _name(line) not in members
        ]
        moved = {move.name: _pin(move.name, move.after) for move in wanted.moves}
        kept = {name: _pin(name, version) for name, version in wanted.start.packages}
        named = filter(None, map(_name, self._asked_for()))
        asked = Requirements([*roots, *own, *named], options=declared.options)
        with suppress(NoSolution):
            return self._compile(
                source, wanted, replace(asked, constraints=[*(kept | moved).values()])
            )
        asked.constraints = list(moved.values())
        return self._compile(source, wanted, asked, preferred=list(kept.values()))

    def _compile(
        self,
        source: SourceTree,
        wanted: Wanted,
        declared: Requirements,
        options: Sequence[str] = (),
        preferred: Sequence[str] = (),
    ) -> Resolution:
        lines = [*declared.requirements, *declared.constraints]
        # A pin holds even if the commit's clock was behind.
        pinned = [] if wanted.is_unlocked else [_name(line) for line in lines if _is_pinned(line)]
        index_options = list(dict.fromkeys(declared.options))

        def attempt(dating: Sequence[str]) -> list[str]:
            with source.writable():
                # In the checkout, since paths in these files start at their folder.
                files = {
                    ".bisector-wanted.txt": [*index_options, *declared.requirements],
                    ".bisector-constraints.txt": declared.constraints,
                    ".bisector-pins.txt": preferred,
                }
                for name, content in files.items():
                    (source.folder / name).unlink(missing_ok=True)
                    (source.folder / name).write_text("\n".join(content))
                asked, constraints, pins = files
                arguments = [asked, "-c", constraints, "-o", pins, "--no-header", "--no-annotate"]
                self._uv(["pip", "compile", *arguments, *options, *dating], wanted.runtime, source)
                return source.read(pins).splitlines()

        try:
            pins, undated = pip.as_of(wanted.date, pinned, attempt)
        except NoSolution as error:
            if "build-system.requires" not in error.log and "setup.py" not in error.log:
                raise
            # A source distribution tells its needs only through tools that are newer than it.
            pins, undated = pip.as_of(wanted.date, [*pinned, *pip.BUILD_TOOLS], attempt)
        packages, local = _read_pins(pins, source.folder)
        files = {_LOCAL: "\n".join(local), _OPTIONS: "\n".join(index_options)}
        return Resolution(packages=packages, runtime=wanted.runtime, files=files, undated=undated)

    def install(
        self,
        resolution: Resolution,
        source: SourceTree,
        folder: Path,
        replacement: UpstreamBuild | None,
    ) -> None:
        packages = dict(resolution.packages)
        packages.pop(replacement.name if replacement else "", None)
        site, runtime = emptied(folder / "site"), resolution.runtime
        lines = [resolution.files[_OPTIONS], *(_pin(*pair) for pair in packages.items())]

        def install(options: Sequence[str]) -> None:
            with source.writable():
                (pins := source.folder / ".bisector-pins.txt").unlink(missing_ok=True)
                pins.write_text("\n".join(lines))
                self._install_into(site, ["-r", pins, *options], runtime, source)

        if packages:
            self._with_build_tools(install, source.date, list(packages))
        if replacement:
            lay_over(replacement.folder, site)
        if "setuptools" not in packages and pip.lacks_pkg_resources(site):
            with suppress(NoSolution):
                self._install_into(site, [pip.WITH_PKG_RESOURCES], runtime)

    def attach(
        self, resolution: Resolution, shared: Path, source: SourceTree, folder: Path, overlay: Path
    ) -> Attached:
        interpreter = self.interpreter(resolution.runtime)
        assert interpreter.python
        local = resolution.files[_LOCAL].splitlines()
        with self._project(source, resolution.runtime, local) as built:
            lay_over(built, own := emptied(folder / "site"))
        _add_generated_files(own, source.folder, overlay)
        venv, sites = folder / "venv", [own, shared / "site"]
        pip.make_venv(self.context.cache, interpreter.python, venv)
        lines = [f"import site; site.addsitedir({str(site)!a})\n" for site in sites]
        (next(venv.glob("lib/*/site-packages")) / "installed.pth").write_text("".join(lines))
        for site in sites:
            _add_scripts(site / "bin", interpreter.python, venv)
        path = (venv / "bin", *interpreter.path)
        environment = replace(interpreter, prefix=venv, python=venv / "bin/python", path=path)
        return Attached(environment, {"VIRTUAL_ENV": str(venv)})

    def _project(
        self, source: SourceTree, runtime: str, local: list[str]
    ) -> AbstractContextManager[Path]:
        """Hold a folder in which the project is installed, with its `local` packages."""
        manifests = Manifests(source)

        def make(site: Path) -> None:
            if local:
                self._build_into(site, local, runtime, source)
            try:
                if manifests.may_build:
                    self._build_into(site, ["."], runtime, source)
            except NoSolution as error:
                if manifests.must_build:
                    raise
                self.context.mirrors.warn_once(f"The project itself is not installed: {error}")

        interpreter = self.interpreter(runtime)
        key = digest(source.key, interpreter.key, interpreter.python, local)
        return self.context.cache.entry("artifacts", f"project-{key}", make)

    def build(self, name: str, source: SourceTree, wanted: Wanted, folder: Path) -> None:
        files = [
            file.relative_to(source.folder)
            for depth in range(4)
            for manifest in ("pyproject.toml", "setup.py", "setup.cfg")
            for file in sorted(source.folder.glob("*/" * depth + manifest))
        ]
        spelled = "[-_.]+".join(name.split("-"))
        naming = re.compile(rf"""(?im)(^|[(,])\s*name\s*=\s*["']?{spelled}["',\s)]""")
        root = next((file.parent for file in files if naming.search(source.read(file))), Path())
        self._build_into(folder, [f"./{root}"], wanted.runtime, source)
        if not (metadata := _metadata(folder)) or canonicalize_name(metadata["Name"]) != name:
            raise NoSolution(f"the repository builds another package than {name}")

    def _build_into(self, site: Path, paths: list[str], runtime: str, source: SourceTree) -> None:
        def install(options: Sequence[str]) -> None:
            with source.writable():
                # uv tells builds of one folder apart by the dates of a few files only.
                self._install_into(site, ["--reinstall", *options, *paths], runtime, source)

        self._with_build_tools(install, source.date, ())

    def _with_build_tools(
        self, install: Callable[[Sequence[str]], None], date: datetime, pinned: Sequence[str]
    ) -> None:
        """Build with today's tools, which are the same for all revisions, or else with old ones."""
        try:
            install([])
        except NoSolution as error:
            if "Failed to build" not in error.log:
                raise
            with suppress(NoSolution):
                pip.as_of(date, pinned, install)
                return
            raise

    def _install_into(
        self,
        site: Path,
        arguments: Sequence[str | Path],
        runtime: str,
        source: SourceTree | None = None,
    ) -> None:
        self._uv(
            ["pip", "install", "--no-deps", f"--target={site}", *arguments], runtime, source, site
        )

    def _uv(
        self,
        arguments: Sequence[str | Path],
        runtime: str,
        source: SourceTree | None,
        site: Path | None = None,
    ) -> None:
        from uv import find_uv_bin

        uv, tools = Path(find_uv_bin()), self.interpreter(runtime)
        variables = {**tools.variables, "UV_PYTHON_DOWNLOADS": "never"}
        cwd = source.folder if source else site
        assert cwd
        self.run(
            [uv, *arguments, f"--python={tools.python}"],
            cwd,
            replace(tools, variables=variables),
            readable=[uv, *(source.readable if source else ())],
            writable=[site] if site else [],
        )

    def explain(self, log: str) -> str:
        return pip.explain(log)

    def releases(self, name: str) -> list[Published]:
        return [
            Published(
                version,
                index.released_at(files),
                Version(version).is_prerelease,
                all(file.is_yanked for file in files),
            )
            for version, files in index.all_files(name).items()
        ]

    def repository(self, name: str, version: str, runtime: str) -> str:
        if version.startswith("git+https://"):
            return version.removeprefix("git+").rpartition("@")[0]
        with tempfile.TemporaryDirectory() as folder:
            self._install_into(Path(folder), [_pin(name, version)], runtime)
            metadata = _metadata(Path(folder))
        files = index.all_files(name).get(version, [])
        is_local = any(index.is_on_this_machine(file.url) for file in files)
        return index.find_repository(metadata, is_local) if metadata else ""

    def requirement_below(self, name: str, version: str) -> str:
        return f"{name}<" + re.sub(r"(\.0)+$", "", version)


def _name(line: str) -> str:
    return canonicalize_name(requirement.name) if (requirement := parse(line)) else ""


def _pin(name: str, version: str) -> str:
    return f"{name} @ {version}" if "://" in version else f"{name}=={version}"


def _is_pinned(line: str) -> bool:
    specifiers = requirement.specifier if (requirement := parse(line)) else ()
    return any(each.operator.startswith("==") and "*" not in each.version for each in specifiers)


def _with_specifiers(line: str, rewrite: Callable[[SpecifierSet], str]) -> str:
    if not (requirement := parse(line)):
        return line
    requirement.specifier = SpecifierSet(rewrite(requirement.specifier))
    return str(requirement)


def _cap(specifiers: SpecifierSet) -> str:
    """Keep only the upper bounds."""
    bounds = [str(each) for each in specifiers if each.operator in ("<", "<=", "!=")]
    pins = [
        each.version for each in specifiers if each.operator == "==" and "*" not in each.version
    ]
    return ",".join([*bounds, *(f"<={version.partition('+')[0]}" for version in pins)])


def _read_pins(lines: list[str], checkout: Path) -> tuple[list[tuple[str, str]], list[str]]:
    """Split what uv has resolved into packages, and paths in the checkout."""
    packages, local = [], []
    for line in (line.removeprefix("-e ").strip() for line in lines if line.strip()[:1] not in "#"):
        requirement = parse(line)
        place = requirement.url if requirement else line
        if requirement and not (place or "").startswith(("file:", ".")):
            version = place or next(iter(requirement.specifier)).version
            packages.append((str(canonicalize_name(requirement.name)), version))
        elif place:
            path = checkout / unquote(place.rpartition(" @ ")[2]).removeprefix("file://")
            local.append(f"./{os.path.relpath(path, checkout)}")
    return sorted(packages), sorted(set(local) - {"./."})


def _metadata(site: Path) -> Message | None:
    file = next(site.glob("*.dist-info/METADATA"), None)
    return BytesHeaderParser().parsebytes(file.read_bytes()) if file else None


def _add_generated_files(site: Path, checkout: Path, overlay: Path) -> None:
    """Give the checkout's packages what the build has added to them, as an editable install does.

    A repro imports from the checkout first, which would lack a _version.py or an extension module.
    """
    for file in filter(Path.is_file, site.rglob("*")):
        name = file.relative_to(site)
        for copy in (name, "src" / name):
            package = checkout / copy.parents[len(name.parts) - 2] if name.parts[1:] else None
            if package and (package / "__init__.py").exists() and not (checkout / copy).exists():
                copy_entry(file, overlay / copy)


def _add_scripts(folder: Path, interpreter: Path, venv: Path) -> None:
    """Add installed programs to a virtual environment, and have the scripts start its Python."""
    for program in filter(Path.is_file, folder.glob("*")):
        if os.path.lexists(copy := venv / "bin" / program.name) or program.resolve() != program:
            continue
        with program.open("rb") as file:
            is_script = file.read(2) == b"#!"
        if is_script:
            text = program.read_bytes().replace(bytes(interpreter), bytes(venv / "bin/python"), 1)
            copy.write_bytes(text)
            copy.chmod(0o755)
        else:
            copy.symlink_to(program)
