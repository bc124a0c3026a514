"""Markdown is read back with cmark-gfm, the parser that GitHub uses."""

import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from typing import get_args

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bisector.report.result import Evidence, Result, RevertSummary, Status, read_result
from bisector.report.saving import write_up
from bisector.report.terminal import format_answer
from bisector.text import printable
from tests.support import results
from tests.support.results import AWKWARD, WEB, html, markdown, sha


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.open = [], [], []
        self.text = self.live_text = ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.open.append(tag)
        if tag != "code" and tag != "a":
            self.tags.append(tag)
        if tag == "a":
            self.links.append(dict(attributes)["href"])

    def handle_endtag(self, tag):
        while self.open.pop() != tag:
            pass

    def handle_data(self, data):
        if "style" not in self.open:
            self.text += data
        # What a forge searches for mentions and references.
        self.live_text += " " if {"code", "a"} & set(self.open) else data


def as_posted(result):
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES  # Raw HTML would show.
    return Page(cmarkgfm.github_flavored_markdown_to_html(markdown(result), options))


@pytest.fixture(params=["markdown", "html"])
def read(request):
    return as_posted if request.param == "markdown" else lambda result: Page(html(result))


def test_write_up_leaves_three_files_and_the_result_reads_back(tmp_path):
    folder = tmp_path / "new folder"
    write_up(results.answered(), folder)
    write_up(result := results.saying(AWKWARD), folder)
    assert {path.name for path in folder.iterdir()} == {"result.json", "report.md", "report.html"}
    assert read_result((folder / "result.json").read_bytes(), "it") == result
    assert (folder / "report.md").read_text("utf-8") == markdown(result)
    assert (folder / "report.html").read_text("utf-8") == html(result)


def test_the_parts_come_in_order(read):
    text = read(results.answered()).text
    parts = [
        "Broken by",
        "Allocate the pooling workspace",
        "Pull request",
        "Backported as",
        "killed by SIGABRT",
        "In submodule",
        "What weakens this answer",
        "slim builds only",
        "+  if (ctx.is_training)",
        "The commit fails",
        "Its parent passes",
        "backward: ok",
        "1 revision could not be tested",
        "Verdict",
        "did not compile",
        "Example CPU",
        "GCC 7.5",
        "25 builds",
        "bisector run --issue 1207",
    ]
    assert sorted(parts, key=text.index) == parts
    assert "What to try next" not in text


def test_commits_and_pull_requests_link_to_their_own_forge(read):
    assert set(read(results.answered()).links) >= {
        *(f"{WEB}/commit/{sha(name)}" for name in ("cause", "merge", "backport", "original")),
        *(f"{WEB}/pull/{number}" for number in (412, 431, 977, 980)),
        f"{WEB}/compare/{sha('1.0.1')}...{sha('1.1.0')}",
        f"https://github.com/example/kernels/commit/{sha('inner')}",
        "https://github.com/example/kernels/pull/55",
    }


def test_a_commit_that_was_only_probed_gets_no_cross_reference():
    page = as_posted(results.answered())
    assert "(#398)" in page.text
    assert "398" not in page.live_text
    assert f"{WEB}/pull/398" not in page.links


def test_before_a_fix_it_is_the_parent_that_fails(read):
    fix = results.fixed_by().model_copy(update={"failing_log": "boom"})
    text = read(results.answered(findings=[fix])).text
    assert re.search(r"Its parent fails\s+boom\s+The commit passes\s+\(no output", text)


@pytest.mark.parametrize("status", [each for each in get_args(Status) if each != "found"])
def test_every_inconclusive_status_says_what_to_try_next(read, status):
    page = read(results.inconclusive(status))
    assert re.search(r"What to try next\s+[A-Z].{40}", page.text)
    own = read(results.inconclusive(status, advice=["Raise `--timeout`."]))
    assert re.search(r"What to try next\s+Raise --timeout\.", own.text)


@pytest.mark.parametrize("state", ["inconclusive", "unfinished"])
def test_so_does_a_result_with_nothing_in_it(read, state):
    assert "What to try next" in read(Result(issue="1", state=state)).text


def test_awkward_text_comes_out_as_written(read):
    page = read(results.saying(AWKWARD))
    tame = read(results.saying(re.sub(".+", "tame", AWKWARD)))
    assert page.tags == tame.tags
    assert printable(AWKWARD) in page.text  # A log, line for line.
    assert " ".join(printable(AWKWARD).split())[:199] in page.text  # A subject.
    assert "caf\ufffd" in page.text
    assert "\x1b" not in page.text
    assert all(link.startswith(("https://github.com/example/", "./")) for link in page.links)


PIECES = [*"`*_[]()<>&|\\~!#@$:-+=./ \n\ta1", "```", "~~~", "\\|", "<b>", "&#64;", "@me", "#12"]
PIECES += ["GH-", "www.", "http://", "x.org", "1. ", "[^1]", "[x] ", "\x1b[0m", "\udcff", "\u2028"]
TAME = as_posted(results.saying("a"))


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example(AWKWARD)
@example("www. ")
def test_no_text_adds_markup_or_pings_anyone(text):
    for placed in (f"{text}a", f"a{text}"):
        page = as_posted(results.saying(placed))
        assert page.tags == TAME.tags
        assert set(page.links) == set(TAME.links)
        assert not re.search(r"@|#\d|GH-\d|\$|:\w+:|://", page.live_text)


def test_runs_of_backticks_beyond_the_parsers_limits_stay_inside():
    result = results.answered(signatures=["`" * 100 + " @me"])
    result.findings[0].failing_log = "`" * 300 + "\n@me"
    page = as_posted(result)
    assert page.tags == as_posted(results.answered()).tags
    assert (page.text.count("@me"), page.live_text.count("@")) == (3, 0)


def test_credentials_and_links_that_are_not_web_pages_are_left_out():
    url = "https://me:s3cret@example.org/r.git"
    result = results.answered(repository=url, command=["--repo", url], url="javascript:void(0)")
    result.findings[0].failing_log = f"cannot fetch {url}"
    for text in (markdown(result), html(result)):
        assert "--repo https://example.org/r.git" in text
        assert "s3cret" not in text
        assert "javascript" not in text


def test_the_command_survives_a_shell():
    words = ["it's", "a b", "$HOME", "two\nlines", "caf\udce9", "é", ""]
    text = markdown(results.answered(command=["printf", "%s\\0", *words]))
    command = re.search(r"```sh\n(.*)\n```", text, re.DOTALL)[1]
    printed = subprocess.run(["bash", "-c", command], capture_output=True, check=True).stdout
    assert printed.decode(errors="surrogateescape").split("\0")[:-1] == words


def test_a_long_write_up_is_shortened_and_keeps_every_part():
    evidence = [Evidence(revision=sha(at), subject="é" * 200, passes=1) for at in range(600)]
    result = results.answered(evidence=evidence)
    result.findings[0].failing_log = "start\n" + "noise\n" * 100_000 + "the crash"
    assert len(markdown(result).encode()) <= 65_536
    text = as_posted(result).text
    for part in ("start\nnoise", "the crash", "more in report.html", "bisector run --issue 1207"):
        assert part in text


@pytest.mark.parametrize("unit", ["\U0001f600", "`@a", "<\n"])
def test_a_comment_fits_whatever_the_input(unit):
    result = results.saying(unit * 6000)
    result.web = "https://example.org/" + "&" * 1900
    result.findings *= 2
    text = markdown(result)
    assert len(text.encode()) <= 65_536
    page = Page(cmarkgfm.github_flavored_markdown_to_html(text))
    assert "Cut to fit" in page.live_text
    assert page.text.startswith("Broken by")
    assert "@" not in page.live_text


def test_the_first_screen_has_the_answer_its_proof_and_the_failure():
    finding = results.broken_by()
    finding.failure, finding.diff = "corrupted size vs. prev_size", "+code\n" * 100
    finding.failing_log = "noise\n" * 50 + results.CRASH + "noise\n" * 50
    finding.revert = RevertSummary(outcome="cures", summary="Reverting it cures the bug.")
    screen = markdown(results.answered(findings=[finding])).partition("<details>")[0]
    assert len(screen.splitlines()) <= 30
    for part in ("in 5 of 5 runs of", "0 of 5 runs of its parent", "#0 Pool", "cures"):
        assert part in screen
    assert "+code" not in screen


def test_nothing_is_said_twice_and_shared_patches_are_no_caveat(read):
    result = results.answered()
    for finding in result.findings:
        finding.notes, finding.patches, finding.proof = ["A note."], ["old.patch"], "whole"
    assert "caveat" not in read(result).text
    for finding in result.findings:
        finding.warnings = ["A doubt."]
    for text in (read(result).text, format_answer(result, Path("out"))):
        assert [text.count(part) for part in ("A note.", "old.patch", "A doubt.")] == [1, 1, 1]


def test_a_flaky_bug_is_called_flaky_and_a_few_passes_are_not_called_good():
    evidence = [Evidence(revision=sha(runs), passes=runs) for runs in (2, 20)]
    evidence.append(Evidence(revision=sha("cause"), bugs=2, passes=6))
    finding = results.broken_by().model_copy(update={"failure_rate": 0.25})
    text = markdown(results.answered(findings=[finding], evidence=evidence))
    assert "flaky: it shows in about 25% of runs" in text.splitlines()[0]
    assert "| too few runs | 0 of 2 |" in text
    assert "| good | 0 of 20 |" in text
