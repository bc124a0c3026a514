import os
import shutil

import pytest

from bisector.errors import UsageError
from bisector.recipe.contents import local_paths, recipe_digest, repro_digest, repro_paths
from bisector.recipe.loading import load_recipe, recipe_from
from bisector.recipe.suite import find_recipe, recipe_folders, shipped_suite, suite_folder
from bisector.recipe.toml_file import RECIPE_LIMIT

RECIPE = """\
issue = "7"
title = "Crash à l'été"

[source]
repo = "https://example.org/app.git"
good = "v1.0"
bad = "v1.1"

[repro]
command = ["./repro.sh"]
signatures = ["heap corrupted"]
timeout = 300
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BISECTOR_RECIPES", raising=False)
    folder = tmp_path / "mes recettes é" / "7"
    folder.mkdir(parents=True)
    (folder / "repro.sh").write_text("true\n")
    (folder / "recipe.toml").write_text(RECIPE)
    return folder


def load(folder, text=RECIPE, encoding="utf-8"):
    (folder / "recipe.toml").write_bytes(text.encode(encoding))
    return load_recipe(folder)


@pytest.mark.parametrize(
    ("written", "stored"), [('"v1.0"', "v1.0"), ('["v1.0"]', "v1.0"), ('["a", "b"]', ["a", "b"])]
)
def test_a_lone_good_end_is_stored_as_text(folder, written, stored):
    source = load(folder, RECIPE.replace('"v1.0"', written)).source
    assert source.model_dump(mode="json", warnings="error")["good"] == stored


def test_paths_start_at_the_recipes_folder(folder):
    recipe = load_recipe(folder)
    assert recipe.repro.command == [str(folder / "repro.sh")]
    assert repro_paths(recipe) == [folder, folder / "repro.sh"]


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "[[{}]]", "x = {{ y = 1, {} = 1 }}"])
@pytest.mark.parametrize("part", ["a.", '"a" . ', "'a'."])
def test_a_key_of_very_many_parts_is_refused_unparsed(folder, form, part):
    key = part * (200_000 // len(part)) + "a"
    with pytest.raises(UsageError, match="line 13: a key has more than 64 dotted parts"):
        load(folder, RECIPE + form.format(key))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_as_people_save_it(folder, encoding, ending):
    assert load(folder) == load(folder, RECIPE.replace("\n", ending), encoding)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("300", '"5m"'),
        ("300", '"4 min 60s"'),
        ('"7"', "7"),
        ('"7"', '"#7"'),
        ('issue = "7"', ""),
        ('["./repro.sh"]', '"./repro.sh"'),
        ('["heap corrupted"]', '"heap corrupted"'),
    ],
)
def test_as_people_type_it(folder, clean, typed):
    expected, recipe = load(folder), load(folder, RECIPE.replace(clean, typed))
    assert recipe == expected
    assert recipe_digest(recipe) == recipe_digest(expected)


@pytest.mark.parametrize(
    ("right", "wrong", "line", "said"),
    [
        ("signatures", "signature", 11, "Did you mean 'signatures'?"),
        ("[repro]", "[rerpo]", 9, "Did you mean 'repro'?"),
        ('issue = "7"', "timeout = 3", 1, "belongs under [repro]"),
        ('issue = "7"', "```toml", 1, "Markdown fence"),
        ("300", '"soon"', 12, "not a positive duration"),
        ("300", "5m", 12, 'Write timeout = "5m"'),
        ('"v1.1"', "1.10", 7, "put it in quotes"),
        ('"v1.1"', "\u201cv1.1\u201d", 7, "curly quotes"),
        ("bad = ", "bad =\u00a0", 7, "no-break space"),
        ("bad = ", "good = ", 7, "given twice"),
        ("heap corrupted", "free(", 11, r"write 'free\('"),
        ("heap corrupted", r"size \d", 11, "single quotes"),
        ("heap corrupted", r"\bheap", 11, "single quotes"),
        ("heap corrupted", "heap|", 11, "matches every output"),
        ("timeout = 300", 'files = [\n"repro.sh",\n"repro.hs"]', 14, "Did you mean 'repro.sh'?"),
        ("./repro.sh", "./repor.sh", 10, "Did you mean 'repro.sh'?"),
        ("https://", "", 5, "write https://example.org"),
        ('issue = "7"', 'extends = "recipe.toml"', 1, "circle"),
        ('issue = "7"', 'extends = "../8/recipe.toml"', 1, "does not exist"),
        ('issue = "7"', "format = 2", 1, "Upgrade"),
        ('"7"', '"../7"', 1, "cannot name a folder"),
        ('bad = "v1.1"', "", None, "needs `source.bad` too"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_cure(folder, right, wrong, line, said):
    with pytest.raises(UsageError) as caught:
        load(folder, RECIPE.replace(right, wrong))
    assert (f"recipe.toml, line {line}:" if line else "recipe.toml:") in str(caught.value)
    assert said in str(caught.value)


def test_what_is_no_recipe_is_refused(folder):
    with pytest.raises(UsageError, match="larger than the limit of 256 KiB"):
        load(folder, RECIPE + "#" * RECIPE_LIMIT)
    os.mkfifo(folder / "pipe")
    with pytest.raises(UsageError, match="is a pipe"):
        load_recipe(folder / "pipe")
    with pytest.raises(UsageError, match=r"Did you mean 'recipe\.toml'"):
        load_recipe(folder / "recipe.tmol")


def test_shared_settings_merge_and_keep_their_own_paths(folder):
    shared, patch = folder.parent / "shared.toml", folder.parent / "old.patch"
    patch.write_text("a")
    shared.write_text('[repro]\ntimeout = 9\nenv.A = true\n[build]\npatches = "old.patch"\n')
    recipe = load(folder, f'extends = "../shared.toml"\n{RECIPE}env.B = 2')
    assert (recipe.repro.timeout, recipe.repro.env) == (300, {"A": "1", "B": "2"})
    assert patch in local_paths(recipe)
    before = recipe_digest(recipe), repro_digest(recipe)
    patch.write_text("b")
    assert recipe_digest(recipe) != before[0]
    assert repro_digest(recipe) == before[1]
    shared.write_text("\n[build]\njobs = 0")
    with pytest.raises(UsageError, match=r"shared\.toml, line 3: `build\.jobs`"):
        load_recipe(folder)


def test_digests_follow_content_and_not_place(folder, tmp_path):
    before = recipe_digest(load_recipe(folder))
    moved = shutil.copytree(folder, tmp_path / "elsewhere")
    assert recipe_digest(load(moved, RECIPE + '[hints]\nfiles = "a.c"')) == before
    assert recipe_digest(load(moved, RECIPE.replace("v1.1", "v1.2"))) != before
    (moved / "helper.py").write_text("")
    assert recipe_digest(load(moved)) != before
    (folder / "repro.sh").write_text("exit\n")
    assert recipe_digest(load_recipe(folder)) != before


def test_options_start_at_the_current_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    source = {"repo": "..", "good": "a", "bad": "b"}
    recipe = recipe_from({"source": source, "repro": {"command": ["sh", "repro.sh", "absent"]}})
    assert recipe.source.repo == str(folder.parent)
    assert recipe.repro.command == ["sh", str(folder / "repro.sh"), "absent"]


@pytest.mark.parametrize(
    ("asked", "name"),
    [
        ("#10994", "10994"),
        ("mxnet-396", "MXNET-396"),
        ("https://github.com/apache/mxnet/issues/10994#issuecomment-1", "10994"),
        ("https://issues.apache.org/jira/browse/MXNET-396?page=all", "MXNET-396"),
    ],
)
def test_an_issue_by_any_name(folder, asked, name):
    assert find_recipe(asked) == shipped_suite() / name


def test_a_wrong_issue_or_suite(folder):
    with pytest.raises(UsageError, match="Did you mean '10994'"):
        find_recipe("10949")
    with pytest.raises(UsageError, match="Did you mean 'mes recettes é'"):
        suite_folder(folder.parent.with_name("mes recettes"))


def test_a_script_that_is_not_beside_the_recipe_is_the_checkouts(folder):
    assert load(folder, RECIPE.replace("repro.sh", "check.sh")).repro.command == ["./check.sh"]


def test_a_suite_is_in_numerical_order(folder):
    shutil.copytree(folder, folder.with_name("10"))
    assert [each.name for each in recipe_folders(folder.parent)] == ["7", "10"]


@pytest.mark.parametrize("end", ["v1.0", "v1.1"])
def test_an_end_may_be_a_whole_number(folder, end):
    source = load(folder, RECIPE.replace(f'"{end}"', "1234567")).source
    assert "1234567" in (source.good, source.bad)


@pytest.mark.parametrize("end", ["v1.0", "v1.1"])
@pytest.mark.parametrize("bare", ["1.2", "2024-03-01", "2024-03-01T14:30:00"])
def test_an_end_that_is_no_text_is_sent_back_for_quotes(folder, end, bare):
    with pytest.raises(UsageError, match=r"without quotes this is .*; put it in quotes"):
        load(folder, RECIPE.replace(f'"{end}"', bare))


def test_an_empty_build_command_asks_for_text(folder):
    with pytest.raises(UsageError, match="text that is not empty"):
        load(folder, RECIPE + '[build]\ncommand = ""\n')


def test_options_are_the_top_layer(folder, tmp_path):
    for file in (folder / "own.txt", tmp_path / "typed.txt"):
        file.touch()
    load(folder, RECIPE + 'files = "own.txt"\nmanual = true')
    given = {"files": ["typed.txt"], "signatures": ["other"], "compare_output": True}
    repro = load_recipe(folder, {"repro": given}).repro
    assert repro.files == [folder / "own.txt", folder, tmp_path / "typed.txt"]
    assert (repro.signatures, repro.selected) == (["other"], ["compare_output"])
    with pytest.raises(UsageError, match=r"^--timeout: 'soon' is not"):
        load_recipe(folder, {"repro": {"timeout": "soon"}})


def test_options_complete_a_recipe(folder):
    (folder / "recipe.toml").write_text('[repro]\ncommand = "./repro.sh"')
    recipe = load_recipe(folder, {"source": {"repo": "https://example.org/a", "bad": "v2"}})
    assert (recipe.source.bad, recipe.repro.command) == ("v2", [str(folder / "repro.sh")])


ERAS = '[build]\noptions."A:BOOL" = 1\n[[build.eras]]\nname = "old"\noptions = { A = 2, B = 2 }\n'


def test_cmake_options_override_every_era(folder):
    load(folder, RECIPE + ERAS)
    build = load_recipe(folder, {"build": {"options": {"A": "3"}}}).build
    assert (build.options, build.eras[0].options) == ({"A": "3"}, {"A": "3", "B": "2"})


def test_a_build_command_replaces_the_cmake_keys_below_it(folder):
    load(folder, RECIPE + ERAS)
    build = load_recipe(folder, {"build": {"command": "make"}}).build
    assert (build.command, build.options, build.eras[0].options) == ("make", {}, {})


@pytest.mark.parametrize(
    ("keys", "unread"),
    [
        ("network = true", "network"),
        ('command = "make"\ntargets = "app"', "targets"),
        ('command = "make"\n[[build.eras]]\nname = "old"\noptions.A = 1', "options"),
    ],
)
def test_a_build_key_that_nothing_would_read_is_refused(folder, keys, unread):
    with pytest.raises(UsageError, match=f"line 13: `build.{unread}` is for"):
        load(folder, f"{RECIPE}[build]\n{keys}")
