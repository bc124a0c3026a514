"""Put a measured change in words: "15% slower", "from 102 ms to 117 ms"."""

import math
from statistics import median

from bisector.report.document import Line, line
from bisector.report.result import Finding, Measure, Quantity, Result
from bisector.text import count

NAMES: dict[Quantity, str] = {
    "wall": "wall-clock time",
    "cpu": "CPU time",
    "memory": "peak memory",
    "output": "printed number",
}
_MORE_AND_LESS: dict[Quantity, tuple[str, str]] = {
    "wall": ("slower", "faster"),
    "cpu": ("slower", "faster"),
    "memory": ("more memory", "less memory"),
    "output": ("higher", "lower"),
}


def format_value(value: float, measure: Measure) -> str:
    if measure.quantity == "output":
        return f"{value:,.15g}" if measure.is_exact else _round(value, 4)
    if measure.quantity == "memory":
        power = min(max(int(math.log(max(value, 1), 1024)), 1), 3)
        return f"{_round(value / 1024**power)} {'KMG'[power - 1]}iB"
    return f"{_round(value * 1000)} ms" if abs(value) < 1 else f"{_round(value)} s"


def format_change(change: float) -> str:
    """Write a relative change with its sign, such as "+15%"."""
    return f"{'-' if change < 0 else '+'}{_round(abs(change) * 100, 2)}%"


def describe_effect(measure: Measure) -> str:
    """Say how the number changed, such as "15% slower" or "3.1 times more memory"."""
    more, less = _MORE_AND_LESS[measure.quantity]
    if measure.change is None:
        return more if (measure.after or 0) > (measure.before or 0) else less
    word, ratio = more if measure.change > 0 else less, 1 + measure.change
    if ratio >= 2 or (ratio <= 0.5 and word == "faster"):
        return f"{_round(max(ratio, 1 / ratio), 2)} times {word}"
    return f"{_round(abs(measure.change) * 100, 2)}% {word}"


def describe_figures(measure: Measure) -> str:
    """Give the number before and after, and the interval of its change."""
    if measure.before is None or measure.after is None:
        return ""
    text = f"from {format_value(measure.before, measure)} to {format_value(measure.after, measure)}"
    interval = _interval(measure)
    return f"{text} ({interval})" if interval else text


def measure_clause(finding: Finding, culprit: Line, between: str) -> Line:
    """Word a finding for the headline. `culprit` is its commit and confidence, if it has one."""
    measure = finding.measure
    assert measure
    if measure.shape == "untestable":
        return line("there is no answer, as too few revisions could be measured")
    if not (figures := describe_figures(measure)):
        ending = "is unfinished" if finding.status == "unfinished" else "found no step"
        return line(f"the search{between} {ending}")
    if finding.status == "no-difference":
        if measure.is_exact and measure.before is not None:
            figures = f"it is {format_value(measure.before, measure)} at both"
        return line(f"no difference in the {NAMES[measure.quantity]}{between}: {figures}")
    effect = describe_effect(measure)
    if measure.quantity == "output":
        effect = f"the number is {effect}"
    if culprit:
        return line(f"{effect} since ", culprit, f": {figures}")
    commits = count(len(finding.candidates), "commit")
    if finding.status == "unfinished":
        where = f"{between}, and the search for the cause is unfinished ({commits} left)"
    elif measure.shape == "creep":
        where = f" by a slow creep over {commits}, with no one commit to blame"
    elif len(finding.candidates) == 1:
        where = f", perhaps since {finding.candidates[0][:10]}, which is not confirmed"
    else:
        where = f" somewhere in {commits}"
    return line(f"{effect}{where}: {figures}")


def measure_title(finding: Finding) -> str:
    measure = finding.measure
    assert measure
    if finding.status == "no-difference" or measure.before is None:
        return "The measurements"
    opening = "What made it" if finding.status == "found" else "Where it became"
    if measure.quantity == "memory":
        opening = "What made it use" if finding.status == "found" else "Where it came to use"
    return f"{opening} {describe_effect(measure)}"


def measure_facts(measure: Measure | None) -> list[tuple[str, Line]]:
    if not measure or measure.before is None or measure.after is None:
        return []
    how = f"medians of {count(measure.pairs, 'pair')} of interleaved runs"
    if measure.is_exact:
        how = "which repeats exactly"
    rows = [("Measured", f"The {NAMES[measure.quantity]}, {how}")]
    for label, value, interval in (
        ("Before", measure.before, measure.before_interval),
        ("After", measure.after, measure.after_interval),
    ):
        bounds = " to ".join(format_value(bound, measure) for bound in interval)
        doubt = f" (95% interval {bounds})" if bounds and not measure.is_exact else ""
        rows.append((label, format_value(value, measure) + doubt))
    if measure.change is not None:
        doubt = f" ({_interval(measure)})" if _interval(measure) else ""
        rows.append(("Change", format_change(measure.change) + doubt))
    return [(label, line(text)) for label, text in rows]


def describe_values(values: list[float], result: Result) -> str:
    """Sum up the runs of one revision, such as "102 ms in 12 runs"."""
    measure = next((finding.measure for finding in result.findings if finding.measure), Measure())
    return (
        f"{format_value(median(values), measure)} in {count(len(values), 'run')}" if values else ""
    )


def _interval(measure: Measure) -> str:
    if measure.is_exact or not measure.change_interval:
        return ""
    return f"95% interval {' to '.join(map(format_change, measure.change_interval))}"


def _round(number: float, digits: int = 3) -> str:
    """Keep so many significant digits, and all before the point."""
    if abs(number) >= 10 ** (digits - 1):
        return f"{number:,.0f}"
    return f"{number:.{digits}g}"
