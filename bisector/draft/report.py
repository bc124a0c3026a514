"""All that can be read out of a bug report."""

import re
from dataclasses import dataclass

from bisector.diagnosis.frames import is_frame, log_lines, stack_frames
from bisector.diagnosis.hints import crash_hints
from bisector.draft.code import PYTHON, SHELL, Code, Parts, is_log, separated
from bisector.draft.envelope import opened
from bisector.draft.programs import complete
from bisector.draft.signatures import signatures
from bisector.draft.subjects import Mention, find_imports, find_mentions, project_name
from bisector.draft.versions import Version, versions
from bisector.recipe.schema import Choices, Hints

_TEST = re.compile(
    r"(?<![\w./-])(?P<file>(?:[\w.-]+/){0,12}(?:test_\w{1,80}|\w{1,80}_test))(?:\.py::?|[.:])"
    r"(?P<test>(?:Test\w+(?:::|\.))?test\w*(?:\[[\w.-]+\])?)"
)
_VARIABLE = re.compile(r"(?:^|(?<=[ `]))([A-Z][A-Z0-9]*_[A-Z0-9_]+)=([\w./:,+-]*[\w/])")
_FLAKY = re.compile(
    r"(?i)\b(?:flaky|intermittent|non.?deterministic|sporadic|occasionally|sometimes|randomly"
    r"|random (?:crash|fail|seg))"
)
_LABEL = re.compile(
    r"(?i)(?:\W*|#+ (?:\w+ ){1,3})(?:(?P<right>expect(?:ed)?)|actual(?:ly)?|observed|got)"
    r"(?: \w+){0,2}?(?:\W*$|\W*?:[* ]*(?P<value>.+))"
)
"""The heading or field of an issue's template that says which output follows."""
_MOST_MENTIONS = 300
_MOST_OUTPUTS, _MOST_OUTPUT_LINES = 12, 40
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
    is_flaky: bool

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
        others = [each for each in self.codes[1:] if each.language in (PYTHON, SHELL)]
        # A piece that is part of a program, or that only starts one, is none itself.
        return [self.repro] + [
            each
            for each in others
            if not re.fullmatch(r"python[\d.]* \S+\.py\n", each.text) or each.files
            if each.files or each.text not in self.repro.text
        ]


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
    imported = [name for code in parts.codes for name in find_imports(code)]
    named = versions(lines, {project, *imported})
    modules = {project, *(v.name for v in named), *re.findall(r"\w+", letter.heading.lower())}
    modules = {name.replace("-", "_") for name in modules} | {""}
    completed = (complete(code, parts.codes, modules) for code in parts.codes)
    codes = list({(code.text, *code.files.values()): code for code in completed}.values())
    code = codes[0] if codes else None
    signs = dict.fromkeys(find_mentions(codes, rest, letter.heading, project, named))
    mentions = list(signs)[:_MOST_MENTIONS]
    outputs = _find_outputs(parts)
    # An error that is expected is not the bug.
    expected = set("\n".join(outputs.right).split("\n")) - set("\n".join(outputs.wrong).split("\n"))
    errors = signatures(
        "\n".join(e for e in parts.rest if e not in expected), "\n".join(parts.output)
    )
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
        outputs=outputs,
        frames=len(stack_frames(rest)),
        hints=crash_hints(rest),
        versions=named,
        imports=list(dict.fromkeys(name for each in codes for name in find_imports(each))),
        mentions=mentions,
        variables=dict(_VARIABLE.findall(prose)[:10]),
        is_flaky=bool(_FLAKY.search(prose)),
    )


def _find_outputs(parts: Parts) -> Choices:
    """Gather what a run may have printed: blocks that are not code, sessions, and quoted words."""
    captions = {b.place: b.caption if _LABEL.match(b.caption) else b.heading for b in parts.blocks}
    places = {code.place for code in parts.codes}
    # A tool's output may look like code.
    if any(code.language is SHELL and "python" not in code.text for code in parts.codes):
        places = {code.place for code in parts.codes if code.language is SHELL or code.is_typed}
    blocks = [block for block in parts.blocks if block.place not in places]
    # Of a traceback only the error counts.
    shown = [
        (captions[b.place], b.lines[-1] if any(map(is_log, b.lines)) else b.text) for b in blocks
    ]
    shown += [(captions.get(code.place, ""), text) for code in parts.codes for text in code.shown]
    fields = (label for line in parts.rest if (label := _LABEL.match(line[:300])))
    shown += [(label[0], label["value"].strip("`. ")) for label in fields if label["value"]]
    if not shown:
        quoted = re.findall(r"`([^`\n]{1,200})`", "\n".join(parts.rest))
        noted = [line.partition(" # ")[2] for code in parts.codes for line in code.text.split("\n")]
        shown = [("", text) for text in (*quoted, *noted)]
    found: dict[str, list[str]] = {"outputs": [], "wrong": [], "right": []}
    for caption, text in shown:
        label = _LABEL.match(caption)
        kind = found["right" if label["right"] else "wrong"] if label else found["outputs"]
        lines = [line for line in text.strip("\n").split("\n") if not is_log(line)]
        lines = lines[-_MOST_OUTPUT_LINES:]
        if (kept := "\n".join(lines)).strip() and kept not in kind and len(kind) < _MOST_OUTPUTS:
            kind.append(kept)
    # A pasted session with nothing to compare it with shows the bug.
    if len(shown) == 1 and not blocks and any(code.shown for code in parts.codes):
        found["wrong"] += found.pop("outputs")
    return Choices(**found)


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
