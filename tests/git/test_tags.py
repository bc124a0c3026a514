import pytest

from bisector.git.names import match_tags


@pytest.mark.parametrize(
    ("version", "tags", "wanted"),
    [
        ("1.2", ["v1.2.0", "v1.2.1", "v11.2"], "v1.2.0"),
        ("1.2.0", ["rel_1_2_0"], "rel_1_2_0"),
        ("1.2", ["releases/1.2"], "releases/1.2"),
        ("1.2", ["1.2", "h5-app-v1.2", "other-1.2"], "h5-app-v1.2"),
        ("1.2", ["h5_app@1.2"], "h5_app@1.2"),
        ("1.2.post1", ["1.2", "1.2.post1"], "1.2.post1"),
        ("1.2rc1", ["v1.2-rc.1"], "v1.2-rc.1"),
        ("2020.1.3", ["2020-01-03"], "2020-01-03"),
        ("1.2", ["other-1.2", "v1.2rc1", "main"], None),
    ],
)
def test_a_version_finds_its_tag(version, tags, wanted):
    assert match_tags("h5-app", [version], tags).get(version) == wanted
