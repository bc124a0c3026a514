"""Read each test's verdict from JUnit XML, in the dialects that test runners write."""
# mypy: disable-error-code="no-untyped-call"

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from xml.etree import ElementTree

from junitparser import Attr, JUnitXmlError, xunit2
from junitparser.junitparser import Result

from bisector.diagnosis.frames import is_frame, log_lines
from bisector.diagnosis.symptoms import telling_message
from bisector.model import TestResult, Verdict
from bisector.text import one_line, printable

MOST_BYTES = 64 << 20
MOST_ELEMENTS = 1_000_000
_LONGEST_NAME = 2000

# When a report has one name twice, the verdict that comes first here stands.
_PRECEDENCE = [
    *(Verdict.UNLOADABLE, Verdict.FAILED, Verdict.ERROR, Verdict.FLAKY),
    *(Verdict.PASSED, Verdict.UNTESTABLE),
]
_SAYS_NOTHING = ("", "Failed", "collection failure")
_NOT_THE_MESSAGE = re.compile(r"=== [A-Z]+ |--- [A-Z]+: |at \S")


class ReportError(Exception):
    """A report cannot be read. The text says why, as the end of a sentence about the report."""


class _Case(xunit2.TestCase):
    status = Attr()


class _Suite(xunit2.TestSuite):
    testcase = _Case


class _GuardedBuilder(ElementTree.TreeBuilder):
    """The tested code writes the report, so it may be made to fill the memory."""

    elements = 0

    def doctype(self, name: str, public: str | None, system: str | None) -> None:
        raise ReportError("has a DOCTYPE, which JUnit XML has not")

    def start(self, tag: str, attrs: dict[str, str], /) -> ElementTree.Element:
        self.elements += 1
        if self.elements > MOST_ELEMENTS:
            raise ReportError(f"has more than {MOST_ELEMENTS:,} elements")
        return super().start(tag, attrs)


def read_report(data: bytes) -> list[TestResult]:
    """Return one result for each name, in the report's order."""
    try:
        report = xunit2.JUnitXml.fromroot(_parse(data))  # type: ignore[arg-type]
        return merged(_results(_Suite.fromelem(report), ()))
    except (ElementTree.ParseError, JUnitXmlError, RecursionError) as error:
        raise ReportError(f"is not JUnit XML: {one_line(str(error), 100)}") from None


def merged(results: Iterable[TestResult]) -> list[TestResult]:
    """Keep one result for each name. A pass hides no failure, as either may be a namesake's."""
    by_name: dict[str, TestResult] = {}
    for result in results:
        pair = (by_name.get(result.name, result), result)
        by_name[result.name] = min(pair, key=lambda each: _PRECEDENCE.index(each.verdict))
    return list(by_name.values())


def pytest_name(classname: str, name: str) -> str:
    """Turn the dotted name in pytest's report back into a node ID, as well as can be."""
    if not classname:
        return name.replace(".", "/") + ".py"
    parts, inner = classname.split("."), [name]
    while len(parts) > 1 and parts[-1][:1].isupper():
        inner.insert(0, parts.pop())
    return "::".join(["/".join(parts) + ".py", *inner])


def _parse(data: bytes) -> ElementTree.Element:
    with suppress(ElementTree.ParseError, LookupError, ValueError):
        return ElementTree.fromstring(data, ElementTree.XMLParser(target=_GuardedBuilder()))
    # Some runners copy a test's colours and stray bytes into the report, which XML forbids.
    text = printable(data.decode(errors="replace")).lstrip()
    return ElementTree.fromstring(text, ElementTree.XMLParser(target=_GuardedBuilder()))


def _results(suite: _Suite, path: tuple[str, ...]) -> Iterator[TestResult]:
    is_pytest = suite.name == "pytest"
    results = [_result(case, path, is_pytest) for case in suite.iterchildren(_Case)]
    if any(each.name == "go.version" for each in suite.properties()):
        # gotestsum lists each try, and Go has no two tests of one name.
        passed = {each.name for each in results if each.verdict is Verdict.PASSED}
        results = [
            each._replace(verdict=Verdict.FLAKY)
            if each.has_failed and each.name in passed
            else each
            for each in results
        ]
    yield from (each for each in results if each.name)
    for inner in suite.iterchildren(_Suite):
        yield from _results(inner, (*path, inner.name or ""))


def _result(case: _Case, path: tuple[str, ...], is_pytest: bool) -> TestResult:
    classname, name = (case.classname or "").strip(), (case.name or "").strip()
    full_name = pytest_name(classname, name) if is_pytest else _name(classname, name, path)
    # Names are written one to a line, for the command to read.
    full_name = printable(full_name[:_LONGEST_NAME]).replace("\n", " ") if name else ""
    skips = [each for each in case.result if each._tag == "skipped"]
    failures = [each for each in case.result if each._tag != "skipped"]
    # Node reports the failure of a test that is marked "todo", which fails no run.
    is_todo = any(each.type == "todo" for each in skips)
    if failures and not is_todo:
        first = min(failures, key=lambda each: each._tag != "failure")
        verdict = Verdict.FAILED if first._tag == "failure" or not is_pytest else Verdict.ERROR
        if _stands_for_a_file(classname, name, first.message, is_pytest):
            verdict = Verdict.UNLOADABLE
        return TestResult(full_name, verdict, _message(first, case, is_pytest))
    if skips or case.status in ("notrun", "disabled", "skipped"):
        reason = one_line(skips[0].message or "") if skips else ""
        return TestResult(full_name, Verdict.UNTESTABLE, f"skipped: {reason}".rstrip(": "))
    if tries := case.interim_result:
        return TestResult(full_name, Verdict.FLAKY, _message(tries[0], case, is_pytest))
    return TestResult(full_name, Verdict.PASSED)


def _name(classname: str, name: str, path: tuple[str, ...]) -> str:
    if classname in ("", "test"):  # Node's runner calls every class "test", and nests its suites.
        return " > ".join(filter(None, [*path, name]))
    if classname in (name, "Test suite failed to run"):
        return name
    return f"{classname}.{name}"


def _stands_for_a_file(classname: str, name: str, message: str | None, is_pytest: bool) -> bool:
    """Whether this case is how pytest, Jest, Node or gotestsum says that tests did not load."""
    if is_pytest:
        return message == "collection failure"
    is_node_file = classname == "test" and bool(re.fullmatch(r"\S+\.[cm]?[jt]s", name))
    return is_node_file or classname == "Test suite failed to run" or name == "TestMain"


def _message(result: Result, case: _Case, is_pytest: bool) -> str:
    message, text = result.message or "", (result.text or "")[:100_000]
    if message not in _SAYS_NOTHING:
        return one_line(message[:2000].partition("\n")[0] if is_pytest else message[:2000], 300)
    if is_pytest or not text.strip():
        return one_line(telling_message(text.strip() or (case.system_out or "")[-100_000:])[0], 300)
    lines = log_lines(text.partition("\ngoroutine ")[0])
    kept = [line for line in lines if line and not (_NOT_THE_MESSAGE.match(line) or is_frame(line))]
    return one_line(" ".join(kept[:3]), 300)
