import json

from bisector.report.index import IndexRow, row_of, write_index
from tests.support import results
from tests.support.results import AWKWARD, WEB, sha


def test_a_row_holds_the_answer():
    row = row_of(results.answered())
    assert (row.state, row.affected) == ("answered", "1.1.0 to 1.2.1")
    assert row.first_bad.url == f"{WEB}/commit/{sha('cause')}"
    assert (row.first_fixed.submodule, row.first_fixed.caveats) == ("third_party/kernels", 1)


def test_rows_survive_json_whatever_they_hold():
    for row in (
        row_of(results.saying(AWKWARD)),
        IndexRow(issue="7", state="error", headline=AWKWARD),
        IndexRow(issue="8"),
    ):
        assert IndexRow.model_validate_json(row.model_dump_json()) == row


def test_the_index_lists_every_issue_and_what_changed(tmp_path):
    rows = [
        row_of(results.answered(issue="a #1")),
        row_of(results.releases_only()),
        IndexRow(issue="7", state="error", title=AWKWARD, headline="<b>unknown key"),
        IndexRow(issue="8"),
    ]
    write_index(rows, ["<i>7 failed"], tmp_path)

    data = json.loads((tmp_path / "index.json").read_text())
    assert (data["format"], data["changes"]) == (1, ["<i>7 failed"])
    assert [IndexRow.model_validate(row) for row in data["issues"]] == rows
    page = (tmp_path / "index.html").read_text("utf-8")
    assert page.count('<td data-column="Issue">') == 4
    assert 'href="./a%20%231/report.html"' in page
    assert "7/report.html" not in page.replace("1207/", "")
    for text in ("&lt;i&gt;7 failed", "&lt;b&gt;unknown key", "between 1.0.1 and", "not started"):
        assert text in page
    assert "<script" not in page


def test_an_empty_sweep(tmp_path):
    write_index([], [], tmp_path)
    assert "Nothing changed" in (tmp_path / "index.html").read_text("utf-8")
