"""Record the samples of a release. This documents how they were made: never make them again.

    mkdir RELEASE && git archive COMMIT | tar -x -C RELEASE
    cp -r tests/compatibility RELEASE/tests
    cd RELEASE && python -m tests.compatibility.record COMMIT

COMMIT is a12db81 or 7e513bb. It runs on that release's code, so it alone here may import private
modules.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.compatibility import interface, sample
from tests.support.running import ROOT, user_environment

_RUN_AND_LOG_DIGESTS = """
import json
from bisector.store import files

def digest(*parts, original=files.digest):
    with open("digests.jsonl", "a") as log:
        text = json.dumps(parts, sort_keys=True, default=str)
        print(json.dumps([original(*parts), text]), file=log)
    return original(*parts)

files.digest = digest
from bisector.cli import main
main()
"""


def record_sweep(home, folder=sample.SWEPT):
    sample.lay_out(home, folder)
    run = partial(subprocess.run, cwd=home, env=user_environment(home), check=True, text=True)
    command = [sys.executable, "-c", _RUN_AND_LOG_DIGESTS]
    if folder == sample.QUESTIONS:
        run([*command, "run", *sample.BY_HAND], input="bad\ngood\ngood\n")
    run([*command, "sweep", "--recipes", home / "recipes"])
    with closing(sqlite3.connect(home / "cache/bisector.sqlite")) as connection:
        files = {"database.sql": "\n".join([*connection.iterdump(), "PRAGMA user_version = 1;\n"])}
    for file in set(home.glob("out/**/*.json")) - set(home.glob("out/app-*/*")):
        files[str(file.relative_to(home))] = file.read_text()

    # A digest depends on the machine if its text holds a fact, or another digest that does.
    placeholders = {value: name for name, value in sample.machine_facts(home).items()}
    keys = {}
    logged = (home / "digests.jsonl").read_text().splitlines()
    for key, text in dict(map(json.loads, logged)).items():
        if (portable := sample.replace_all(text, placeholders)) != text:
            placeholders[key] = f"<key {key[:6]}>"
            # A repository's name in the cache has only the start of its digest.
            placeholders[key[:10]] = f"<start of key {key[:6]}>"
            # So has the ID of a run without a recipe.
            placeholders[f"app-{key[:8]}"] = f"<ID with key {key[:6]}>"
            keys[placeholders[key]] = portable
    files = {name: sample.replace_all(text, placeholders) for name, text in files.items()}
    used = "".join(files.values())
    for name in reversed(list(keys)):
        used += keys[name] if name[1:] in used else ""
    write_json(
        folder / "keys.json", {name: text for name, text in keys.items() if name[1:] in used}
    )
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def record_interface(home):
    schema = json.loads((ROOT / "docs/recipe.schema.json").read_text())
    listing = {
        "command line": interface.list_command_line(home),
        "pytest": interface.list_pytest_options(home),
        "recipe keys": interface.list_schema_keys(schema),
        "api": interface.list_public_api(),
        "json": interface.list_json_fields(home),
    }
    write_json("interface.json", listing)


def record_full_result():
    from bisector.report.result import Result
    from tests.support.results import answered

    result = answered().model_dump()
    finding = result["findings"][0]
    change = {"kind": "first-fixed", "before": finding["parent"], "after": finding["details"]}
    finding["other_changes"] = [change | {"exact": False}]
    finding["candidate_details"] = [finding["details"]]
    present = {field[1:].replace("[]", "") for field in interface.list_fields(result)}
    assert not set(interface.list_schema_keys(Result.model_json_schema())) - present
    write_json("full_result.json", Result.model_validate(result).model_dump())


def write_json(name, value):
    (sample.SAMPLES / name).write_text(json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    os.environ.update(sample.compiler_variables())
    recorders = {
        "a12db81": [lambda _: record_full_result(), record_sweep, record_interface],
        "7e513bb": [partial(record_sweep, folder=sample.QUESTIONS)],
    }
    for record in recorders[sys.argv[1]]:
        with tempfile.TemporaryDirectory() as folder:
            record(Path(folder))
