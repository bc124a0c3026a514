"""From what a report's run printed to regular expressions for what another run will print."""

import re

from bisector.diagnosis.symptoms import HEAP_MESSAGES, VARYING, Kind, Symptom, gist, symptoms

HANG = "StillRunning"
"""What `as_typed.py` raises in a statement that does not end."""
_MOST = 3
_LONGEST = 100
_SIGNALS = {
    "SIGSEGV": "Segmentation fault",
    "SIGBUS": "Bus error",
    "SIGILL": "Illegal instruction",
    "SIGFPE": "Floating point exception",
    "SIGABRT": "Abort(?:ed| trap)",
}
SIGNAL_SIGNATURES = [f"{words}|{name}" for name, words in _SIGNALS.items()]
_STANDS_FOR = {
    "address": r"\w+",
    "time": r"[\d:.,TZ\s-]+",
    "folder": r"\S*",
    "number": r"[\d.e+-]+",
}
_WORDS = re.compile(r"(?:\b[A-Za-z']{1,20},? ){3}")
_LOGGED_ERROR = re.compile(
    r"(?:\S+:? ){0,3}\W?(?:ERROR|FATAL|(?:[Ff]atal )?error|[Ff]atal)[:\]] \S"
)


def signatures(text: str, output: str) -> list[str]:
    """`text` is the report without its code; `output` is what of that a program printed."""
    printed = set(symptoms(output))
    found = [
        symptom
        for symptom in symptoms(text)
        if symptom.kind is not Kind.ERROR
        or symptom in printed
        or _LOGGED_ERROR.match(symptom.message)
    ]
    # What a sentence mentions counts only when no log shows as much.
    shown = [s for s in found if s in printed or not _is_sentence(s)]
    if not shown or shown[0].kind is Kind.ERROR:
        shown = found
    best = [symptom for symptom in shown if symptom.kind is shown[0].kind]
    # Of chained exceptions the last ended the program, and `what():` says more than its banner.
    # A sanitizer repeats itself in its summary.
    if best and best[0].kind not in (Kind.CHECK, Kind.HEAP, Kind.SIGNAL):
        best = best[:1]
    patterns = [pattern for symptom in best[:_MOST] for pattern in _patterns(symptom, text)]
    return list(dict.fromkeys(patterns))


def _is_sentence(symptom: Symptom) -> bool:
    return symptom.kind in (Kind.SIGNAL, Kind.HEAP) and bool(
        _WORDS.search(symptom.before) and not re.search(r"signal|Error|\*\*\*", symptom.before)
    )


def _patterns(symptom: Symptom, text: str) -> list[str]:
    if symptom.kind is Kind.HEAP and any(re.match(p, symptom.message) for p in HEAP_MESSAGES):
        return [_generalised(_stable_part(symptom)), *HEAP_MESSAGES]
    if symptom.kind is Kind.SIGNAL:
        return [pattern for pattern in SIGNAL_SIGNATURES if re.match(pattern, symptom.message)]
    message = _stable_part(symptom)
    if not re.search(r"[^\W\d]{3}", VARYING.sub("", message)):
        return []
    pattern = _generalised(message)
    # The message has single spaces, where the log may have had more.
    return [pattern if message in text else pattern.replace(" ", r"\s+")]


def _stable_part(symptom: Symptom) -> str:
    message = re.split(r"\ufffd| (?:# ?)?<--", gist(symptom))[0]
    for quote in '`"':
        if symptom.before.endswith(quote):
            message = message.partition(quote)[0]
    # The condition outlives the advice that follows it, and its operands vary.
    if check := re.match(r"(Check failed: .+?)(?: ?: | \(\S+ vs\. )", message):
        return check[1]
    if len(message) > _LONGEST:
        message = message[:_LONGEST].rpartition(" ")[0] or message[:_LONGEST]
    return message.rstrip(" .,:")


def _generalised(message: str) -> str:
    pieces, end = [], 0
    for varying in VARYING.finditer(message):
        pieces += [escaped(message[end : varying.start()]), _STANDS_FOR[str(varying.lastgroup)]]
        end = varying.end()
    return "".join([*pieces, escaped(message[end:])])


def escaped(text: str) -> str:
    """Unlike re.escape, this leaves spaces and dashes readable."""
    return re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", text)
