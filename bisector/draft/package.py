"""Find the package that a report is about on the user's index, and what its repro needs."""

import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.version import Version

from bisector.draft.code import PYTHON, SHELL
from bisector.draft.metadata import Metadata, read_metadata
from bisector.draft.programs import find_undefined
from bisector.draft.report import BugReport
from bisector.draft.subjects import find_commands, project_name, weigh
from bisector.draft.versions import own_versions, package_key
from bisector.environment.index import PACKAGE_NAME, PublishedFile, list_files, released_at
from bisector.environment.interpreters import choose_python, wheel_pythons
from bisector.errors import BisectorError
from bisector.text import one_line

_PACKAGE_OF = {
    "attr": "attrs",
    "box": "python-box",
    "bs4": "beautifulsoup4",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dns": "dnspython",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "git": "GitPython",
    "jose": "python-jose",
    "jwt": "PyJWT",
    "magic": "python-magic",
    "OpenSSL": "pyOpenSSL",
    "PIL": "pillow",
    "pkg_resources": "setuptools",
    "pptx": "python-pptx",
    "ruamel": "ruamel.yaml",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "slugify": "python-slugify",
    "yaml": "PyYAML",
    "zmq": "pyzmq",
}
"""Well-known packages by their import names, which on the index are often a stranger's."""

_MOST_USED = 100
_MOST_LOOKED_UP = 8
_MOST_NAMED = 4
# The last that runs most old releases, and the first that runs most of today's code.
_MIDDLE_PYTHON = 9
_OLDEST_PYTHON = 7


@dataclass(frozen=True)
class Package:
    """A project on the index, and the settings that its repro needs."""

    name: str
    metadata: Metadata = field(default_factory=Metadata)
    good: list[str] = field(default_factory=list)
    """The releases that the report names and that seem to work; `bad` has the others."""
    bad: list[str] = field(default_factory=list)
    latest: str = ""
    """The newest release on the report's day, if it names no bad one."""
    absent: str = ""
    """The report's newest version, if the index does not offer it."""
    python: str = ""
    """Such as "3.8", when the running Python does not suit those releases."""
    requirements: list[str] = field(default_factory=list)
    """Its own, and the other packages that the repro uses."""
    provided: frozenset[str] = frozenset()
    """The repro's imports that these account for."""
    problem: str = ""
    """Why the index could not be asked. The name is then only the report's word."""


@dataclass(frozen=True)
class _Candidate:
    name: str
    releases: dict[str, list[PublishedFile]]
    metadata: Metadata
    provides: frozenset[str]
    """Of what the repro imports or starts."""


def find_package(report: BugReport) -> Package | None:
    """Look up the names that the report gives. None when it is about none of the index's."""
    code = report.repro
    if not code or code.language not in (PYTHON, SHELL):
        return None
    commands = [name for each in report.programs for name in find_commands(each)]
    # What a tool's input imports is never run, so it is never looked up.
    is_tool = code.files and code.starts_a_tool and commands
    used = list(dict.fromkeys(commands if is_tool else [*commands, *report.imports]))[:_MOST_USED]
    # A module that the repro forgot to import looks like a variable, so the package must prove it.
    is_unsure = not used and code.language is PYTHON
    if is_unsure:
        used = find_undefined(code.text)[:3]
    if not (used or report.project):
        return None
    names = _list_names(report, used)
    candidates: list[_Candidate] = []
    try:
        for name in names[:_MOST_LOOKED_UP]:
            wanted = set(used).difference(*(each.provides for each in candidates))
            candidate = _look_up(name, wanted, report) if wanted or name == report.project else None
            if not candidate and name == report.project:
                candidate = _look_up_by_repo(wanted, report)
            candidates += [candidate] if candidate else []
    except (BisectorError, OSError) as error:
        problem = one_line(error.cause if isinstance(error, BisectorError) else str(error), 300)
        if not candidates:
            return _guess(report, used, problem)
    subject = max(candidates, key=lambda each: _weigh(each, report), default=None)
    if not subject or not _is_subject(subject, report, [] if is_unsure else used, candidates):
        return None
    others = [each for each in candidates if each is not subject and not is_unsure]
    package = _describe(subject, others, report)
    called = (
        set(re.findall(r"\w+(?=\()|\b[A-Z]\w+", code.text)) & subject.metadata.definitions.keys()
    )
    is_borne_out = called or package.good or package.bad or _is_tracked(subject.metadata, report)
    return None if is_unsure and not is_borne_out else package


def find_tool(report: BugReport) -> str:
    """Return the command that a report is about, if it shows only that command's input."""
    code = report.repro
    if not report.has_blocks or (code and code.language is not PYTHON):
        return ""
    named = {each.name.lower() for each in report.mentions if each.sign in ("tracker", "version")}
    signs = [each for each in report.mentions if each.sign != "code"]
    name = max(sorted({*named, *report.imports}), key=lambda e: weigh(signs, [e]), default="")
    if name in named and not (code and name in code.text.lower()) and PACKAGE_NAME.fullmatch(name):
        with suppress(BisectorError, OSError):
            if found := _look_up(name, {name, *report.imports}, report):
                return _find_command(found, code.text if code else "")
    return ""


def _find_command(package: _Candidate, code: str) -> str:
    """Return the command that runs a package on this code, unless the code uses the package."""
    name, metadata = package.name, package.metadata
    if any(each[0].isupper() and each in metadata.definitions for each in find_undefined(code)):
        return ""  # It has only left out the import of a class.
    # A plug-in registers with a tool that it requires, or is named after it.
    required = [each.name for each in metadata.requirements if not each.marker]
    hosts = [each for each in required if each in (*metadata.groups, name.partition("-")[0])]
    hosts += metadata.groups & {name.partition("-")[0]} - {name}
    if hosts and not package.provides:
        host = hosts[0]
        return "" if host == "pytest" else f"python3 -m {host}"
    is_command = any(name == each[0] for each in metadata.scripts)
    return name if is_command and package.provides == {name} else ""


def _list_names(report: BugReport, used: list[str]) -> list[str]:
    """List the names to look up, the likeliest first. None is made up from another's spelling."""
    installed = packages_distributions()
    known = {name: installed.get(name, [name])[0] for name in used}
    known |= {module.lower(): name for module, name in _PACKAGE_OF.items()}
    usual = {name: known.get(name.lower(), known.get(name, name)) for name in used}
    named = [m.name for m in report.mentions if m.sign not in ("title", "log", "code", "helper")]
    # The report's own word for a package, such as `python-app` for `app`, beats the import's name.
    akin = [n for n in named if any(package_key(each) in package_key(n) for each in used)]
    akin = [name for name in akin if name not in usual]
    own = [report.project] if report.project and report.project not in usual else []
    logged = [m.name for m in report.mentions if m.sign == "log" and not report.imports]
    by_weight = sorted(used, key=lambda name: -weigh(report.mentions, [name, usual[name]]))
    names = [*akin, *own, *(usual[name] for name in by_weight), *named, *logged]
    names = [_PACKAGE_OF.get(name, name) for name in names if PACKAGE_NAME.fullmatch(name)]
    return list({package_key(name): name for name in names if len(name) < 100}.values())


def _look_up(name: str, wanted: set[str], report: BugReport) -> _Candidate | None:
    """Return the package of that name, if it has any of the wanted modules and commands."""
    named = [version.number for version in report.versions]
    if not (releases := list_files(name, named=named, is_optional=True)):
        return None
    metadata = read_metadata(list(releases.values())[-1])
    offered = {*metadata.modules, *(script for script, _, _ in metadata.scripts)}
    defined = {each.removesuffix(".") for each in metadata.definitions}
    provides = wanted & (offered if report.imports else offered | defined)
    if not metadata.modules:  # A source distribution or a program need not say.
        names = {package_key(name)}
        provides |= {each for each in wanted if package_key(_PACKAGE_OF.get(each, each)) in names}
    if not (provides or _is_tracked(metadata, report)) or not _has_a_named_version(
        name, releases, report
    ):
        return None
    return _Candidate(name, releases, metadata, frozenset(provides))


def _look_up_by_repo(wanted: set[str], report: BugReport) -> _Candidate | None:
    """A repository's name often adds the language. The package must then name that repository."""
    name = _without_language(report.project)
    found = _look_up(name, wanted, report) if name != report.project else None
    return found if found and _is_tracked(found.metadata, report) else None


def _without_language(project: str) -> str:
    return re.sub(r"^py(?:thon)?[-_.]|[-_.]py(?:thon)?$", "", project)


def _is_tracked(metadata: Metadata, report: BugReport) -> bool:
    """Whether the report is in the tracker of the repository that a package names as its own."""
    return bool(report.repo) and metadata.repo.lower() == report.repo.lower()


def _has_a_named_version(
    name: str, releases: dict[str, list[PublishedFile]], report: BugReport
) -> bool:
    """Whether the versions fit. A namesake of the report's project has other major versions."""
    named = [v.number for v in report.versions if package_key(v.name) == package_key(name)]
    majors = {_major(version) for version in releases}
    # The report may be about a release that is yet to come.
    return not named or any({_major(each), _major(each) - 1} & majors for each in named)


def _major(version: str) -> int:
    return int(re.split(r"\D", version)[0])


def _names_of(candidate: _Candidate) -> set[str]:
    return {candidate.name, project_name(candidate.metadata.repo), *candidate.provides} - {""}


def _weigh(candidate: _Candidate, report: BugReport) -> tuple[int, int]:
    """Rank by the report's signs, and then by how much the repro uses of the package."""
    text = report.repro.text if report.repro else ""
    uses = sum(text.count(name) for name in candidate.provides)
    return weigh(report.mentions, _names_of(candidate)), uses


def _is_subject(
    subject: _Candidate, report: BugReport, used: list[str], candidates: list[_Candidate]
) -> bool:
    """Whether it is more than a helper of a project that is not on the index."""
    if _without_language(report.project) in subject.provides:
        return True
    absent = {report.project, *used}.difference({""}, *map(_names_of, candidates))
    own = weigh(report.mentions, _names_of(subject))
    return all(weigh(report.mentions, [name]) <= own for name in absent)


def _guess(report: BugReport, used: list[str], problem: str) -> Package | None:
    """Take the likeliest import for the package. A command alone may be anything's."""
    likeliest = max(used, key=lambda name: weigh(report.mentions, [name]), default="")
    name = _PACKAGE_OF.get(likeliest, likeliest)
    is_elsewhere = report.project and package_key(likeliest) not in package_key(report.project)
    if likeliest not in report.imports or is_elsewhere or not PACKAGE_NAME.fullmatch(name):
        return None
    return Package(name, provided=frozenset([likeliest]), problem=problem)


def _describe(subject: _Candidate, others: list[_Candidate], report: BugReport) -> Package:
    published = list(subject.releases)
    strangers = [name for other in others for name in _names_of(other)]
    named = own_versions(report.versions, _names_of(subject), strangers)
    (good, _), (bad, absent) = (_find_published(each, published) for each in named)
    bad = [version for version in bad if version not in good]
    # The commits to search are of the bad release's time. The newest knows where they are now.
    latest = "" if bad else _find_latest(subject.releases, report.opened)
    own = bad[-1] if bad else latest
    then = _read_or(subject.releases[own], subject.metadata) if own else subject.metadata
    typical = own or [published[len(published) // 2], *good][-1]
    minor = _choose_python(subject.releases[typical], then if own else None, report)
    if not own and (suited := _find_suited(subject.releases, minor)) != published[-1]:
        then = _read_or(subject.releases[suited], then)
    extras = _find_extras(subject.name, report.text)
    # An extra may ask for another extra of the package itself.
    required = [e for e in then.requirements if package_key(e.name) != package_key(subject.name)]
    needed = [text for each in required if (text := _if_needed(each, minor, extras))]
    listed = {package_key(Requirement(text).name) for text in needed}
    newest = subject.metadata
    repo = newest.repo or then.repo
    return Package(
        name=subject.name,
        # An old source distribution may not say what it holds.
        metadata=replace(then, repo=repo, definitions=then.definitions or newest.definitions),
        good=good,
        bad=bad,
        latest=latest,
        python="" if minor == sys.version_info.minor else f"3.{minor}",
        absent=absent,
        requirements=[
            *dict.fromkeys(needed),
            *(o.name for o in others if package_key(o.name) not in listed),
        ],
        provided=subject.provides.union(*(other.provides for other in others)),
    )


def _find_latest(releases: dict[str, list[PublishedFile]], day: date | None) -> str:
    """A release of that very day may be the fix already."""
    times = {version: released_at(files) for version, files in releases.items()}
    earlier = [version for version, time in times.items() if day and time and time.date() < day]
    return earlier[-1] if earlier else ""


def _find_suited(releases: dict[str, list[PublishedFile]], minor: int) -> str:
    """Return the newest release that allows a Python, since its requirements then do too."""
    now, versions = datetime.now(UTC), list(releases)
    pythons = {v: choose_python(now, releases[v][0].requires_python, (), minor) for v in versions}
    return next(
        (each for each in reversed(versions) if pythons[each] == f"3.{minor}"), versions[-1]
    )


def _find_published(numbers: list[str], published: list[str]) -> tuple[list[str], str]:
    """Return the newest releases among these versions, and a newer one that the index lacks."""
    named = sorted(map(Version, numbers))
    found = [version for version in published if Version(version) in named][-_MOST_NAMED:]
    majors = set(map(_major, published))
    later = [each for each in named if not found or each > Version(found[-1])]
    return found, next((str(each) for each in later if each.major in majors), "")


def _read_or(files: list[PublishedFile], otherwise: Metadata) -> Metadata:
    try:
        return read_metadata(files)
    except (BisectorError, OSError):
        return otherwise


def _find_extras(package: str, text: str) -> list[str]:
    found = re.search(rf"(?i)install .{{0,40}}\b{re.escape(package)}\[([\w, -]+)\]", text)
    # An extra is often named after the inner module that needs it.
    inner = re.findall(rf"(?m)(?:from|import) {re.escape(package)}\.([\w.]+)", text)
    return re.findall(r"[\w-]+", " ".join([found[1] if found else "", *inner]))


def _if_needed(requirement: Requirement, minor: int, extras: list[str]) -> str:
    """Return a requirement without its marker if that holds on this Python, and else nothing."""
    python = {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0"}
    marker = requirement.marker
    try:
        if marker and not any(marker.evaluate({**python, "extra": e}) for e in ("", *extras)):
            return ""
    except (ValueError, KeyError):
        return ""
    # The newest is taken anyway, and any bound keeps an old release from the version of its day.
    bounds = [str(each) for each in requirement.specifier if each.operator[0] not in ">!"]
    own_extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    text = requirement.name + own_extras + ",".join(sorted(bounds))
    return text if text.isprintable() else ""


def _choose_python(files: list[PublishedFile], then: Metadata | None, report: BugReport) -> int:
    """Return the minor version of the report's Python, or else of one that suits a release."""
    named = [re.match(r"3\.(\d+)", v.number) for v in report.versions if v.name == "python"]
    # Without a named release the requirements are the newest one's, which an old Python lacks.
    oldest = _OLDEST_PYTHON if then else _MIDDLE_PYTHON
    reported = [int(each[1]) for each in named if each and int(each[1]) >= oldest]
    requires = then.requires_python if then else ""
    day = released_at(files) or datetime.now(UTC)
    usual = max(oldest, int(choose_python(day, "")[2:]))
    wanted = [*reported, usual][0]
    return int(choose_python(day, requires, wheel_pythons(files), wanted)[2:])
