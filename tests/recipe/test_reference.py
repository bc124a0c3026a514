"""The published schema and the manual keep up with the keys."""

import json
import re
from pathlib import Path

from bisector.recipe.loading import load_recipe
from bisector.recipe.schema import json_schema

DOCS = Path(__file__).resolve().parents[2] / "docs"
MANUAL = (DOCS / "recipes.md").read_text(encoding="utf-8")


def test_the_published_schema_is_current():
    published = json.loads((DOCS / "recipe.schema.json").read_text(encoding="utf-8"))
    assert published == json_schema(), "docs/recipes.md ends with the command that writes it"


def test_the_manual_has_a_row_for_every_key():
    schema = json_schema()
    keys = {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}
    first_cells = " ".join(re.findall(r"(?m)^\| (.+?) \|", MANUAL))
    assert keys - set(schema["properties"]) - set(re.findall(r"`(\w+)`", first_cells)) == set()
    assert all(re.search(rf"`\[?{key}\]?`", MANUAL) for key in schema["properties"])


def test_the_manuals_examples_make_one_recipe(tmp_path):
    examples = re.findall(r"(?s)```toml\n(.*?)```", MANUAL)
    (tmp_path / "recipe.toml").write_text("\n".join(examples), encoding="utf-8")
    recipe = load_recipe(tmp_path)
    assert (recipe.source.good, recipe.releases.package) == ("v1.0", "app")
    assert recipe.build.eras[0].until == "v1.1"
