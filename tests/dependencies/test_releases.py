"""A release counts as affected only if it fails as the bug does."""

from tests.support.running import bisector, run_json

REPRO = ["--steady", "--", "python", "-c", "import app; assert app.OK, 'wrong total'"]


def verdicts(result):
    return {row["version"]: row["verdict"] for row in result["releases"]}


def test_a_release_that_cannot_import_todays_dependency_is_untestable(home, registry, app):
    registry.add_wheel("lib", "2.0", None, "new = 1")
    registry.add_wheel("app", "1.0", None, "from lib import old; OK = 1", requires=["lib"])
    registry.add_wheel("app", "1.1", None, "from lib import new; OK = 1", requires=["lib"])
    result = run_json(home, "--repo", app.done(), "--pypi", "app", "--releases-only", *REPRO)
    assert verdicts(result) == {"1.0": "untestable", "1.1": "good"}
    assert "gives no dates" in " ".join(result["findings"][0]["notes"])


def test_a_release_whose_tag_passes_is_not_affected(home, registry, app):
    """1.1 is broken only as it was published. The source breaks between 1.1 and 1.2."""
    commits = {}
    for version, in_source, published in [("1.0", 1, 1), ("1.1", 1, 0), ("1.2", 0, 0)]:
        commits[version] = app.commit(files={"app.py": f"OK = {in_source}  # {version}"})
        app.tag(version)
        registry.add_wheel("app", version, None, f"OK = {published}")
    result = run_json(home, "--repo", app.done(), "--pypi", "app", *REPRO)
    assert verdicts(result) == {"1.0": "good", "1.1": "untestable", "1.2": "bad"}
    assert result["findings"][0]["commit"] == commits["1.2"]


def test_a_release_that_fails_unlike_the_bad_end_is_not_affected(home, registry, app):
    for version, code in [("1.0", "OK = 1"), ("1.1", "OK = 1 // 0")]:
        app.commit(files={"app.py": code})
        app.tag(version)
        registry.add_wheel("app", version, None, code)
    app.commit(files={"app.py": "OK = 1"})
    culprit = app.commit(files={"app.py": "OK = 0"})
    result = run_json(home, "--repo", app.done(), "--pypi", "app", "--bad", "main", *REPRO)
    assert verdicts(result) == {"1.0": "good", "1.1": "untestable"}
    assert result["findings"][0]["commit"] == culprit


def test_the_ends_bound_the_releases_also_without_the_source(home, registry, app):
    for minor in range(20):
        registry.add_wheel("app", f"1.{minor}", None, f"OK = {minor != 3}")
    for minor in (2, 3):
        app.tag(f"v1.{minor}", app.commit())
    ends = ["--good", "v1.2", "--bad", "v1.3"]
    result = run_json(home, "--repo", app.done(), "--pypi", "app", "--releases-only", *ends, *REPRO)
    assert verdicts(result) == {"1.2": "good", "1.3": "bad"}


def test_advice_names_the_option_where_the_requirements_differ(home, app):
    good = app.commit(files={"requirements.txt": "lib<2", "app.py": "from os import gone"})
    app.commit(files={"requirements.txt": "lib>=2", "app.py": "OK = 0"})
    done = bisector(home, "run", "--repo", app.done(), "--good", good, "--bad", "main", *REPRO)
    assert "--install" in done.stdout + done.stderr
