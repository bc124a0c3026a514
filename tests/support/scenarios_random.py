"""Random graphs with a bug, perhaps its fix, untestable stretches and noise."""

import random

from tests.support.scenarios import Case, Truth

NOISES = [(100, 0), (100, 0), (80, 0), (50, 0), (95, 5), (70, 10)]


def random_case(h, seed, commits=24, noises=NOISES):
    """The case, and the true culprit of each kind: between diverged ends either may be asked."""
    rng = random.Random(f"graph {seed}")
    while True:
        parents = _graph(rng, commits)
        ancestors = []
        for number, own in enumerate(parents):
            ancestors.append({number}.union(*(ancestors[parent] for parent in own)))
        came, went = rng.sample(range(1, commits), 2)
        went = went if rng.random() < 0.6 else None
        has_bug = [came in held and went not in held for held in ancestors]
        ends = [
            (good, bad)
            for good in range(commits)
            for bad in range(commits)
            if has_bug[bad] and not has_bug[good] and ancestors[good] & ancestors[bad]
            if len(ancestors[good] ^ ancestors[bad]) >= commits // 3
        ]
        if ends:
            break
    made, is_broken = [], []
    skips = rng.choice([0, 0.08, 0.2])
    for number, own in enumerate(parents):
        is_broken.append(rng.random() < (0.6 if own and is_broken[own[0]] else skips))
        files = {
            f"file{number}.c": "\n",
            "bug": "\n" if has_bug[number] else None,
            "broken": "\n" if is_broken[-1] else None,
        }
        name = "main" if number == commits - 1 else f"b{number}"
        h.heads[name] = made[own[0]] if own else None
        made.append(
            h.commit(f"Change {number}", files, on=name, merging=[made[p] for p in own[1:]])
        )
    good, bad = rng.choice(ends)
    rate, alarms = rng.choice(noises)
    truths = {"first-bad": made[came], "first-fixed": went and made[went]}
    return Case(made[good], made[bad], Truth(), rate=rate, alarms=alarms), truths


def _graph(rng, commits):
    """The parents of each commit, by number."""
    parents, tips = [[]], [0]
    for number in range(1, commits):
        roll = rng.random()
        if roll < 0.2:
            tips.append(number)
            parents.append([rng.randrange(number)] if roll > 0.015 else [])
            continue
        own = rng.sample(tips, min(len(tips), 1 if roll < 0.72 else 2 if roll < 0.97 else 3))
        # A merged branch may live on, which makes merges back and criss-crosses.
        tips = [t for t in tips if t != own[0] and (t not in own or rng.random() < 0.4)] + [number]
        parents.append(own)
    return parents


def grade(findings, truths):
    """Whether every finding that offers commits has the culprit among them."""
    offering = [finding for finding in findings if finding.candidates]
    if any(truths[finding.kind] not in finding.candidates for finding in offering):
        return "wrong commit" if any(finding.commit for finding in offering) else "wrong range"
    return findings[0].status if offering or findings[0].status == "unfinished" else "no answer"
