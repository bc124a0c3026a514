"""What a crash log points at."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from bisector.diagnosis.frames import Frame, stack_frames
from bisector.diagnosis.symptoms import Kind, symptoms
from bisector.recipe.schema import Hints

MOST_HINTS = 20

_SYSTEM_LIBRARY = re.compile(
    r"(?:lib(?:c|m|dl|rt|pthread|stdc\+\+|c\+\+(?:abi)?|gcc_s|[gi]?omp5?|[a-z]{1,2}san|ffi|dyld"
    r"|system_\w+|clang_rt|python[\d.]*m?)|ld|dyld|python[\d.]*m?|Python|_ctypes|vgpreload\w*)"
    r"(?:[.-]|$)"
)
_SYSTEM_FILE = re.compile(
    r"^/usr/(?:local/)?include/|/include/c\+\+/|(?:^|/)(?:sysdeps|csu|nptl|libsanitizer|compiler-rt"
    r"|libstdc\+\+-v3|_pytest|pluggy)/|/glibc-|^<|/lib/python[\d.]+/(?!site-packages|dist-packages)"
    r"|^(?:\./)?(?:malloc/)?malloc\.c$|^(?:\./)?(?:stdlib/|assert/)?(?:abort|assert)\.c$"
)
# The runtime, the interpreter, and the handlers that print the trace.
_SYSTEM_FUNCTION = re.compile(
    r"(?:std|__gnu_cxx|__cxxabiv1|__sanitizer|__asan|__tsan)(?:::|$)"
    r"|__(?:GI_|libc_|cxa_|assert|[a-z]{1,2}san_|pthread|mem|str|clone)|_?Py[A-Z_]|_int_|ffi_"
    r"|_?pthread_|(?:raise|abort|[cm]alloc|realloc|c?free|malloc_printerr|mem(?:cpy|move|set|cmp)"
    r"|str(?:len|n?cpy|n?cmp)|main|_start|start|start_thread|clone3?|_sigtramp)$"
    r"|(?:\w+::)*(?:StackTrace|Backtrace|SegfaultLogger|LogMessageFatal|LogFatal)(?:::|$)"
)
_PLACE = re.compile(r"(?<![\w./+-])([\w./+-]+\.[A-Za-z]{1,3})(?::\d+|, line \d+)")


def crash_hints(log: str) -> Hints:
    """The files and functions that a crash log names, innermost first."""
    frames = [frame for frame in stack_frames(log) if not _is_system(frame)]
    failed = [
        file
        for symptom in symptoms(log)
        if symptom.kind in (Kind.SANITIZER, Kind.CHECK)
        for file in _PLACE.findall(symptom.before + symptom.message)[:1]
        if not _SYSTEM_FILE.search(file)
    ]
    files = [*failed, *(frame.file for frame in frames)]
    return Hints(
        files=_first_few(posixpath.normpath(file.replace("\\", "/")) for file in files if file),
        functions=_first_few(
            frame.function for frame in frames if not _SYSTEM_FUNCTION.match(frame.function)
        ),
    )


def _is_system(frame: Frame) -> bool:
    library = posixpath.basename(frame.library)
    # `main` says nothing, but the file that holds it does.
    is_runtime = frame.function != "main" and _SYSTEM_FUNCTION.match(frame.function)
    return bool(is_runtime or _SYSTEM_LIBRARY.match(library) or _SYSTEM_FILE.search(frame.file))


def _first_few(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))[:MOST_HINTS]


def all_hints(given: Hints, log: str) -> Hints:
    """Join a recipe's hints with those of a crash log."""
    found = crash_hints(log)
    functions = [*given.functions, *found.functions]
    return Hints(files=[*given.files, *found.files], functions=functions, paths=given.paths)


def bare_names(functions: list[str]) -> set[str]:
    """Strip scopes and arguments, and drop the names that are too short to point anywhere."""
    names = {
        function.partition("(")[0].partition("<")[0].rpartition("::")[2] for function in functions
    }
    return {name for name in names if len(name) > 3 and name.isidentifier()}


def names_file(hints: Hints, path: str) -> bool:
    """Whether the hints name a file: by its last part, or by a folder or pattern."""
    if path.rpartition("/")[2] in {file.rpartition("/")[2] for file in hints.files}:
        return True
    patterns = (pattern.rstrip("/") for pattern in hints.paths)
    return any(fnmatchcase(path, each) or fnmatchcase(path, f"{each}/*") for each in patterns)
