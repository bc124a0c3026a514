"""Reads what a Python project needs to run its tests, from any of the usual files."""

import configparser
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from bisector.dependencies.ecosystem import SourceTree
from bisector.environment.installer import NoSolution

REQUIREMENTS_FILE = r"(?:[\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.txt"
_FOR_RUNNING = re.compile(r"(base|common|main|default|prod|production|runtime)?")
_FOR_TESTS = re.compile(r"(unit-?)?test(s|ing)?")
_FOR_DEVELOPERS = re.compile(r"dev(el(op(ment)?)?)?")
_INDEX_OPTION = re.compile(r"(-i|-f|--(extra-)?index-url|--find-links|--no-index|--no-binary)\b")


@dataclass
class Requirements:
    """Lines of a requirements file."""

    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    """Those that name further indexes."""
    extras: set[str] = field(default_factory=set)
    """The project's own extras that its files ask for."""


class Manifests:
    def __init__(self, source: SourceTree) -> None:
        self._source = source
        self._pyproject = self.toml("pyproject.toml")
        self.project: dict[str, Any] = self._pyproject.get("project", {})
        self.tools: dict[str, Any] = self._pyproject.get("tool", {})
        self._poetry: dict[str, Any] = self.tools.get("poetry", {})

    def toml(self, name: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self._source.read(name))
        except tomllib.TOMLDecodeError as error:
            raise NoSolution(f"{name} cannot be read: {error}") from None

    @property
    def must_build(self) -> bool:
        """Whether the project says how it is built. Any other may be a mere application."""
        has_backend = "build-system" in self._pyproject and bool(self.project or self._poetry)
        return self.may_build and (has_backend or self._has_setup)

    @property
    def may_build(self) -> bool:
        switches = (self.tools.get("uv", {}).get("package"), self._poetry.get("package-mode"))
        return False not in switches and bool(self.project or self._poetry or self._has_setup)

    @cached_property
    def _has_setup(self) -> bool:
        return "setup(" in self._source.read("setup.py") or self._ini("setup.cfg").has_section(
            "options"
        )

    @property
    def is_static(self) -> bool:
        """Whether pyproject.toml tells the dependencies without a build."""
        dynamic = set(self.project.get("dynamic", ()))
        return bool(self.project) and not dynamic & {"dependencies", "optional-dependencies"}

    @property
    def requires_python(self) -> str:
        """Return the specifier for Python, as far as it can be read without running anything."""
        text = self._source.read("setup.cfg") + self._source.read("setup.py")
        found = re.search(r"""python_requires\s*=\s*["']?([<>=!~][^"'\n]*)""", text)
        poetry = str(self._poetry.get("dependencies", {}).get("python", "")).split("||")[-1]
        poetry = re.sub(r"~(\d+\.\d+)\S*", r"==\1.*", poetry).replace("^", ">=")
        return str(self.project.get("requires-python") or (found[1] if found else poetry))

    @property
    def python_version(self) -> str:
        found = re.search(r"(?m)^(?:python-)?(3\.\d+)", self._source.read(".python-version"))
        return found[1] if found else ""

    def for_tests(self, extras: Iterable[str]) -> set[str]:
        """Name the extras, groups and files for tests. Those for developers serve if none is."""
        names = {*extras, *self.groups, *self._files}
        return set(filter(_FOR_TESTS.fullmatch, names)) or set(
            filter(_FOR_DEVELOPERS.fullmatch, names)
        )

    @property
    def groups(self) -> list[str]:
        legacy = ["dev"] if self._legacy_group else []
        return [
            *self._pyproject.get("dependency-groups", ()),
            *self._poetry.get("group", ()),
            *legacy,
        ]

    @property
    def _legacy_group(self) -> list[str]:
        poetry = _poetry_names(self._poetry.get("dev-dependencies", {}))
        return [*self.tools.get("uv", {}).get("dev-dependencies", ()), *poetry]

    def declared(self, metadata: Message | None) -> Requirements:
        """Gather the requirements. `metadata` is the built project's, if it is not static."""
        if metadata:
            name, lines = str(metadata["Name"]), metadata.get_all("Requires-Dist", [])
            extras = metadata.get_all("Provides-Extra", [])
        else:
            name = self.project.get("name", "")
            optional = self.project.get("optional-dependencies", {})
            lines = [*self.project.get("dependencies", ())]
            lines += _poetry_names(self._poetry.get("dependencies", {})) if not lines else []
            lines += [_for_extra(line, extra) for extra in optional for line in optional[extra]]
            extras = list(optional)
        chosen = self.for_tests(extras)
        declared = Requirements(extras=chosen & set(extras))
        for group in sorted(chosen):
            declared.requirements += self._group(group, set())
        for purpose, files in self._files.items():
            if purpose in chosen or _FOR_RUNNING.fullmatch(purpose):
                for file in files:
                    self._read_file(file, declared, declared.requirements, set())
        if not any(map(_FOR_TESTS.fullmatch, chosen)):
            tox = self._ini("tox.ini").get("testenv", "deps", fallback="").splitlines()
            # The others are for some of tox's environments only.
            plain = [line for line in tox if not re.search(r"[{}]|^[\w,!.-]+ *: ", line)]
            self._read_lines(plain, Path(), declared, declared.requirements, set())
        declared.requirements = _with_extras(
            name, [*lines, *declared.requirements], declared.extras
        )
        return declared

    def locked(self) -> list[str]:
        """Return the pins of pylock.toml, which are all that is needed."""
        packages = self.toml("pylock.toml").get("packages", ())
        return [
            _locked_pin(package) + (f" ; {marker}" if (marker := _plain_marker(package)) else "")
            for package in packages
            if package.get("directory", {}).get("path") != "."
        ]

    def add_poetry_lock(self, declared: Requirements) -> None:
        """Add its versions as constraints: older files do not say which platforms need each."""
        packages = self.toml("poetry.lock").get("package", ())
        names = [package["name"] for package in packages]
        for package in packages:
            name, source = package["name"], package.get("source", {})
            markers = package.get("markers", "")
            if isinstance(markers, dict):
                markers = " or ".join(f"({each})" for each in markers.values())
            if source.get("type") == "git":
                pin = f"{name} @ git+{source['url']}@{source['resolved_reference']}"
            elif source.get("type") in ("directory", "file"):
                declared.requirements.append(f"./{source['url']}")
                continue
            else:
                pin = f"{name}=={package['version']}"
            if source.get("type") == "legacy":
                declared.options.append(f"--extra-index-url {source['url']}")
            if names.count(name) == 1 or markers:
                declared.constraints.append(pin if names.count(name) == 1 else f"{pin} ; {markers}")

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        """The requirements files, by what their names say that they are for."""
        folder, files = self._source.folder, dict[str, list[Path]]()
        for path in sorted([*folder.glob("*.txt"), *folder.glob("requirements/*.txt")]):
            if re.fullmatch(REQUIREMENTS_FILE, str(name := path.relative_to(folder))):
                purpose = re.sub(r"[-_.]?requirements[-_.]?", "", path.stem.lower())
                files.setdefault(purpose, []).append(name)
        for name in map(Path, ("tests/requirements.txt", "test/requirements.txt")):
            if (folder / name).is_file():
                files.setdefault("tests", []).append(name)
        return files

    def _group(self, name: str, seen: set[str]) -> Iterator[str]:
        seen.add(name)
        yield from self._legacy_group if name == "dev" else ()
        yield from _poetry_names(
            self._poetry.get("group", {}).get(name, {}).get("dependencies", {})
        )
        for entry in self._pyproject.get("dependency-groups", {}).get(name, ()):
            if isinstance(entry, str):
                yield entry
            elif (included := entry.get("include-group")) not in seen:
                yield from self._group(included, seen)

    def _read_file(
        self, file: Path, declared: Requirements, into: list[str], seen: set[Path]
    ) -> None:
        if (real := (self._source.folder / file).resolve()) not in seen:
            lines = self._source.read(file).replace("\\\n", " ").splitlines()
            self._read_lines(lines, file.parent, declared, into, seen | {real})

    def _read_lines(
        self,
        lines: list[str],
        folder: Path,
        declared: Requirements,
        into: list[str],
        seen: set[Path],
    ) -> None:
        for written in lines:
            line = re.sub(
                r"(^|\s)#.*|\s--hash[= ]\S+|^\s*(-e|--editable)[= ]*", "", written
            ).strip()
            if included := re.fullmatch(
                r"(?:-(r|c)|--(r|c)(?:equirement|onstraint)s?=?)\s*(\S.*)", line
            ):
                is_constraint = "c" in included.group(1, 2)
                target = declared.constraints if is_constraint else into
                self._read_file(folder / included[3], declared, target, seen)
            elif itself := re.fullmatch(r"(?:file:)?\./?(?:\[(.*)\])?", line):
                declared.extras |= set(re.findall(r"[\w.-]+", itself[1] or ""))
            elif _INDEX_OPTION.match(line):
                declared.options.append(line)
            elif line and line[0] != "-":
                into.append(line)

    def _ini(self, name: str) -> configparser.RawConfigParser:
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(self._source.read(name))
        except configparser.Error:
            return configparser.RawConfigParser()
        return parser


def parse(line: str) -> Requirement | None:
    """Parse a requirement that has a name. A bare path or URL has none."""
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def _for_extra(line: str, extra: str) -> str:
    requirement, _, marker = line.partition(";")
    return f"{requirement} ; {f'({marker}) and ' if marker else ''}extra == '{extra}'"


def _with_extras(project: str, lines: list[str], extras: set[str]) -> list[str]:
    """Keep the lines for these extras and for none. An extra may ask for others of the project."""
    kept, wanted = [], set(map(canonicalize_name, extras))

    def decide(found: re.Match[str]) -> str:
        # The rest of the marker is for the installer, which knows the interpreter.
        return f"python_version {'>' if canonicalize_name(found[1]) in wanted else '<'} '0'"

    for line in lines:
        named = re.findall(r"""extra\s*==\s*["']([^"']+)""", line)
        if named and wanted.isdisjoint(map(canonicalize_name, named)):
            continue
        requirement = parse(line)
        if not (requirement and canonicalize_name(requirement.name) == canonicalize_name(project)):
            kept.append(re.sub(r"""extra\s*==\s*["']([^"']+)["']""", decide, line))
        elif not wanted.issuperset(map(canonicalize_name, requirement.extras)):
            return _with_extras(project, lines, extras | requirement.extras)
    return kept


def _poetry_names(table: dict[str, Any]) -> list[str]:
    """List a table's unconditional packages. Their versions are left to the lock or the date."""
    lines = []
    for name, value in table.items():
        fields = value if isinstance(value, dict) else {}
        if name != "python" and not fields.keys() & {"optional", "python", "platform", "path"}:
            marker = f" ; {fields['markers']}" if "markers" in fields else ""
            lines.append(f"{name}[{','.join(fields.get('extras', ()))}]{marker}")
    return lines


def _locked_pin(package: dict[str, Any]) -> str:
    if vcs := package.get("vcs"):
        return f"{package['name']} @ {vcs['type']}+{vcs.get('url')}@{vcs['commit-id']}"
    if place := package.get("directory") or package.get("archive"):
        return f"./{place['path']}" if "path" in place else f"{package['name']} @ {place['url']}"
    return f"{package['name']}=={package['version']}"


def _plain_marker(package: dict[str, Any]) -> str:
    """Return a package's marker, as if all of the lock file's extras and groups were wanted."""
    chosen = r"""["'][^"']+["'] in (extras|dependency_groups)"""
    return re.sub(chosen, "python_version > '0'", package.get("marker", ""))
