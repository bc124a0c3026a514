"""`bisector demo`: a complete bisection of a generated project."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from bisector.cli import options as shared
from bisector.cli.searching import exit_status_of, run_and_print
from bisector.context import Options
from bisector.errors import UsageError
from bisector.git.command import WITHOUT_USER_CONFIG, git
from bisector.recipe.loading import load_recipe
from bisector.store.cache import Cache
from bisector.store.files import write_atomically

VERSION = 1

_RING_H = """\
struct ring { int *slots; unsigned size, next; };
struct ring ring_new(unsigned size);
void ring_push(struct ring *ring, int value);
"""
_RING_C = """\
#include <assert.h>
#include <stdlib.h>
#include "ring.h"

struct ring ring_new(unsigned size) {
  return (struct ring){calloc(size, sizeof(int)), size, 0};
}

void ring_push(struct ring *ring, int value) {
  assert(ring->next < ring->size);
  ring->slots[ring->next++] = value;
  %s
}
"""
_WRAP_BY_DIVIDING = "ring->next %= ring->size;"
_WRAP_TOO_LATE = "if (ring->next > ring->size) ring->next = 0;"
_CMAKE = """\
cmake_minimum_required(VERSION 3.16)
project(meter C)
file(GLOB sources src/*.c)
add_executable(meter ${sources} third_party/ring/ring.c)
target_include_directories(meter PRIVATE third_party/ring)
"""
_MAIN_C = """\
#include <stdio.h>
#include <stdlib.h>
#include "ring.h"

int main(int argc, char **argv) {
  struct ring recent = ring_new(4);
  for (int i = 1; i < argc; i++) ring_push(&recent, atoi(argv[i]));
  printf("took %d readings\\n", argc - 1);
}
"""
_RECIPE = """\
title = "meter aborts on its fifth reading"

[source]
repo = "../../app"
good = "v1.0"
bad = "v1.1"

[build]
targets = ["meter"]

[repro]
command = ["$BISECTOR_BUILD/meter", "3", "1", "4", "1", "5"]
signatures = ['Assertion .* failed', 'Assertion failed']
"""
_FILTERS = ("mean", "peak", "floor", "clamp", "scale", "offset", "smooth", "invert")


class _DemoRepository:
    """A repository whose commits have fixed dates, so that its hashes are the same everywhere."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._hours = 0
        folder.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *args: str) -> str:
        identity = {"NAME": "bisector demo", "EMAIL": "demo@example.org"}
        identity["DATE"] = f"{1_700_000_000 + self._hours * 3600} +0000"
        env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
        return git("-C", self._folder, *args, env=WITHOUT_USER_CONFIG | env).strip()

    def commit(self, subject: str, files: dict[str, str], pin: str = "") -> str:
        self._hours += 7
        for path, text in files.items():
            write_atomically(self._folder / path, text)
        self.git("add", "--", *files)
        if pin:
            (self._folder / "third_party/ring").mkdir(parents=True, exist_ok=True)
            self.git("update-index", "--add", "--cacheinfo", f"160000,{pin},third_party/ring")
        self.git("commit", "--quiet", "--message", subject)
        return self.git("rev-parse", "HEAD")


def write_demo(folder: Path) -> None:
    ring = _DemoRepository(folder / "ring")
    start = {"ring.h": _RING_H, "ring.c": _RING_C % _WRAP_BY_DIVIDING}
    pins = [ring.commit("Add a ring buffer", start)]
    for step in range(1, 12):
        if step == 7:
            ring.commit("Wrap around without dividing", {"ring.c": _RING_C % _WRAP_TOO_LATE})
        header = f"#define RING_VERSION {step}\n{_RING_H}"
        pins.append(ring.commit(f"Release ring {step}", {"ring.h": header}))

    app = _DemoRepository(folder / "app")
    modules = '[submodule "ring"]\n\tpath = third_party/ring\n\turl = ../ring\n'
    start = {"CMakeLists.txt": _CMAKE, "src/main.c": _MAIN_C, ".gitmodules": modules}
    app.commit("Read measurements", start, pins[0])
    app.git("tag", "v1.0")
    bumps = {9: 3, 22: 9, 33: 11}
    for step in range(1, 41):
        name = _FILTERS[step % len(_FILTERS)]
        if step in bumps:
            app.commit(f"Update ring to {bumps[step]}", {}, pins[bumps[step]])
        elif step % 5 == 0:
            app.commit(f"Document the {name} filter", {f"docs/{name}.md": f"# {name} {step}\n"})
        else:
            code = f"int {name}(int value) {{ return value + {step}; }}\n"
            app.commit(f"Tune the {name} filter", {f"src/{name}.c": code})
    app.git("tag", "v1.1")
    write_atomically(folder / "recipes/demo/recipe.toml", _RECIPE)


def demo(
    write: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Only generate the project and its recipe, in DIR."),
    ] = None,
    cache: shared.CacheFolder = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
    no_sandbox: shared.NoSandbox = False,
) -> None:
    """Bisect a generated CMake project whose submodule has a planted crash.

    \b
    Examples:
      bisector demo
      bisector demo --write playground
    """
    if write:
        if any((write / name).exists() for name in ("app", "ring", "recipes/demo")):
            raise UsageError(f"{write} already holds a project.", "Give an empty folder.")
        write_demo(write)
        print(f"Written. Now try: bisector run --recipe {shlex.quote(f'{write}/recipes/demo')}")
        return
    opened = Cache(cache)
    out_folder = opened.out_folder(out)
    with opened.entry("downloads", f"demo.{VERSION}", write_demo) as folder:
        print(f"A generated project with a planted crash is in {folder}/app", file=sys.stderr)
        recipe = load_recipe(folder / "recipes/demo")
        options = Options.with_variables(unconfined=no_sandbox)
        result = run_and_print(recipe, opened, out_folder, options, as_json, ["demo"])
    raise typer.Exit(exit_status_of(result))
