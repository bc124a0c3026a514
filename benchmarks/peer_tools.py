"""Drive `git bisect run` and git_bayesect on a scenario, as a well-informed user would.

They are told more than bisector is: whether to look for the bug or its fix, and for diverged ends
which branch holds the change. Submodules are updated before each run.
"""

import multiprocessing
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.history import PLAIN_GIT, git
from tests.support.scenarios import SIGNATURE, Case, Stage, source_of_draws

MOST_RUNS = 500
REPEATS = 10
CONFIDENCE = 0.99

_UPDATE = """
[ ! -e .gitmodules ] || git -c protocol.file.allow=always submodule -q update --init --recursive
"""
_PLAIN = """{prelude}
{repro}; status=$?
[ $status = 125 ] && exit 125
[ $status = 0 ] && exit {passing}
exit {failing}
"""
# Stops as soon as the count is decided, and skips what fails in another way.
_CAREFUL = """{prelude}
bugs=0
for run in $(seq {repeats}); do
    said=$({repro}); status=$?
    case $status:$said in
        0:*) ;;
        125:*) exit 125;;
        *{signature}*) bugs=$((bugs + 1));;
        *) exit 125;;
    esac
    [ $bugs -ge $1 ] && exit {failing}
done
echo "bugs $bugs"
exit {passing}
"""
# git_bayesect has no limit of its own, and never ends when there is no change.
_BOUNDED = """{prelude}
runs=0; while read line; do runs=$((runs + 1)); done < {log}
[ $runs -lt {most} ] || {{ kill $PPID; exit; }}
{repro}
"""


@dataclass(frozen=True)
class Said:
    candidates: tuple[str, ...] = ()
    names_one: bool = False
    no_culprit: bool = False
    builds: int = 0
    runs: int = 0


class Peers:
    def __init__(self, home: Path, history: Stage, case: Case, seed: int) -> None:
        self._home, self._history, self._case, self._seed = home, history.done(), case, seed
        self._log = home / "runs.log"
        self._seeks_fix = case.truth.kind == "first-fixed"
        self._new = git(history, "rev-parse", case.good if self._seeks_fix else case.bad)
        self._old = git(history, "merge-base", case.good, case.bad)

    def ask(self, tool: str) -> Said:
        self._log.write_text("")
        with source_of_draws(self._home / "draws", self._seed, self._case.draws):
            candidates, names_one, no_culprit = getattr(self, f"_{tool}")()
        git(self._history, "bisect", "reset")
        ran = self._log.read_text().split()
        return Said(tuple(candidates), names_one, no_culprit, len(set(ran)), len(ran))

    def _plain(self) -> tuple[list[str], bool, bool]:
        return self._bisect([], [self._wrapper(_PLAIN)])

    def _careful(self) -> tuple[list[str], bool, bool]:
        """Check the ends, and let their counts set how many failures of ten mean the bug."""
        wrapper = self._wrapper(_CAREFUL)
        good, bad = (self._new, self._old) if self._seeks_fix else (self._old, self._new)
        alarms, bugs = (self._count(wrapper, end) for end in (good, bad))
        if alarms is not None and bugs is not None and bugs <= alarms:
            return [], False, True
        needed = (alarms + (bugs or REPEATS) + 1) // 2 if alarms else 1
        # On first parents, a branch from before the bug cannot pass for the fix.
        return self._bisect(["--first-parent"] * self._seeks_fix, [wrapper, str(needed)])

    def _bayesect(self) -> tuple[list[str], bool, bool]:
        line = git(self._history, "rev-list", "--first-parent", self._new).split()
        old = next(commit for commit in line if commit in self._history.ancestors(self._old))
        output, wrapper = self._home / "bayesect.txt", self._wrapper(_BOUNDED)
        for words in (
            ["start", "--old", old, "--new", self._new],
            ["run", "--confidence", str(CONFIDENCE), "sh", wrapper],
        ):
            # Forked, so that SciPy is not imported anew for each command.
            process = multiprocessing.get_context("fork").Process(
                target=_run_bayesect, args=(self._history.folder, output, words)
            )
            process.start()
            process.join()
            if process.exitcode and len(self._log.read_text().split()) < MOST_RUNS:
                raise RuntimeError(f"git_bayesect failed: {output.read_text()[-1000:]}")
        named = re.findall(r"Bisection converged to (\w+)", output.read_text())
        commits = [git(self._history, "rev-parse", name) for name in named]
        return commits, bool(commits), False

    def _bisect(self, options: list[str], command: list[str]) -> tuple[list[str], bool, bool]:
        start = ["bisect", "start", *options, self._new, self._old]
        said = self._in_checkout("git", *start)
        if "first bad commit" not in said:
            said = self._in_checkout("git", "bisect", "run", "sh", *command)
        if named := re.findall(r"(\w{40}) is the first bad commit", said):
            return named, True, False
        return re.findall(r"(?m)^\w{40}$", said.partition("could be any of")[2]), False, False

    def _count(self, wrapper: str, commit: str) -> int | None:
        git(self._history, "checkout", "--quiet", commit)
        counted = re.search(r"bugs (\d+)", self._in_checkout("sh", wrapper, str(REPEATS + 1)))
        return int(counted[1]) if counted else None

    def _wrapper(self, template: str) -> str:
        wrapper, log = self._home / "wrapper.sh", shlex.quote(str(self._log))
        # Every tool detaches HEAD, so that file holds the commit.
        repro = f"repro() (read head < .git/HEAD; echo $head >> {log}; {self._case.script()})"
        wrapper.write_text(
            template.format(
                prelude=repro + _UPDATE,
                repro=shlex.join(["repro", str(self._home / "draws")]),
                passing=int(self._seeks_fix),
                failing=int(not self._seeks_fix),
                signature=shlex.quote(SIGNATURE),
                repeats=REPEATS,
                log=log,
                most=MOST_RUNS,
            )
        )
        return str(wrapper)

    def _in_checkout(self, *command: str) -> str:
        return subprocess.run(
            command,
            cwd=self._history.folder,
            env=PLAIN_GIT | {"LC_ALL": "C"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        ).stdout


def _run_bayesect(folder: Path, output: Path, words: list[str]) -> None:
    import git_bayesect

    os.chdir(folder)
    os.environ.update(PLAIN_GIT)
    with output.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = ["git-bayesect", *words]
    git_bayesect.main()
