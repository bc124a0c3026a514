import pytest

from bisector.errors import UsageError
from bisector.git.checkout import Checkout
from bisector.git.project import Project, pin_changes
from bisector.git.trees import Trees
from bisector.model import Target
from bisector.progress import Progress
from bisector.recipe.loading import recipe_from
from bisector.recipe.schema import Replacement, Source
from tests.support.history import History, Link, git


@pytest.fixture
def app(tmp_path):
    return History(tmp_path / "app")


def replacing(old, new, *files, name="fix"):
    return Replacement(files=list(files or ["*"]), old=old, new=new, name=name)


def test_every_occurrence_is_replaced_in_the_named_files_only(app, check_out):
    commit = app.commit(files={"a.c": "x x\nx\n", "src/deep/b.c": "x", "c.h": "x"})
    files, out = check_out(app.done(), commit, replacements=[replacing("x", "xy", "*.c")])
    assert files == {"a.c": "xy xy\nxy\n", "src/deep/b.c": "xy", "c.h": "x"}
    assert out.patches == ("fix",)


def test_text_in_a_submodule_is_replaced(tmp_path, app, check_out):
    dep = History(tmp_path / "dep")
    dep.commit(files={"cpu.h": "throw;"})
    commit = app.commit(files={"3rd/dep": dep.done().pin(), "cpu.h": "throw;"})
    files, _ = check_out(app.done(), commit, replacements=[replacing("throw", "return", "*/cpu.h")])
    assert files == {"3rd/dep/cpu.h": "return;", "cpu.h": "throw;"}


def test_each_file_keeps_its_line_ends(app, check_out):
    commit = app.commit(files={"dos": "a\r\nb\r\nend\r\n", "unix": "a\nb\nend\n"})
    files, _ = check_out(app.done(), commit, replacements=[replacing("a\nb", "é\nc\nd")])
    assert files == {"dos": "é\r\nc\r\nd\r\nend\r\n", "unix": "é\nc\nd\nend\n"}


def test_replacements_see_what_patches_and_earlier_replacements_left(tmp_path, app, check_out):
    commit = app.commit(files={"a": "one\n", "gone": "two\n"})
    patch = tmp_path / "first.patch"
    patch.write_text(
        "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n"
        "diff --git a/gone b/gone\ndeleted file mode 100644\n"
        "--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-two\n"
    )
    edits = [replacing("two", "three", name="second"), replacing("three", "four", name="third")]
    files, out = check_out(app.done(), commit, [patch], edits)
    assert files == {"a": "four\n"}
    assert out.patches == ("first.patch", "second", "third")


def test_absent_text_changes_nothing_and_is_not_listed(app, check_out):
    commit = app.commit(files={"a": "text"})
    plain = check_out(app.done(), commit)
    assert check_out(app, commit, replacements=[replacing("other", "new")]) == plain


def test_modes_and_links_are_kept_and_the_content_key_changes(app, check_out):
    commit = app.commit(files={"old": "#!old", "link": Link("old")})
    _, before = check_out(app.done(), commit)
    _, after = check_out(app, commit, replacements=[replacing("old", "new")])
    assert after.files["link"] == before.files["link"]
    assert after.files["old"] != before.files["old"]
    assert after.files["old"].startswith("100755")
    assert after.tree != before.tree


def versions(app, *words):
    """Commits in which the middle line of `code` is each word in turn."""
    return [app.commit(files={"code": f"1\n2\n3\n{word}\n5\n6\n7\n"}) for word in words]


FIX = "--- a/code\n+++ b/code\n@@ -3,3 +3,3 @@\n 3\n-typo\n+fixed\n 5\n"


@pytest.mark.parametrize("how", ["patches", "cherry_pick"])
def test_a_change_is_applied_where_it_is_lacking_and_fits(tmp_path, app, invoke, how):
    older, lacking, fix = versions(app, "other", "typo", "fixed")
    (tmp_path / "fix.patch").write_text(FIX)
    given = {"patches": [tmp_path / "fix.patch"], "cherry_pick": [fix]}[how]
    checkout = Checkout(tmp_path)
    with invoke() as mirrors:
        trees = Trees(mirrors, Source(repo=str(app.done()), **{how: given}))
        for commit, word in [
            (lacking, "fixed"),
            (older, "other"),
            (fix, "fixed"),
            (lacking, "fixed"),
        ]:
            out = checkout.switch(trees.of(Target(commit)))
            assert (checkout.folder / "code").read_text().split()[3] == word
            assert (len(out.patches), len(out.left_out)) == (commit == lacking, commit == older)
            assert git(checkout.folder, "rev-parse", "HEAD") == commit


@pytest.mark.parametrize(
    "text",
    [
        FIX.replace("\n", "\r\n"),
        "\ufeff" + FIX,
        FIX.rstrip("\n"),
        "diff --git code code\n" + FIX.replace(" a/", " ").replace(" b/", " "),
        "From: Someone\nSubject: [PATCH] Fix\n\n---\n" + FIX + "-- \n2.39\n",
    ],
)
def test_a_patch_is_read_however_it_was_saved(tmp_path, app, invoke, text):
    (commit,) = versions(app, "typo")
    (tmp_path / "fix.patch").write_bytes(text.encode())
    with invoke() as mirrors:
        source = Source(repo=str(app.done()), patches=[tmp_path / "fix.patch"])
        tree = Trees(mirrors, source).of(Target(commit))
        assert "\nfixed\n" in tree.repositories[""][0].git("show", tree.files["code"][1])


def test_a_patch_may_rename_add_and_reach_into_a_submodule(tmp_path, app, invoke):
    dep = History(tmp_path / "dep")
    versions(dep, "typo")
    commit = app.commit(files={"dep": dep.done().pin(), "old": "text\n"})
    (tmp_path / "fix.patch").write_text(
        "diff --git a/old b/new\nsimilarity index 100%\nrename from old\nrename to new\n"
        "diff --git a/added b/added\nnew file mode 100755\n--- /dev/null\n+++ b/added\n"
        "@@ -0,0 +1 @@\n+x\n" + FIX.replace("/code", "/dep/code")
    )
    checkout = Checkout(tmp_path)
    with invoke() as mirrors:
        source = Source(repo=str(app.done()), patches=[tmp_path / "fix.patch"])
        out = checkout.switch(Trees(mirrors, source).of(Target(commit)))
    assert {"new", "added"} <= out.files.keys()
    assert "old" not in out.files
    assert "fixed" in (checkout.folder / "dep/code").read_text()


def test_ranges_are_read_as_git_reads_them_and_mistakes_are_refused(tmp_path, app, invoke):
    line, repo = app.commits(5), str(app.done())
    (tmp_path / "notes.txt").write_text("No patch.\n")
    with invoke() as mirrors:
        source = {"repo": repo, "skip": ["main~4", "main~2.."], "cherry_pick": ["main~3..main~1"]}
        recipe = recipe_from({"source": source | {"bad": "main"}, "repro": {"command": ["true"]}})
        assert Project(mirrors, recipe, Progress()).skipped == {line[0], *line[3:]}
        assert pin_changes(mirrors, recipe.source).cherry_pick == line[2:4]
        for wrong, cause in [
            ({"skip": ["main..main~1"]}, "holds no commit"),
            ({"skip": ["mian"]}, "no revision"),
            ({"cherry_pick": [line[0]]}, "no parent"),
            ({"patches": [tmp_path / "notes.txt"]}, "not a patch"),
        ]:
            with pytest.raises(UsageError, match=cause):
                pin_changes(mirrors, Source(repo=repo, **wrong))
