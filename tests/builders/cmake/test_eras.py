import pytest

from bisector.errors import UsageError
from bisector.recipe.layers import in_eras
from bisector.recipe.loading import recipe_from
from tests.support.projects import APP, cmake_lists, main_c, project, tune
from tests.support.running import investigate

OLD_TOOLS = ["gxx_linux-64=7.5", "sysroot_linux-64=2.17", "cmake=3.18"]
# CMake 4 refuses this policy's old behaviour, and CMake 3.18 the newer minimum version.
OLD_LISTS = cmake_lists("cmake_policy(SET CMP0026 OLD)")
NEW_LISTS = cmake_lists(minimum="4.0")


def needing(compiler, body=""):
    return {"src/main.c": main_c(body, f"#if !({compiler})\n#error another compiler\n#endif")}


@pytest.mark.network
def test_a_history_that_needs_two_compilers_and_two_cmakes(tmp_path):
    old, new = "__GNUC__ == 7", "__GNUC__ > 7"
    app = project(tmp_path / "app", files={"CMakeLists.txt": OLD_LISTS, **needing(old)})
    good = app.heads["main"]
    culprit = app.commit(files=needing(old, "abort();"))
    app.tag("modern", app.commit(files={"CMakeLists.txt": NEW_LISTS, **needing(new, "abort();")}))
    tune(app, 1)

    blind = investigate(tmp_path, app, good, "main", APP, build={})
    assert blind.findings[0].commit is None

    build = {"eras": [{"name": "old", "until": "modern", "conda": OLD_TOOLS}], "slim": False}
    result = investigate(tmp_path, app, good, "main", APP, build=build)
    assert (result.findings[0].commit, result.findings[0].warnings) == (culprit, [])
    assert not any(row.untestable for row in result.evidence)
    assert len(result.machine.toolchains) == 2
    assert any(tools.startswith("GCC 7.5.0, CMake 3.18") for tools in result.machine.toolchains)


@pytest.mark.parametrize(
    "spec", ["conda-forge::cmake=3.10", "conda-forge/linux-64::cmake", "CMake <3.11"]
)
def test_an_eras_package_replaces_the_one_of_that_name(spec):
    source = {"repo": ".", "good": "a", "bad": "b"}
    build = {"conda": ["cmake=3.18", "cmake-format"], "eras": [{"name": "old", "conda": [spec]}]}
    recipe = recipe_from({"source": source, "repro": {"command": ["true"]}, "build": build})
    assert in_eras(recipe, [0]).build.conda == [spec, "cmake-format"]


def test_a_patch_is_applied_where_it_fits_and_is_listed(tmp_path):
    app = project(tmp_path / "app", files={"src/old.c": "rotten\n"})
    good = app.heads["main"]
    culprit = app.commit(files={"src/main.c": main_c("abort();")})
    app.commit(files={"src/old.c": "int mended_upstream;\n"})
    patch = tmp_path / "rot.patch"
    patch.write_text("--- a/src/old.c\n+++ b/src/old.c\n@@ -1 +1 @@\n-rotten\n+int patched;\n")
    result = investigate(tmp_path, app, good, "main", APP, build={"patches": [patch]})
    assert (result.findings[0].commit, result.findings[0].patches) == (culprit, ["rot.patch"])
    assert "rot.patch" in (tmp_path / "out/test/report.md").read_text()
    patch.write_text("--- a/src/old.c\n+++ b/src/old.c\n@@ -1,9 +1 @@\ngarbage\n")
    with pytest.raises(UsageError, match="is not a patch"):
        investigate(tmp_path, app, good, "main", APP, build={"patches": [patch]})


def test_a_commit_is_not_named_for_what_its_era_does(tmp_path):
    files = {"src/main.c": main_c("if (LEVEL) abort();")}
    app = project(tmp_path / "app", "add_definitions(-DLEVEL=${LEVEL})", files)
    good = app.heads["main"]
    app.tag("v2", tune(app, 1)[0])

    def with_era(since):
        era = {"name": "strict", "since": since, "options": {"LEVEL": 1}}
        build = {"options": {"LEVEL": 0}, "eras": [era]}
        return investigate(tmp_path, app, good, "main", APP, build=build)

    (finding,) = with_era("v2").findings
    assert finding.commit is None
    assert "The settings may be the cause, so it is not named" in finding.warnings[0]
    with pytest.raises(UsageError, match="Did you mean 'v2'"):
        with_era("v22")
