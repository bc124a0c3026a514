"""What holds of every proof, whichever feature asks for it."""

import re
from pathlib import Path

import bisector
from bisector.report import remarks
from tests.support.running import investigate
from tests.support.scenarios import BUG, Stage

SOURCE = {path: path.read_text() for path in Path(bisector.__file__).parent.glob("engine/*.py")}


def test_only_one_function_makes_a_proof():
    makers = [path.name for path, text in SOURCE.items() for _ in re.findall(r"\bProof\(", text)]
    assert makers == ["proof.py"]


def test_each_kind_of_remark_has_its_words():
    kinds = {
        kind for text in SOURCE.values() for kind in re.findall(r'[rR]emark\(\s*"(.*?)"', text)
    }
    assert len(kinds) > 20
    assert kinds <= remarks._WORDS.keys()


def search_across_an_era(tmp_path, script):
    h = Stage(tmp_path / "app", longest=1)
    h.some()
    h.tag("v2", commit := h.commit("Pool buffers", BUG))
    h.some()
    build = {
        "command": 'echo "$NEW" > era',
        "eras": [{"name": "new", "since": "v2", "env": {"NEW": "1"}}],
    }
    tables = {"build": build, "search": {"steady": True, "revert": False}}
    return commit, investigate(tmp_path, h, h.root, "main", script, **tables).findings[0]


def test_a_commit_at_which_an_era_begins_is_proved_on_its_parents_settings(tmp_path):
    commit, finding = search_across_an_era(tmp_path, "[ ! -e bug ]")
    assert (finding.commit, finding.warnings) == (commit, [])


def test_it_is_not_named_for_what_the_era_does(tmp_path):
    commit, finding = search_across_an_era(tmp_path, "! grep -q 1 era")
    assert (finding.commit, finding.candidates) == (None, [commit])
    assert "so does the era" in finding.warnings[0]
