from pathlib import Path

import pytest

from bisector.recipe.loading import recipe_from
from bisector.repro.log_paths import LogPaths
from tests.support.history import History
from tests.support.running import investigate


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("/var/c/w/source/a.c:3: in /var/c/w/source.", "a.c:3: in .."),
        ("-I/var/c/w/source/inc \x1b[1m/var/c/w/source/.x", "-Iinc \x1b[1m.x"),
        ("/var/c/w/build/app /var/c/w/build", "$BISECTOR_BUILD/app $BISECTOR_BUILD"),
        ("/var/c/w/sources/a", "$BISECTOR_CACHE/w/sources/a"),
        ("/var/cc/a /opt/var/c/a /usr/lib/x.so", "/var/cc/a /opt/var/c/a /usr/lib/x.so"),
        ("...ace/copy/var/c/w/source/a.lua:9:", "...ace/copy/a.lua:9:"),
        ("...opy/var/c/w/source/a.lua:9:", "...opy/a.lua:9:"),
        (f"{Path.home()}/.cargo/x.rs", "~/.cargo/x.rs"),
    ],
)
def test_only_whole_folders_are_shortened(text, short):
    recipe = recipe_from(
        {
            "issue": "a",
            "source": {"repo": "/", "good": "a", "bad": "b"},
            "repro": {"command": ["true"]},
        }
    )
    variables = {"BISECTOR_CACHE": Path("/var/c"), "BISECTOR_BUILD": Path("/var/c/w/build")}
    assert LogPaths(recipe, Path("/var/c/w/source"), variables).shorten(text) == short


def test_a_write_up_shows_no_folder_of_this_machine_in_its_logs(tmp_path):
    app = History(tmp_path / "app")
    good, bad = app.commit(files={"state": "good"}), app.commit(files={"state": "bad"})
    script = tmp_path / "issue/repro.sh"
    script.parent.mkdir()
    script.write_text("echo $0 $PWD/state $BISECTOR_BUILD/app $TMPDIR/x; grep -q good state")
    (finding,) = investigate(tmp_path, app, good, bad, ["sh", str(script)]).findings
    line = "repro.sh state $BISECTOR_BUILD/app $TMPDIR/x"
    assert finding.failing_log.strip() == finding.passing_log.strip() == line
    assert finding.failure == f"{line} (exit status 1)"
    assert {log.read_text().strip() for log in tmp_path.glob("out/test/logs/*")} == {line}
