"""Learn which source files a repro can do without, and which to take back when it cannot."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from bisector.build.symbols import closure

# A word that stands in more files than this does not point at any of them.
_RARE = 3


def learn_exclusions(
    candidates: Collection[str],
    needs: Mapping[str, set[str]],
    seconds: Mapping[str, float],
    works: Callable[[frozenset[str]], bool],
    may_go_on: Callable[[], bool],
) -> frozenset[str]:
    """Drop groups of files, the dearest first, and halve a group that is missed.

    A file stays as long as one that stays refers to it. So trials are spent only on finding the
    few that nothing refers to and that matter all the same: `main`, and what registers itself.
    """
    roots = set(needs)
    excluded: frozenset[str] = frozenset()
    groups = [sorted(roots & set(candidates))]
    while groups and may_go_on():
        group = max(groups, key=lambda files: sum(seconds.get(file, 0) for file in files))
        groups.remove(group)
        fewer = roots.difference(group)
        trial = frozenset(needs.keys() - closure(fewer, needs))
        if trial == excluded or (fewer and works(trial)):
            roots, excluded = fewer, trial
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    return excluded


def named_in(failure: str, excluded: Collection[str], source: Path) -> set[str]:
    """The excluded files that hold a rare name from a failure: a symbol, or a missing plug-in."""
    text = failure[-4000:]
    words = set(re.findall(r"[A-Za-z_]\w{2,}", text))
    for mangled in re.findall(r"\b_Z\w+", text):
        lengths = re.finditer(r"\d+", mangled)
        words |= {mangled[found.end() : found.end() + int(found[0])] for found in lengths}
    holders = defaultdict(set)
    for file in excluded:
        if (source / file).is_file():
            content = f"{Path(file).stem} {(source / file).read_text(errors='replace')}"
            for word in words.intersection(re.findall(r"\w+", content)):
                holders[word].add(file)
    return {file for files in holders.values() if len(files) <= _RARE for file in files}
