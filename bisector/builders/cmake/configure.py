"""Configure with CMake. What that step downloads is kept, and put in place before the next one."""

import json
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bisector.builders.cmake.tools import Tools
from bisector.builders.runner import BuildFailed
from bisector.diagnosis.build_log import (
    first_error,
    lost_the_network,
    was_refused_a_download,
    was_starved,
)
from bisector.errors import TransientError
from bisector.network import retry_transient
from bisector.store.cache import Cache
from bisector.store.files import (
    copy_entry,
    digest,
    file_digest,
    lay_over,
    remove_tree,
    write_atomically,
)

# FetchContent's own stamps lie in these, and make it fetch again when its address changes.
_FETCHED_CONTENT = ("_deps/*-src", "_deps/*-subbuild", "_deps/*-tmp", "CMakeFiles/fc-*")
# How each dependency is fetched and patched, with a sub-build and without one.
_FETCH_STEPS = ("_deps/*-subbuild/CMakeLists.txt", "CMakeFiles/fc-stamp/*/*-patch-info.txt")
_PATCHES = re.compile(rb"\bPATCH_COMMAND\b|^command=.", re.MULTILINE)
_MOST_REFUSALS = 3


class Downloads:
    def __init__(self, cache: Cache, tools: Tools) -> None:
        self._cache = cache
        self._tools = tools
        self._sources = tools.job.sources
        self._workspace = tools.folder.parent
        self._trace = tools.notes / "trace.json"
        self._trace.unlink(missing_ok=True)
        self._project = self._workspace.name.rpartition("-")[0]
        self._content = f"fetched-{digest(self._workspace, tools.job.toolchain.key)}-"
        self._had_content = (tools.folder / "_deps").exists()

    @property
    def tracing(self) -> list[str]:
        """CMake's options to tell us of each download. Before 3.17 it cannot."""
        version = re.search(r"CMake (\d+)\.(\d+)", self._tools.job.toolchain.description)
        if version and (int(version[1]), int(version[2])) < (3, 17):
            return []
        return ["--trace-expand", "--trace-format=json-v1", f"--trace-redirect={self._trace}"]

    def restore(self) -> None:
        kept = []
        for key in self._cache.keys("downloads", f"{self._project}-"):
            with self._cache.existing("downloads", key) as entry:
                if entry:
                    facts = json.loads((entry / "facts.json").read_text())
                    askers = (json.loads(file.read_text()) for file in entry.glob("asked-by-*"))
                    is_wanted = any(self._is_wanted(inputs, facts["mark"]) for inputs in askers)
                    kept.append((is_wanted, key, facts))
        # Another revision's download goes first, as it may lie where this one's belongs.
        for is_wanted, key, facts in sorted(kept, key=lambda found: found[0]):
            target = self._workspace / facts["path"]
            with self._cache.existing("downloads", key) as entry:
                if not entry or not self._is_inside(target):
                    continue
                is_there = target.is_file() and file_digest(target) == facts["digest"]
                if is_wanted and not is_there:
                    copy_entry(entry / "file", target)
                elif is_there and not is_wanted and target.is_relative_to(self._tools.folder):
                    target.unlink()
        if not (self._tools.folder / "_deps").exists():
            for key in self._cache.keys("downloads", self._content)[-1:]:
                with self._cache.existing("downloads", key) as entry:
                    if entry:
                        lay_over(entry, self._tools.folder)

    def keep(self, configure_inputs: dict[str, str]) -> None:
        for mark, file in self._traced():
            if file.is_file() and file.stat().st_size:
                facts = {"path": str(file.relative_to(self._workspace)), "mark": mark}
                facts["digest"] = file_digest(file)
                key = f"{self._project}-{digest(facts)}"
                with self._cache.entry("downloads", key, partial(_keep_file, file, facts)) as entry:
                    asker = entry / f"asked-by-{digest(configure_inputs)}"
                    write_atomically(asker, json.dumps(configure_inputs))
        build = self._tools.folder
        folders = [folder for pattern in _FETCHED_CONTENT for folder in build.glob(pattern)]
        stamps = [f for folder in folders for f in folder.glob("**/*-???info.txt")]

        def keep_content(entry: Path) -> None:
            for folder in folders:
                lay_over(folder, entry / folder.relative_to(build))

        if stamps and self._is_content_as_fetched():
            key = self._content + digest(sorted(map(file_digest, stamps)))
            with self._cache.entry("downloads", key, keep_content):
                pass

    def discard_partial(self) -> None:
        """A failed download leaves a file, which the next attempt could take for the real one."""
        for _, file in self._traced():
            remove_tree(file)

    def _is_content_as_fetched(self) -> bool:
        """Whether no revision's patch step has changed the download. CMake's stamps miss that."""
        steps = (f.read_bytes() for each in _FETCH_STEPS for f in self._tools.folder.glob(each))
        checkout = os.fsencode(self._sources.folder)
        is_altered = any(checkout in step or _PATCHES.search(step) for step in steps)
        return not (self._had_content or is_altered)

    def _is_wanted(self, asked_by: dict[str, str], mark: str) -> bool:
        """Whether this revision asks for it: nothing changed, or it names the same hash or URL."""
        files = self._sources.files
        return all(files.get(path) == content for path, content in asked_by.items()) or any(
            os.fsencode(mark) in (self._sources.folder / path).read_bytes()
            for path in asked_by
            if path in files and (self._sources.folder / path).is_file()
        )

    def _traced(self) -> Iterator[tuple[str, Path]]:
        """Each download's hash, or else its URL, and its file."""
        if not self._trace.exists():
            return
        with self._trace.open(errors="replace") as trace:
            calls = [json.loads(row) for row in trace if '"args":["DOWNLOAD"' in row]
        for words in (call["args"][1:] for call in calls if len(call["args"]) > 2):
            hashes = [words[n + 1] for n, w in enumerate(words[:-1]) if w.startswith("EXPECTED_")]
            file = Path(os.path.normpath(self._tools.folder / words[1]))
            if self._is_inside(file):
                yield (hashes[0].rpartition("=")[2] if hashes else words[0]), file

    def _is_inside(self, file: Path) -> bool:
        folders = (self._tools.folder, self._sources.folder)
        return any(folder in file.resolve().parents for folder in folders)


def _keep_file(file: Path, facts: dict[str, str], entry: Path) -> None:
    copy_entry(file, entry / "file")
    (entry / "facts.json").write_text(json.dumps(facts))


def configure(tools: Tools, downloads: Downloads | None) -> None:
    job = tools.job
    options = {
        "CMAKE_MAKE_PROGRAM": str(job.toolchain.ninja),
        # We know better than Ninja when to configure again.
        "CMAKE_SUPPRESS_REGENERATION": "ON",
        **{
            f"CMAKE_{language}_COMPILER_LAUNCHER": str(tools.launcher)
            for language in ("C", "CXX", "CUDA")
        },
    }
    command = [
        *(str(job.toolchain.cmake), "-G", "Ninja", "-Wno-dev", "--no-warn-unused-cli"),
        *(f"-D{name}={value}" for name, value in options.items()),
        *(f"-D{name}={tools.expand(value)}" for name, value in job.settings.options.items()),
        *(downloads.tracing if downloads else ()),
        str(job.sources.folder / job.settings.subdirectory),
    ]

    refusals = 0

    def attempt() -> None:
        nonlocal refusals
        if downloads:
            downloads.restore()
        done = tools.run(*command, network=bool(downloads))
        if done.succeeded:
            return
        error = first_error(done.output)
        if was_starved(done):
            raise TransientError("CMake ran out of memory.", "Free some, then repeat the command.")
        is_refused = was_refused_a_download(done.output)
        refusals += is_refused
        if not (lost_the_network(done.output) or (is_refused and refusals < _MOST_REFUSALS)):
            raise BuildFailed("configure", error)
        if not downloads:
            cure = "it has no network unless the recipe says `downloads = true`"
            raise BuildFailed("configure", f"{error} ({cure})")
        downloads.discard_partial()
        raise TransientError(
            f"A download in the configure step failed: {error}",
            "Check the network, then repeat the command. If the address is gone for good, "
            "patch it in the recipe.",
        )

    retry_transient(attempt)
