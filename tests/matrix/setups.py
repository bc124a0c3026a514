"""How a story is searched: the question, the builder and the options, as a recipe."""

import io
import tarfile
from dataclasses import dataclass

from tests.matrix.project import PASSED, SIGNATURE, build_exit

QUESTIONS = {
    "script": {"command": ["sh", "check.sh"]},
    "signature": {"command": ["sh", "check.sh"], "signatures": [SIGNATURE]},
    "pytest": {"pytest": "test_app.py::test_pool"},
    "suite": {"pytest": "test_app.py"},
    "build": {"blame_build": True},
    "output": {"command": ["sh", "report.sh"], "compare_output": True},
    "number": {"command": ["sh", "report.sh"], "measure_output": r"size (\d+)"},
    "hand": {"command": ["sh", "check.sh"], "manual": True},
}
_COMMAND = {"command": 'sh build.sh "$BISECTOR_BUILD"'}
BUILDERS = {"none": None, "command": _COMMAND, "cmake": {}, "prebuilt": _COMMAND}
_COMMITS_FOR_EACH_ARCHIVE = 3


@dataclass(frozen=True)
class Setup:
    question: str
    builder: str
    finds_good_end: bool = False
    more_good_ends: tuple[str, ...] = ()
    skips: tuple[str, ...] = ()
    steady: bool = False
    path: str | None = None
    hunks: bool = False
    revert: bool | None = None
    parallel: int = 1
    is_slow: bool = False
    """A run takes half a minute and a build ten. Only a simulation can be."""
    is_resumed: bool = False
    """It is stopped after a few runs, and then repeated."""

    @property
    def builds(self):
        return self.builder != "none"


def goes_together(question, builder, *, is_flaky, is_stale):
    """Whether a user could ask this. A build and a person are taken at their first word."""
    if is_flaky and question in ("build", "hand"):
        return False
    return builder != "none" or not (question == "build" or is_stale)


def rates_of(story, setup):
    """A flaky number is only noisy: its step is in every run."""
    return (100, 0) if setup.question == "number" else (story.rate, story.alarms)


def archived(story, setup):
    """The commits that have an archive."""
    commits = list(story.history.parents)[::_COMMITS_FOR_EACH_ARCHIVE]
    built = {commit for commit in commits if build_exit(story.marks_at(commit)) == PASSED}
    return built if setup.builder == "prebuilt" else set()


def recipe_for(story, setup, home, draws=None):
    """Return a recipe's tables, and put its archives under `home`."""
    source = {"repo": str(story.history), "bad": story.bad, "skip": list(setup.skips)}
    if not setup.finds_good_end:
        source["good"] = [story.good, *setup.more_good_ends]
    if setup.builder == "prebuilt":
        source["prebuilt"] = _write_archives(story, setup, home / "archives")
    repro = {**QUESTIONS[setup.question], "env": {"BUILT": "1"} if setup.builds else {}}
    if draws:
        rate, alarms = rates_of(story, setup)
        repro["env"] |= {"DRAWS": str(draws), "RATE": rate, "ALARMS": alarms}
        repro["files"] = [str(draws)]
    recipe = {
        "issue": "matrix",
        "source": source,
        "repro": repro,
        "hints": {"paths": [setup.path] if setup.path else []},
        "search": {"steady": setup.steady, "hunks": setup.hunks, "revert": setup.revert},
    }
    if setup.builds:
        checks = {"CHECKS": "1"} if setup.question == "build" else {}
        recipe["build"] = {**BUILDERS[setup.builder], "env": checks}
    return recipe


def _write_archives(story, setup, folder):
    folder.mkdir(exist_ok=True)
    for commit in archived(story, setup):
        content = " ".join(sorted(story.marks_at(commit))).encode() + b"\n"
        entry = tarfile.TarInfo("marks")
        entry.size = len(content)
        with tarfile.open(folder / f"{commit}.tar", "w") as archive:
            archive.addfile(entry, io.BytesIO(content))
    return f"{folder}/{{commit}}.tar"
