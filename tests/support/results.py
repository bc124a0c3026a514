"""Made-up results, for tests of whatever shows or stores one."""

import hashlib

from bisector.report.comment import as_comment
from bisector.report.contents import contents
from bisector.report.page import as_page
from bisector.report.result import (
    Commit,
    End,
    Evidence,
    Finding,
    Machine,
    OriginalCommit,
    OtherChange,
    Point,
    ReleaseRow,
    Result,
    Stats,
    Stretch,
    Submodule,
)

WEB = "https://github.com/example/tensors"

DIFF = """\
--- a/src/pool.cc
+++ b/src/pool.cc
@@ -141,7 +141,8 @@ void Pool::Forward(const Context& ctx, const Array& in, Array* out) {
   auto& plan = PlanFor(in.shape());
-  workspace_.resize(plan.workspace_size());
+  if (ctx.is_training)
+    workspace_.resize(plan.workspace_size());
   plan.Run(in.data(), out->data(), workspace_.data());
 }
"""
CRASH = """\
forward: ok
corrupted size vs. prev_size
Stack trace:
  #0 Pool::Backward(Context const&, Array const&) src/pool.cc:188
  #1 Engine::Execute(Operation*) src/engine.cc:74
killed by SIGABRT
"""


def sha(name):
    return hashlib.sha1(str(name).encode()).hexdigest()


def commit(name, subject, **fields):
    when = "2018-03-14T09:26:53+00:00"
    return Commit(commit=sha(name), subject=subject, author="Ada Okafor", date=when, **fields)


def releases(verdicts):
    """One release for each letter: good, bad or untestable."""
    rows = []
    for at, letter in enumerate(verdicts):
        version = f"1.{at // 2}.{at % 2}"
        verdict, runs, failures, detail = {
            "g": ("good", 5, 0, ""),
            "b": ("bad", 5, 5, "corrupted size vs. prev_size"),
            "u": ("untestable", 0, 0, "no wheel for this Python"),
        }[letter]
        rows.append(
            ReleaseRow(
                version=version,
                verdict=verdict,
                runs=runs,
                failures=failures,
                detail=detail,
                package="tensors",
                commit=sha(version),
            )
        )
    return rows


def stretch(label, size, culprit, role="line", fixed=False):
    """A line of commits as halving leaves it."""
    probed, low, high = {0, size - 1}, 0, size - 1
    while high - low > 1:
        probed.add(middle := (low + high) // 2)
        low, high = (low, middle) if middle >= culprit else (middle, high)
    points = []
    for at in sorted(probed):
        runs = 5 if at in (culprit - 1, culprit) else 1
        outcome = "bugs" if (at >= culprit) != fixed else "passes"
        points.append(Point(position=at, commit=sha((label, at)), **{outcome: runs}))
    bins = min(size, 200)
    return Stretch(
        role=role,
        label=label,
        size=size,
        first_commit=points[0].commit,
        last_commit=points[-1].commit,
        points=points,
        belief=[float(at == culprit * bins // size) for at in range(bins)],
        culprit=culprit,
    )


def broken_by():
    return Finding(
        kind="first-bad",
        status="found",
        commit=sha("cause"),
        candidates=[sha("cause")],
        confidence=0.9974,
        good=End(name="1.0.1", commit=sha("1.0.1")),
        bad=End(name="1.1.0", commit=sha("1.1.0")),
        details=commit("cause", "Allocate the pooling workspace only when training"),
        parent=sha("parent"),
        merges=[commit("merge", "Merge pull request #412 from ada/lean-pooling")],
        backports=[commit("backport", "Lean pooling (#431)", refs=["v1.1.0", "v1.1.x"])],
        proof="whole",
        diff=DIFF,
        diff_is_pointed_at=True,
        failing_log=CRASH,
        passing_log="forward: ok\nbackward: ok\n",
        stretches=[stretch("main", 412, 263), stretch("#412", 9, 6, "merge")],
    )


def fixed_by():
    original = commit("original", "Update the kernels (#977)").model_dump()
    return Finding(
        kind="first-fixed",
        status="found",
        commit=sha("fix"),
        candidates=[sha("fix")],
        confidence=0.9999,
        good=End(name="1.3.0", commit=sha("1.3.0")),
        bad=End(name="1.2.1", commit=sha("1.2.1")),
        details=commit("fix", "Update the kernels (#980)"),
        submodule=Submodule(
            path="third_party/kernels",
            commit=sha("inner"),
            details=commit("inner", "Check the workspace's size (#55)"),
            web="https://github.com/example/kernels",
        ),
        original=OriginalCommit(**original, matched_by="patch-id", confirmed=True),
        proof="slim",
        stretches=[
            stretch("v1.3.x", 38, 9, "branch", fixed=True),
            stretch("third_party/kernels", 120, 71, "submodule", fixed=True),
        ],
    )


def answered(**changes):
    """Both commits found, with a merge, a backport and a submodule."""
    evidence = [
        Evidence(revision=sha("old"), subject="Speed up the tests (#398)", passes=1, slim=True),
        Evidence(revision=sha("skip"), untestable=1, detail="did not compile", log="logs/b 1.txt"),
        Evidence(revision=sha("parent"), subject="Name the plans", passes=5, verification=True),
        Evidence(revision=sha("cause"), bugs=5, verification=True, log="logs/cause.txt"),
        Evidence(revision=f"{sha('fix')}+third_party/kernels@{sha('inner')}", passes=5),
    ]
    stats = Stats(revisions=27, builds=25, runs=93, seconds=5260, cpu_seconds=9840)
    return Result(
        issue="1207",
        title="Heap corruption in the backward pass of max pooling",
        url=f"{WEB}/issues/1207",
        state="answered",
        repository=f"{WEB}.git",
        web=WEB,
        releases=releases("ggbbbbgugg"),
        findings=[broken_by(), fixed_by()],
        signatures=["corrupted size", r"free\(\): invalid|Segmentation fault"],
        evidence=evidence,
        stats=stats,
        total=stats,
        machine=Machine(
            cpu="Example CPU at 3 GHz",
            cores=8,
            system="Debian 12",
            sandboxes=["bubblewrap"],
            toolchains=["GCC 7.5, CMake 3.18"],
        ),
        command=["bisector", "run", "--issue", "1207"],
        version="1.0.0",
        written_at="2024-05-06T07:08:09+00:00",
    ).model_copy(update=changes)


def inconclusive(status="range", **changes):
    """One finding with the given status, and no advice of its own."""
    finding = Finding(
        kind="first-fixed" if status == "still-broken" else "first-bad",
        status=status,
        good=None if status == "still-broken" else End(name="v1.0", commit=sha("v1.0")),
        bad=End(name="v1.1", commit=sha("v1.1")),
    )
    if status in ("range", "unfinished"):
        finding.candidates = [sha(at) for at in range(3)]
        finding.candidate_details = [commit(at, f"Move the engine, part {at}") for at in range(3)]
        finding.stretches = [line := stretch("main", 40, 15)]
        line.culprit, line.belief = None, [(13 <= at <= 15) / 3 for at in range(40)]
        line.points = [point for point in line.points if point.position not in (13, 14)]
        line.points += [Point(position=at, commit=sha(at), untestable=True) for at in (13, 14)]
    state = "unfinished" if status == "unfinished" else "inconclusive"
    findings = [finding.model_copy(update=changes)]
    return answered(issue=status, state=state, releases=[], findings=findings)


def releases_only():
    findings = [
        Finding(kind=found.kind, status="range", good=found.good, bad=found.bad)
        for found in (broken_by(), fixed_by())
    ]
    return answered(findings=findings, evidence=[], releases_only=True)


AWKWARD = (
    "<script>document.title='ran'</script> <img src=x> </details> ``` ~~~ @octocat @org/team "
    "#77 GH-78 a/b#79 [x](https://example.org/y) **bold** a|b\\|c \x1b[31mred\x1b[0m caf\udce9"
    "\n```\n# heading\n@octocat &#64;octocat :smile: $x$ ~~gone~~ /close `"
)


def saying(text):
    """A result with `text` in every field that holds other people's words."""

    def filled(value):
        if isinstance(value, list):
            return [filled(item) for item in value]
        if not isinstance(value, dict):
            return value
        words = {key: text for key in value if key in _WORDS}
        lists = {key: [text] for key in value if key in _LISTS_OF_WORDS}
        return {key: filled(item) for key, item in value.items()} | words | lists

    result = answered()
    change = OtherChange(kind="first-bad", before=sha(1), after=commit(2, ""), exact=False)
    result.findings[0].other_changes = [change]
    result.findings += [inconclusive(status).findings[0] for status in ("range", "no-difference")]
    return Result.model_validate(filled(result.model_dump()))


_WORDS = {"issue", "title", "stopped_by", "repository", "version", "package", "tag", "detail"}
_WORDS |= {"subject", "author", "date", "name", "path", "label", "log", "cpu", "system"}
_WORDS |= {"diff", "failing_log", "passing_log", "written_at"}
_LISTS_OF_WORDS = {"refs", "patches", "notes", "warnings", "advice", "signatures", "command"}
_LISTS_OF_WORDS |= {"sandboxes", "toolchains"}


def markdown(result):
    return as_comment(contents(result.for_others()))


def html(result):
    return as_page(result.for_others(), contents(result.for_others()))
