"""All that can be read out of a bug report."""

import re
from dataclasses import dataclass

from bisector.diagnosis.frames import is_frame, log_lines, stack_frames
from bisector.diagnosis.hints import crash_hints
from bisector.draft.code import Code, separated
from bisector.draft.envelope import opened
from bisector.draft.languages import PYTHON, SHELL
from bisector.draft.outputs import Output, find_output
from bisector.draft.programs import complete
from bisector.draft.signatures import signatures
from bisector.draft.subjects import Mention, find_imports, find_mentions, weigh
from bisector.draft.versions import Version, choose_ends, select_own, versions
from bisector.recipe.schema import Hints

_TEST = re.compile(
    r"(?<![\w./-])(?P<file>(?:[\w.-]+/){0,12}(?:test_\w{1,80}|\w{1,80}_test))(?:\.py::?|[.:])"
    r"(?P<test>(?:Test\w+(?:::|\.))?test\w*(?:\[[\w.-]+\])?)"
)
_VARIABLE = re.compile(r"(?:^|(?<=[ `]))([A-Z][A-Z0-9]*_[A-Z0-9_]+)=([\w./:,+-]*[\w/])")
_FLAKY = re.compile(
    r"(?i)\b(?:flaky|intermittent|non.?deterministic|sporadic|occasionally|sometimes|randomly"
    r"|random (?:crash|fail|seg))"
)
_MOST_MENTIONS = 300
_FORGE = re.compile(r"(https?://[^/]+/.+?/[^/]+?)(?:/-)?/(?:issues|work_items|pull)/\d+")


@dataclass(frozen=True)
class BugReport:
    text: str
    """Without its envelope."""
    title: str
    heading: str
    """The title with its tags."""
    url: str
    repo: str
    project: str
    """In lower case. Like all of these, empty when the report does not say."""
    codes: list[Code]
    """The likeliest repro first."""
    test: str
    """The node ID of a test that it names."""
    signatures: list[str]
    output: Output | None
    """What tells the bug, when no error does."""
    frames: int
    hints: Hints
    versions: list[Version]
    ends: tuple[str, str]
    """A good and a bad version of the project."""
    imports: list[str]
    """Without those of the standard library."""
    mentions: list[Mention]
    variables: dict[str, str]
    is_flaky: bool

    @property
    def repro(self) -> Code | None:
        """None when there is no code, or only commands that lead up to a test."""
        code = self.codes[0] if self.codes else None
        return None if code and code.language is SHELL and self.test else code


def parse_report(text: str, url: str = "") -> BugReport:
    """`url` is where it was fetched from."""
    letter = opened(text)
    parts = separated(letter.body)
    rest = "\n".join(parts.rest)
    lines = [line for line in log_lines(rest) if not is_frame(line)]
    prose = "\n".join(lines)
    url = url or letter.url
    forge = _FORGE.match(url)
    repo = forge[1] if forge else ""
    key = re.search(r"/browse/([A-Z][A-Z0-9_]*)-\d", url)
    project = key[1].lower() if key else project_name(repo)
    # The last line of a JIRA mail gives JIRA's own version.
    lines = [line for line in lines if not re.match(r"\(v\S+#", line)]
    imported = find_imports(parts.codes[0]) if parts.codes else []
    named = versions(lines, {project, *imported})
    codes = list(parts.codes)
    if codes:
        modules = {project, *(v.name for v in named), *re.findall(r"\w+", letter.heading.lower())}
        codes[0] = complete(codes[0], codes[1:], {name.replace("-", "_") for name in modules})
    code = codes[0] if codes else None
    signs = dict.fromkeys(find_mentions(code, rest, letter.heading, project, named))
    mentions = list(signs)[:_MOST_MENTIONS]
    ends = choose_ends(select_own(named, _likeliest_names(mentions)), letter.heading)
    errors = signatures(rest, "\n".join(parts.output))
    if code and code.language is PYTHON and _is_failed_assertion(code, errors):
        errors = ["AssertionError"]
    return BugReport(
        text=letter.body,
        title="" if any(letter.title in code.text for code in parts.codes) else letter.title,
        heading=letter.heading,
        url=url,
        repo=repo,
        project=project,
        codes=codes,
        test=_named_test(letter.body),
        signatures=errors,
        output=find_output(parts.codes[0], parts, ends) if code and not errors else None,
        frames=len(stack_frames(rest)),
        hints=crash_hints(rest),
        versions=named,
        ends=ends,
        imports=find_imports(code) if code else [],
        mentions=mentions,
        variables=dict(_VARIABLE.findall(prose)[:10]),
        is_flaky=bool(_FLAKY.search(prose)),
    )


def _likeliest_names(mentions: list[Mention]) -> set[str]:
    """Return what the report's project is called, if its tracker or its repro tells."""
    names = [each.name for each in mentions if each.sign in ("tracker", "code")]
    likeliest = max(names, key=lambda name: weigh(mentions, [name]), default="")
    # A package's name often holds that of its module, as `PyYAML` does.
    named = [each.name for each in mentions if each.sign in ("claim", "version")]
    return {likeliest, *(name for name in named if likeliest.lower() in name)} if names else set()


def _is_failed_assertion(code: Code, errors: list[str]) -> bool:
    """Whether the repro's own `assert` shows the bug. Only pytest prints what that compared."""
    asserts = re.search(r"(?m)^\s*assert\b", code.text)
    return bool(asserts) and all(re.match("(?:AssertionError: )?assert ", each) for each in errors)


def _named_test(text: str) -> str:
    """As a pytest node ID, also from the forms of nose and unittest. A path beats a bare file."""
    named = max(_TEST.finditer(text), key=lambda test: "/" in test["file"], default=None)
    if not named:
        return ""
    return f"{named['file']}.py::" + re.sub(r"^(Test\w+)\.", r"\1::", named["test"])


def project_name(repo: str) -> str:
    """Apache's projects lose their prefix when they graduate."""
    name = re.split(r"[/:]", repo.rstrip("/"))[-1]
    return name.lower().removesuffix(".git").removeprefix("incubator-")
