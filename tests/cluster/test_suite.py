"""A red suite is swept on a cluster."""

import json

from tests.support.cluster import Cluster
from tests.support.history import History
from tests.support.running import bisector

# It runs just the wanted tests. Each fails if a file of its name exists.
RUNNER = """#!/bin/sh
names=$(cat "$BISECTOR_TESTS")
for name in ${names:-a b c}; do
  cases="$cases<testcase name='$name'>$([ -e "$name" ] && echo '<failure/>')</testcase>"
done
echo "<testsuite>$cases</testsuite>" > report.xml
"""


def test_each_culprit_is_found_by_a_worker(tmp_path):
    history = History(tmp_path / "app")
    good = history.commit(files={"runner": RUNNER})
    culprits = {name: history.commit(files={name: "\n"}) for name in "ca"}
    folder = tmp_path / "recipes/nightly"
    folder.mkdir(parents=True)
    (folder / "recipe.toml").write_text(
        f'[source]\nrepo = "{history.done()}"\ngood = "{good}"\nbad = "main"\n'
        '[repro]\ncommand = ["sh", "runner"]\njunit = "report.xml"\n[search]\nsteady = true\n'
    )

    with Cluster(tmp_path / "cluster") as cluster:
        cluster.add("worker")
        words = ("--recipes", folder.parent, "--scheduler", cluster.address)
        bisector(tmp_path, "sweep", *words, status=0)

    result = json.loads((tmp_path / "out/nightly/result.json").read_text())
    assert {each["tests"][0]: each["commit"] for each in result["findings"]} == culprits
    assert result["machine"]["workers"]
