"""The outputs that a report shows, sorted by the word before them. Runs must confirm each."""

import builtins
import re
from collections.abc import Iterator

from bisector.draft.check import read_steps
from bisector.draft.code import SHELL, Parts
from bisector.draft.statements import without_frames
from bisector.recipe.schema import Choices

_RIGHT = r"expect\w*|should|want|instead of|rather than|used to|previous\w*|correct|desired"
_WRONG = (
    r"(?:actual|current|observe|output|result)\w*|g[eo]ts?|instead|(?:wrong|incorrect)(?=:)"
    r"|(?:return|print|give|yield|produce)(?:s|e?d)?"
)
_CUE = rf"(?:(?:not|n't) (?:return|raise|throw|print|give)|\b(?:{_RIGHT}|{_WRONG}))\b"
_DENIAL = re.compile(r"\bnot\b|n't")
_QUOTED = r"`+[^`\n]{1,300}`+|(?<!\w)\"[^\"\n]{1,300}\"|(?<!\w)'[^'\n]{1,300}'(?!\w)"
_ERROR = r"\b[A-Z]\w{1,60}(?:Error|Exception)\b"
_BRACKETED = r"[\[{<].{0,300}?[\]}>](?=\W? [a-z(]|\W?$)"
_CONSTANT = r"(?:True|False|None|-?\d+)\b(?!\.\d)(?!(?<=\n\d)\. )"
_VALUE = re.compile(
    rf"(?P<cue>(?i:{_CUE})(?: [\w']+){{0,4}}?)(?:\**:[*\s]+(?P<field>[^`\n]{{1,300}}$)|[:*]*\s+"
    rf"(?P<value>{_QUOTED}|{_ERROR}|{_BRACKETED}|{_CONSTANT}))",
    re.MULTILINE,
)
_CAPTION = re.compile(rf"(?i)(?P<cue>{_CUE}(?: [\w']+){{0,5}})\W*$")
_FIELD = re.compile(
    r"(?i)(?:\W*|#+ (?:\w+ ){1,3})(?:(?P<right>expect(?:ed)?)|actual\w*|observed)\b"
)
"""The heading or field of an issue's template."""
_EXCEPTIONS = [name for name in dir(builtins) if name.endswith("Error")]
_MOST_OUTPUTS, _MOST_LINES = 20, 60


def find_outputs(parts: Parts) -> Choices:
    found: dict[str, list[str]] = {"outputs": [], "wrong": [], "right": []}
    shown = list(_list_outputs(parts))
    if _disagree([text for label, text in shown if label == "wrong"]):
        shown = [("outputs" if label == "wrong" else label, text) for label, text in shown]
    # A value in a sentence is more often a mere mention, so it never adds to a wrong output.
    has_wrong = any(label == "wrong" and text.strip() for label, text in shown)
    for label, text in _list_mentioned(parts):
        shown.append(("outputs" if has_wrong and label == "wrong" else label, text))
    for label, text in shown:
        kept = "\n".join(text.strip("\n").split("\n")[-_MOST_LINES:])
        if kept.strip() and kept not in found[label] and len(found[label]) < _MOST_OUTPUTS:
            found[label].append(kept)
    return Choices(**found)


def _disagree(sessions: list[str]) -> bool:
    """Whether two sessions have the same statements and other results, so that one is right."""
    results: dict[tuple[str, ...], set[tuple[str, ...]]] = {}
    for steps in ([step for step in read_steps(text) if step.text] for text in sessions):
        if steps and all(step.source for step in steps):
            sources, texts = zip(*(step[:2] for step in steps), strict=True)
            results.setdefault(sources, set()).add(texts)
    return any(len(each) > 1 for each in results.values())


def _label_under(caption: str, heading: str) -> str:
    if (cue := _CAPTION.search(caption[-200:])) and not _DENIAL.search(cue[0]):
        return _label(cue)
    field = _FIELD.match(caption) or _FIELD.match(heading)
    return "outputs" if not field else "right" if field[1] else "wrong"


def _label(cue: re.Match[str]) -> str:
    is_right = bool(re.search(rf"(?i)\b(?:{_RIGHT})\b", cue["cue"]))
    return "right" if is_right != bool(_DENIAL.search(cue["cue"])) else "wrong"


def _list_outputs(parts: Parts) -> Iterator[tuple[str, str]]:
    for code in parts.codes:
        # A session is pasted to show the bug. "It should fail:" is no reason to think the opposite.
        field = _FIELD.match(code.caption) or _FIELD.match(code.heading)
        label = _label_under(code.caption, code.heading)
        if label != "right" or not field:
            label = "outputs" if label == "right" and code.caption.endswith(":") else "wrong"
        printed = [f">>> {e.source}\n{e.printed}" for e in code.statements if e.printed]
        yield from ((label, text) for text in (*code.shown, "\n".join(printed)))
        for each in code.statements:
            for comment in each.comments:
                values = [*_list_values(comment)] or [("outputs", comment.lstrip("=-> "))]
                start = "" if each.source.endswith(":") else f">>> {each.source}\n"
                yield from ((kind, start + text) for kind, text in values)
    # A tool's input and output may look like code.
    is_tool = any(code.starts_a_tool for code in parts.codes)
    first = min((code.place for code in parts.codes if code.place >= 0), default=-1)
    places = {
        code.place
        for code in parts.codes
        if code.language is SHELL
        or any(each.printed for each in code.statements)
        or (
            not is_tool
            and (code.place == first or re.search(r"import |\w\.\w+\(|print", code.text))
        )
    }
    for whole in parts.blocks:
        block = (whole.split_diff() or [whole])[-1] if is_tool else whole
        if block.place not in places:
            is_input = block.text in parts.codes[0].files.values() if parts.codes else False
            label = "outputs" if is_input else _label_under(block.caption, block.heading)
            label = "wrong" if label == "outputs" and "Traceback (" in block.text else label
            yield label, without_frames(block.text.split("\n"))


def _list_mentioned(parts: Parts) -> Iterator[tuple[str, str]]:
    source = "".join(code.text for code in parts.codes)
    words = re.sub(r"\s", "", parts.prose[:100_000].lower())
    # Such as "a zero division error".
    yield from (("outputs", name) for name in _EXCEPTIONS if name.lower() in words)
    for label, text in _list_prose_values(parts.prose[:100_000]):
        if re.fullmatch(r"v?\d+(?:\.\d+)+", text):
            continue
        if label == "right" or text not in source or re.fullmatch(_CONSTANT, text):
            yield label, text


def _list_prose_values(prose: str) -> Iterator[tuple[str, str]]:
    """Under a template's heading such as "Expected", that outweighs a word such as "prints"."""
    for section in re.split(r"(?m)^(?=#+ |\*\*)", prose):
        field = _FIELD.match(section)
        alone = re.findall(r"(?m)^`([^`\n]+)`\.?$", section)
        is_plain = not re.search(r"(?i)\b(?:not|but|instead|actual\w*|current\w*|got)\b", section)
        for label, text in _list_values(section):
            if field and is_plain and (text in alone or label == "wrong"):
                yield "right" if field["right"] else "wrong", text
            else:
                yield label, text


def _list_values(text: str) -> Iterator[tuple[str, str]]:
    labelled = set()
    for cue in _VALUE.finditer(text):
        labelled.add(value := (cue["field"] or cue["value"]).strip('`"'))
        # "To print" may follow "expect" as well as "seems".
        is_open = re.fullmatch(_ERROR, value) or text[: cue.start()].endswith(("to ", "To "))
        is_mention = _label(cue) == "wrong" and is_open
        yield "outputs" if is_mention else _label(cue), value
    values = (each.strip('`"') for each in re.findall(f"{_QUOTED}|{_ERROR}", text))
    yield from (("outputs", value) for value in values if value not in labelled)
