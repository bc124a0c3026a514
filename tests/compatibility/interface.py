"""List what users can rely on, by asking the command line and the public API."""

import inspect
import json
import re
import shutil
import subprocess
import sys
import time

import bisector as package
from tests.compatibility.sample import SWEPT, lay_out
from tests.support.running import COMMAND, bisector, user_environment


def list_command_line(home, command=()):
    """Return every command and option that `--help` shows, such as "cache prune --json"."""
    text = bisector(home, *command, "--help", status=0).stdout
    commands = "".join(re.findall(r"(?im)^\w* ?commands:\n((?:  .*\n)*)", text))
    names = [" ".join(command)] if command else []
    for line in re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE):
        names += [" ".join([*command, flag]) for flag in re.findall(r"(?<!\S)--?\w[\w-]*", line)]
    for name in re.findall(r"^  (\w[\w-]*)", commands, re.MULTILINE):
        names += list_command_line(home, (*command, name))
    return names


def list_schema_keys(schema):
    """Return every key of a JSON Schema, such as "build.eras.until"."""

    def keys(node, prefix):
        if "$ref" in node:
            yield from keys(schema["$defs"][node["$ref"].rpartition("/")[2]], prefix)
        for other in [*node.get("anyOf", []), *filter(None, [node.get("items")])]:
            yield from keys(other, prefix)
        for name, value in node.get("properties", {}).items():
            yield prefix + name
            yield from keys(value, f"{prefix}{name}.")

    return sorted(set(keys(schema, "")))


def list_fields(value, path=""):
    """Return every field of a JSON value with its type, such as ".findings[].commit: string"."""
    if isinstance(value, dict):
        inner = [list_fields(item, f"{path}.{name}") for name, item in value.items()]
    elif isinstance(value, list):
        inner = [list_fields(item, f"{path}[]") for item in value]
    else:
        kinds = {str: "string", bool: "boolean", int: "number", float: "number"}
        return {path} if value is None else {path, f"{path}: {kinds[type(value)]}"}
    return {path}.union(*inner) - {""}


def list_pytest_options(home):
    command = [sys.executable, "-m", "pytest", "--help"]
    text = subprocess.check_output(command, cwd=home, env=user_environment(home), text=True)
    return re.findall(r"^  (--bisector[\w-]*)", text, re.MULTILINE)


def list_public_api():
    """Return the public names, the bases of the errors, and the arguments with their defaults."""
    names = list(package.__all__)
    for name in package.__all__:
        value = getattr(package, name)
        if inspect.isclass(value):
            bases = [base for base in value.__mro__[1:] if base.__name__ in [*names, "Exception"]]
            names += [f"{name} is a {base.__name__}" for base in bases]
            names += [f"{name}.{field}" for field in dir(value("cause")) if field[0] != "_"]
        elif callable(value):
            for position, argument in enumerate(inspect.signature(value).parameters.values()):
                place = "keyword" if argument.kind is argument.KEYWORD_ONLY else position
                default = "" if argument.default is argument.empty else f"={argument.default!r}"
                names.append(f"{name}({place}: {argument.name}{default})")
    # Python's own attributes of exceptions are no promise of ours.
    return [name for name in names if name.partition(".")[2] not in dir(Exception)]


def list_json_fields(home):
    """Run each command that prints JSON on a small project, and return the fields of each."""
    lay_out(home, SWEPT)
    # Without builds this is quick, and a repro on the source finds the bug all the same.
    (home / "recipes/app.toml").write_text('[source]\nrepo = "../app"\n')
    (home / "recipes/released/repro.sh").write_text(
        '! grep -qs heap main.c "$BISECTOR_BUILD/app.py"'
    )
    shutil.rmtree(home / "recipes/built")
    recipes = ["--recipes", home / "recipes"]
    search = [*recipes, "--confidence=0.6"]

    def ask(*words):
        return json.loads(bisector(home, *words, "--json").stdout)

    documents = {"sweep": ask("sweep", *search)}
    documents["index.json"] = json.loads((home / "out/index.json").read_text())
    documents["result"] = ask("run", *search, "--issue", "released")
    documents["dry-run"] = ask("run", *search, "--issue", "released", "--dry-run")
    documents["check"] = ask("check", *search, "released")
    documents["status"] = ask("status", *recipes)
    documents["doctor"] = ask("doctor")
    documents["cache"] = ask("cache")
    documents["cache prune"] = ask("cache", "prune", "--max-size", "0")
    fields = {name: list_fields(document) for name, document in documents.items()}
    # What is null depends on the moment, so these come without their types.
    running = list_fields({"running": _ask_during_a_sweep(home, lambda: ask("status")["running"])})
    fields["status"] |= {field for field in running if ":" not in field}
    return {name: sorted(found) for name, found in fields.items()}


def _ask_during_a_sweep(home, ask):
    (home / "slow/hangs").mkdir(parents=True)
    (home / "slow/hangs/recipe.toml").write_text(
        '[source]\nrepo = "../../app"\ngood = "v1.0"\nbad = "v2.0"\n[repro]\ncommand = "sleep 60"\n'
    )
    command = [*COMMAND, "sweep", "--recipes", home / "slow"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=home, env=user_environment(home), **quiet) as sweep:
        try:
            while not (answer := ask()) and sweep.poll() is None:
                time.sleep(0.1)
            return answer
        finally:
            sweep.terminate()
