"""The manual's links lead somewhere, and its reference pages keep up with the product."""

import re
from pathlib import Path

import pytest
import typer.main

from bisector.cli.app import make_app
from bisector.report.result import Result

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def find_links(page):
    """List the file and the anchor of each relative link."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in targets]


def find_anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_quoted_words(name):
    quoted = re.findall(r"`([^`]+)`", read_prose(ROOT / "docs" / name))
    return set(re.findall(r"[\w-]+", " ".join(quoted)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    for file, anchor in find_links(page):
        assert file.exists()
        assert not anchor or anchor in find_anchors(file), f"{file.name}#{anchor}"


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in find_links(PAGES[0])}
    assert set(PAGES[1:]) - linked == set()


def test_every_option_of_run_is_listed():
    run = typer.main.get_command(make_app()).commands["run"]
    names = {name for each in run.params for name in (*each.opts, *each.secondary_opts)}
    options = {name for name in names if name.startswith("-")}
    assert "--good" in options
    assert options - find_quoted_words("cli.md") == set()


def test_every_field_of_a_result_is_listed():
    schema = Result.model_json_schema(mode="serialization")
    models = (schema, *schema["$defs"].values())
    fields = {field for model in models for field in model.get("properties", ())}
    assert "output_diff" in fields
    assert fields - find_quoted_words("results.md") == set()
