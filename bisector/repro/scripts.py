"""Find the files that a command or a script names."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from bisector.environment.programs import is_shared

MOST_HELPERS = 500
_LONGEST_SCRIPT = 1 << 20
_MODULE_SUFFIXES = (".py", ".js", ".cjs", ".mjs", ".ts", ".rb", ".pm", ".lua")
_STARTED = re.compile(
    r"(?:(?:^|[;&|(])\s*(?=[\w.+-]+/)|\b(?:sh|bash|python3?|perl|node|make -f) +)([\w./+-]+)"
)


def text_of(script: Path) -> str:
    """Return a script's text, or nothing for a file that is too long or no text."""
    try:
        is_script = script.is_file() and script.stat().st_size <= _LONGEST_SCRIPT
        return script.read_text(errors="replace") if is_script else ""
    except OSError:
        return ""


def words_in(text: str) -> set[str]:
    return set(re.findall(r"[\w.+-]+", text))


def named_paths(command: str) -> list[Path]:
    """List the files and folders that a shell command names by their whole path."""
    quoted = re.findall(r"""["'](/[^"']+)["']""", command)
    bare = re.findall(r"""(?:^|[\s=:;&|(]|-[IL])(/[^\s:;&|()<>"']+)""", command)
    paths = [Path(os.path.normpath(text)) for text in dict.fromkeys([*quoted, *bare])]
    return [
        path
        for path in paths
        if os.path.exists(path) and not is_shared(path)  # noqa: PTH110
        if path.parts[1] not in ("dev", "proc", "sys")
    ]


def started_scripts(command: str) -> list[str]:
    """List the relative paths that a shell command starts, itself or by an interpreter."""
    names = map(os.path.normpath, _STARTED.findall(command))
    return [name for name in dict.fromkeys(names) if not name.startswith(("/", ".."))]


def find_helpers(
    scripts: Iterable[Path], candidates: Collection[Path], modules: Collection[str] = ()
) -> list[Path]:
    """Find the candidates in a script's folder that it names or imports, recursively."""
    found = list(scripts)
    given = len(found)
    for script in found:
        if len(found) > MOST_HELPERS:
            break
        text = text_of(script)
        loading = " ".join(re.findall(r"(?m)^.*\b(?:import|require|use)\b.*", text))
        words, loaded = words_in(text), {*re.findall(r"[\w-]+", loading), *modules}
        for file in candidates:
            is_module = file.suffix in _MODULE_SUFFIXES and file.stem in loaded
            is_named = file.name in words and file.exists()
            is_named = is_named and file.stat().st_size <= _LONGEST_SCRIPT
            if (is_named or is_module) and file.is_relative_to(script.parent) and file not in found:
                found.append(file)
    return found[given:]
