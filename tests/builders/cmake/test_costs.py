"""The prices of slim, whole and clean builds."""

import pytest

from bisector.builders import builder_for
from bisector.builders.cmake.planner import Feedback
from bisector.builders.cmake.slim.growing import Correction
from bisector.builders.costs import Measures
from bisector.context import Context, Options
from bisector.git.ranges import CommitRange, RepoLocation
from bisector.model import Grade, Observation, Outcome
from bisector.recipe.loading import recipe_from
from bisector.search.line import Line, Tally
from bisector.store.cache import Cache
from bisector.store.database import Database
from tests.support.history import History
from tests.support.running import Recorder


def test_a_proof_pays_for_what_slim_builds_left_out_and_the_next_issue_knows_it(tmp_path):
    history = History(tmp_path / "repo")
    files = ["hot.h", "kept0.c", "hot.h"]
    commits = [history.commit("Change", {file: str(n)}) for n, file in enumerate(files)]
    source = {"repo": str(history.done()), "good": commits[0], "bad": commits[-1]}
    recipe = recipe_from({"source": source, "repro": {"command": "true"}, "build": {}})
    kept = {f"kept{n}.c": (200.0, [f"kept{n}.c", "hot.h"]) for n in range(4)}
    left_out = tuple(f"spared{n}.c" for n in range(6))
    cache = Cache(tmp_path / "cache")
    with Context(cache, Options(), Recorder()) as context, Database(cache) as database:
        span = CommitRange(RepoLocation(context.mirrors.updated(source["repo"])), commits)
        builder = builder_for(context, recipe)
        builder.planner(database, "first issue").record(
            Observation(commits[0], Grade.QUICK, Outcome.PASS, slim=True, inputs="read"),
            Feedback(Measures(kept, 0, left_out, jobs=2), Correction(frozenset(left_out))),
        )
        planner = builder.planner(database, "next issue")

        def prices(grade, finished=()):
            line = Line(3, dict.fromkeys(finished, Tally(passes=1)), True)
            return pytest.approx(list(planner.price(span, line, grade, 1).build), abs=2)

        # Each unit takes 100 s on two cores. A clean build adds 5 s for each, compiled or not.
        assert prices(Grade.QUICK) == [0, 100, 400]
        assert prices(Grade.SLIM_PROOF) == [20, 120, 420]
        assert prices(Grade.PROOF) == [650, 750, 1050]
        assert prices(Grade.PROOF, finished=[1]) == [50, 0, 1050]

        # Whether the build fails, or what it prints, may depend on any file.
        assert planner.shortcut(Grade.QUICK, [], None)
        blaming = recipe_from({"source": source, "repro": {"blame_build": True}, "build": {}})
        whole = builder_for(context, blaming).planner(database, "another issue")
        assert whole.shortcut(Grade.QUICK, [], None) is None
