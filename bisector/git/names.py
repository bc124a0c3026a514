"""Names for commits that git does not know: a date, or the version of a release."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta

from packaging.version import InvalidVersion, Version

from bisector.errors import UsageError

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(Z| ?[+-][\d:]+)?")
_RELATIVE = re.compile(r"yesterday|\d{1,4}[ .](minute|hour|day|week|month|year)s?[ .]ago")
# A day ends in some time zone within this much of its end in UTC.
_WIDEST_ZONE = timedelta(hours=14)
_TAG = re.compile(r"(.*?)(\d+(?:[._-]\d+)*(?:[._-]?[a-z]+[._-]?\d*)?)", re.IGNORECASE)
_FILLERS = re.compile(r"releases?|version|rel|ver|tag|[vr]$|[^a-z0-9]")


def is_date(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_DAY, _MOMENT, _RELATIVE))


def can_move(when: str) -> bool:
    """Whether a date is relative or not yet over, so that it may come to mean a later commit."""
    if not is_date(when):
        return False
    # Dates in this form sort as text. Two days cover the rest of a day in every time zone.
    recently = (datetime.now(UTC) - timedelta(days=2)).date().isoformat()
    return bool(_RELATIVE.fullmatch(when)) or when >= recently


def commit_at(when: str, head: str, git: Callable[..., str]) -> str | None:
    """Find the last commit of that day, or before that moment, among the first parents of `head`.

    A day is read in each commit's own time zone, so that it means the same on every machine.
    """

    def log(*limits: str) -> list[list[str]]:
        options = ("--first-parent", "--no-show-signature", "--format=%H %cs", *limits)
        rows = git("log", *options, head, "--")
        return [row.split() for row in rows.splitlines()]

    try:
        if _DAY.fullmatch(when):
            end = datetime.combine(date.fromisoformat(when), time.max, UTC)
            early, late = _seconds(end - _WIDEST_ZONE), _seconds(end + _WIDEST_ZONE)
            doubtful = log(f"--max-age={early}", f"--min-age={late}")
            rows = [row for row in doubtful if row[1] <= when] or log("-1", f"--min-age={early}")
        elif _MOMENT.fullmatch(when):
            rows = log("-1", f"--min-age={_seconds(datetime.fromisoformat(when))}")
        else:
            rows = log("-1", f"--before={when}")
    except (ValueError, OverflowError) as error:
        raise UsageError(f"'{when}' is not a date: {error}.", "Write YEAR-MONTH-DAY.") from None
    return rows[0][0] if rows else None


def moment_of(when: str, git: Callable[..., str]) -> datetime:
    """Return the time that a date means. For a day that is its end, in UTC."""
    try:
        if _DAY.fullmatch(when):
            return datetime.combine(date.fromisoformat(when), time.max, UTC)
        if _MOMENT.fullmatch(when):
            return datetime.fromisoformat(when).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise UsageError(f"'{when}' is not a date: {error}.", "Write YEAR-MONTH-DAY.") from None
    seconds = git("rev-parse", f"--before={when}").rpartition("=")[2]
    return datetime.fromtimestamp(int(seconds), UTC)


def _seconds(moment: datetime) -> int:
    return max(int(moment.timestamp()), 0)


def match_tags(package: str, versions: Iterable[str], tags: Iterable[str]) -> dict[str, str]:
    """Find the tag of each version that has one: `v1.2`, `rel_1_2_0` or `app-1.2`, for instance.

    A tag that names anything but this package is passed over, as it may be a sibling's.
    """
    own = re.sub(r"[^a-z0-9]", "", package.lower())
    # A number in the package's name is no part of a version.
    name = re.compile("[-_.]?".join(map(re.escape, own)), re.IGNORECASE)
    tagged: dict[Version, str] = {}
    # Tags that name the package come last, and so win over bare ones.
    for tag in sorted(tags, key=lambda tag: (bool(name.search(tag)), -len(tag), tag)):
        found = _TAG.fullmatch(name.sub("", tag, count=1))
        if found and not _FILLERS.sub("", found[1].lower()):
            try:
                tagged[Version(re.sub(r"(?<=\d)[_-](?=\d)", ".", found[2]))] = tag
            except InvalidVersion:
                continue
    return {version: tagged[Version(version)] for version in versions if Version(version) in tagged}
