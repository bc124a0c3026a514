"""The runs behind an answer: as a table, as totals, and as a log for `git bisect replay`."""

import re
from collections import defaultdict
from collections.abc import Collection

from bisector.engine.runs import tally
from bisector.git.repository import Repository
from bisector.model import Observation, Outcome, Target
from bisector.probe.machine import describe_hardware
from bisector.report.result import Evidence, Finding, Machine, Stats
from bisector.sandbox.capacity import usable_cores
from bisector.store.files import digest
from bisector.text import one_line


def add_up(observations: Collection[Observation]) -> Stats:
    return Stats(
        revisions=len({seen.revision for seen in observations}),
        builds=len({seen.revision for seen in observations if seen.compiled}),
        runs=sum(seen.ran for seen in observations),
        seconds=round(sum(seen.seconds + seen.build_seconds for seen in observations), 2),
        cpu_seconds=round(sum(seen.cpu_seconds for seen in observations), 2),
    )


def describe_machine(observations: Collection[Observation]) -> Machine:
    cpu, system = describe_hardware()
    return Machine(
        cpu=cpu,
        cores=usable_cores(),
        system=system,
        sandboxes=sorted({seen.sandbox for seen in observations} - {""}),
        workers=sorted({seen.worker for seen in observations} - {""}),
        toolchains=sorted({seen.toolchain for seen in observations} - {""}),
    )


def tabulate(
    observations: Collection[Observation], repository: Repository | None
) -> tuple[list[Evidence], dict[str, str]]:
    """Make the table's rows. Also name a log file for each, with the ID of its most telling run."""
    groups: dict[tuple[str, bool], list[Observation]] = defaultdict(list)
    for seen in observations:
        groups[seen.revision, seen.grade.is_proof].append(seen)
    commits = {key for key, _ in groups if key.isalnum()}
    subjects = {f.commit: f.subject for f in repository.describe(commits)} if repository else {}
    rows, logs = [], {}
    for (key, is_verification), runs in groups.items():
        telling = max(reversed(runs), key=lambda o: (o.outcome is Outcome.BUG, not o.is_usable))
        log = f"logs/{_file_name(key)}{'-verification' if is_verification else ''}.log"
        logs[log] = telling.id
        outcomes = [seen.outcome for seen in runs]
        if not telling.is_of_release:
            rows.append(
                Evidence(
                    revision=key,
                    subject=subjects.get(key, ""),
                    verification=is_verification,
                    slim=any(seen.slim for seen in runs),
                    bugs=outcomes.count(Outcome.BUG),
                    passes=outcomes.count(Outcome.PASS),
                    other_failures=outcomes.count(Outcome.OTHER),
                    untestable=outcomes.count(Outcome.UNTESTABLE),
                    values=[seen.value for seen in runs if seen.value is not None],
                    detail=telling.detail,
                    log=log,
                )
            )
    return rows, logs


def write_bisect_log(
    finding: Finding, observations: Collection[Observation], repository: Repository
) -> str:
    """Write the runs in git's terms. Git knows of one change only, so other runs are comments."""
    newest = finding.candidates[-1]
    old, new = ("good", "bad") if finding.kind == "first-bad" else ("broken", "fixed")
    terms = "" if finding.kind == "first-bad" else f" '--term-old={old}' '--term-new={new}'"
    by_commit = defaultdict(list)
    for seen in observations:
        if seen.revision.isalnum():
            by_commit[seen.revision].append(seen)
    # With these marked, what git has left to choose from is exactly the candidates.
    candidates = set(finding.candidates)
    parents = (p for facts in repository.describe(finding.candidates) for p in facts.parents)
    fence = [p for p in parents if p not in candidates and repository.is_ancestor(p, newest)]
    rows = [f"git bisect start{terms}"]
    # Git keeps only the last "new" mark.
    commits = [commit for commit in dict.fromkeys([*by_commit, *fence]) if commit != newest]
    for facts in repository.describe([*commits, newest]):
        commit, runs = facts.commit, tally(by_commit[facts.commit])
        seen_there = f"failed {runs.bugs} of {runs.usable}" if runs.usable else "has no usable run"
        rows.append(f"# {commit[:10]} {seen_there}: {one_line(facts.subject, 100)}")
        looks_new = runs.bugs if finding.kind == "first-bad" else runs.passes
        looks_old = looks_new < runs.usable and commit not in candidates
        if commit == newest or (looks_new and repository.is_ancestor(newest, commit)):
            rows.append(f"git bisect {new} {commit}")
        elif commit in fence or (looks_old and repository.is_ancestor(commit, newest)):
            rows.append(f"git bisect {old} {commit}")
        elif not runs.usable:
            rows.append(f"git bisect skip {commit}")
    return "\n".join(rows) + "\n"


def _file_name(key: str) -> str:
    if Target.from_key(key).release:
        return re.sub(r"[^\w.]+", "-", key)[:100]
    return key[:12] if key.isalnum() else f"{key[:12]}-{digest(key)[:6]}"
