"""A write-up never replaces or removes a file of the user's."""

import pytest

from bisector.errors import UsageError
from bisector.report.saving import own_index
from tests.support.history import History
from tests.support.running import investigate


@pytest.fixture
def search(tmp_path):
    history = History(tmp_path / "app")
    ends = [history.commit(files={"state": state}) for state in ("good", "bad")]
    (tmp_path / "out/test").mkdir(parents=True)
    return lambda: investigate(tmp_path, history, *ends, "grep -q good state")


@pytest.mark.parametrize("name", ["report.md", "report.html", "bisect.log", "hunks.patch"])
def test_a_file_in_the_way_is_refused_before_any_run(tmp_path, search, name):
    (tmp_path / "out/test" / name).write_text("mine")
    with pytest.raises(UsageError, match="did not write it"):
        search()
    assert [file.read_text() for file in (tmp_path / "out/test").iterdir()] == ["mine"]
    assert not (tmp_path / "cache/bisector.sqlite").exists()


def test_edits_and_other_files_survive_the_next_write_up(tmp_path, search):
    folder = tmp_path / "out/test"
    search()
    page = (folder / "report.md").read_text()
    (folder / "report.md").write_text("my edits")
    (folder / "logs/0123456789ab.log").write_text("my log")
    search()
    assert (folder / "report.md").read_text()[:40] == page[:40]
    assert (folder / "report.edited-1.md").read_text() == "my edits"
    assert (folder / "logs/0123456789ab.log").read_text() == "my log"
    (folder / ".bisector-files.json").unlink()
    assert search().state == "answered"


def test_a_sites_own_index_is_refused(tmp_path):
    (tmp_path / "index.html").write_text("my site")
    with pytest.raises(UsageError, match="did not write it"):
        own_index(tmp_path)
