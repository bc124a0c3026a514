"""All that can be read out of a bug report."""

import re
from dataclasses import dataclass
from datetime import date

from bisector.diagnosis.frames import is_frame, log_lines, stack_frames
from bisector.diagnosis.hints import crash_hints
from bisector.draft.code import PYTHON, SHELL, Code, separated
from bisector.draft.envelope import unwrap
from bisector.draft.inputs import with_inputs
from bisector.draft.outputs import find_outputs
from bisector.draft.programs import complete, join_python
from bisector.draft.quotes import Quotes
from bisector.draft.signatures import HANG, signatures
from bisector.draft.subjects import Mention, find_imports, find_mentions, project_name
from bisector.draft.versions import Version, versions
from bisector.recipe.schema import Choices, Hints

_TEST = re.compile(
    r"(?<![\w./-])(?P<file>(?:[\w.-]+/){0,12}(?:test_\w{1,80}|\w{1,80}_test))(?:\.py::?|[.:])"
    r"(?P<test>(?:Test\w+(?:::|\.))?test\w*(?:\[[\w.-]+\])?)"
)
_VARIABLE = re.compile(r"(?:^|(?<=[ `]))([A-Z][A-Z0-9]*_[A-Z0-9_]+)=([\w./:,+-]*[\w/])")
_PYTHON_IN_PATH = re.compile(r"/lib/python(3\.\d+)/")
_HANGS = re.compile(r"(?i)\b(?:hangs?|(?:infinite|endless) loop|never (?:ends|returns)|forever)\b")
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
    outputs: Choices
    frames: int
    hints: Hints
    versions: list[Version]
    imports: list[str]
    """Without those of the standard library."""
    mentions: list[Mention]
    variables: dict[str, str]
    has_blocks: bool
    opened: date | None

    @property
    def repro(self) -> Code | None:
        """None when there is no code, or only commands that lead up to a test."""
        code = self.codes[0] if self.codes else None
        return None if code and code.language is SHELL and self.test else code

    @property
    def programs(self) -> list[Code]:
        """The repro, and the other code that could be run in its place."""
        if not self.repro or self.repro.language not in (PYTHON, SHELL):
            return [self.repro] if self.repro else []
        is_tool = self.repro.starts_a_tool and self.repro.files
        results = {*self.outputs.wrong, *self.outputs.right}
        others = [
            each
            for each in self.codes[1:]
            if each.language is SHELL or (each.language is PYTHON and not is_tool)
            if results.isdisjoint(text.strip("\n") for text in each.files.values())
        ]
        # A piece that is part of a program, or that only starts one, is none itself.
        return [self.repro] + [
            each
            for each in others
            if not re.fullmatch(r"python[\d.]* \S+\.py\n", each.text) or each.files
            if each.files or each.text not in self.repro.text
        ]


def parse_report(text: str, url: str = "", command: str = "") -> BugReport:
    """`url` is where it was fetched from, and `command` one to run on its blocks."""
    contents = unwrap(text)
    parts = with_inputs(separated(contents.body, command))
    rest = "\n".join(parts.rest)
    lines = [line for line in log_lines(rest) if not is_frame(line)]
    url = url or contents.url
    forge = _FORGE.match(url)
    repo = forge[1] if forge else ""
    key = re.search(r"/browse/([A-Z][A-Z0-9_]*)-\d", url)
    project = key[1].lower() if key else project_name(repo)
    # The last line of a JIRA mail gives JIRA's own version.
    lines = [line for line in lines if not re.match(r"\(v\S+#", line)]
    imported = [name for code in parts.codes for name in find_imports(code)]
    outputs = find_outputs(parts)
    results = "\n".join(Quotes([*outputs.wrong, *outputs.right]).texts)
    named = [
        each
        for each in versions(lines, {project, *imported})
        if each.name or each.number not in results
    ]
    if not any(each.name == "python" for each in named):
        named[:0] = [Version("python", each, True) for each in _PYTHON_IN_PATH.findall(rest)[:1]]
    completed = (complete(code) for code in join_python(parts.codes))
    codes = list({(code.text, *code.files.values()): code for code in completed}.values())
    signs = dict.fromkeys(find_mentions(codes, rest, contents.heading, project, named))
    mentions = list(signs)[:_MOST_MENTIONS]
    # An error that is expected is not the bug.
    expected = set("\n".join(outputs.right).split("\n")) - set("\n".join(outputs.wrong).split("\n"))
    shown = (re.sub(r"^`([^`]+)`$", r"\1", line) for line in parts.rest if line not in expected)
    errors = signatures("\n".join(shown), "\n".join(parts.output))
    # A log may have several exceptions, or be cut short. A title has the one that matters.
    name = re.match(r"(\w+Error): \S+ \S+ \S", contents.title)
    if name and errors and re.match(r"[\w\\.]+Error:", errors[0]) and name[1] not in errors[0]:
        errors = signatures(contents.title, contents.title)
    if codes and codes[0].statements and _HANGS.search(contents.title):
        errors = [HANG, *errors]
    return BugReport(
        text=contents.body,
        title="" if any(contents.title in code.text for code in parts.codes) else contents.title,
        heading=contents.heading,
        url=url,
        repo=repo,
        project=project,
        codes=codes,
        test=_named_test(contents.body),
        signatures=errors,
        outputs=outputs,
        frames=len(stack_frames(rest)),
        hints=crash_hints(rest),
        versions=named,
        imports=list(dict.fromkeys(name for each in codes for name in find_imports(each))),
        mentions=mentions,
        variables=dict(_VARIABLE.findall("\n".join(lines))[:10]),
        has_blocks=bool(parts.blocks),
        opened=contents.opened,
    )


def _named_test(text: str) -> str:
    """As a pytest node ID, also from the forms of nose and unittest. A path beats a bare file."""
    named = max(_TEST.finditer(text), key=lambda test: "/" in test["file"], default=None)
    if not named:
        return ""
    return f"{named['file']}.py::" + re.sub(r"^(Test\w+)\.", r"\1::", named["test"])
