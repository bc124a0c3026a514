"""Read a build's log: whose fault was it, and where is the first error?"""

import re
import signal
from collections.abc import Iterator

from bisector.diagnosis.symptoms import last_words
from bisector.sandbox.command import Completed
from bisector.text import one_line

_LAST_LINES = _SHOWN_LINES = 25
_SHORT_LOG = 2500
# A request that the kernel turns down kills nothing, so only words tell of it.
_OUT_OF_MEMORY = re.compile(
    r"virtual memory exhausted|out of memory allocating|LLVM ERROR: out of memory"
    r"|: memory exhausted"
    r"|(fork|spawn|execv)\w*: (Cannot allocate memory|Resource temporarily unavailable)",
    re.IGNORECASE,
)
_NETWORK = re.compile(
    r"(Could not|Couldn't) (resolve|connect)|Timeout was reached|Connection (reset|refused)"
    r"|Failure when receiving data|returned error: (5\d\d|429)|Transferred a partial file"
    r"|Temporary failure in name resolution|Max retries exceeded|Read timed out|\bdial tcp\b"
    r"|code (EAI_AGAIN|ENOTFOUND|ETIMEDOUT|ECONNRESET|ECONNREFUSED|E5\d\d)|spurious network error",
    re.IGNORECASE,
)
_BUILD_ERROR = re.compile(
    r"^CMake Error.*(\n  .*)?"
    r"|^.*(\berror\b:|undefined (reference|symbol)|multiple definition|cannot find -l"
    r"|\berror ?(\[E\d+\]|TS\d+):|\bERROR:|\*\*\* (No rule|No targets|missing sep)).*"
    r"|^npm (ERR!|error) (?!code |errno |path |syscall ).*\w.*",
    re.MULTILINE,
)
# These say that a step failed, and leave it to other lines to say why.
_BUILD_SUMMARY = re.compile(
    r"error: (subprocess-exited-with-error|ld returned|linker command failed|could not compile"
    r"|aborting due to|command '\S+' failed with)|ERROR: Command errored out"
    r"|^npm \S+ (A complete log|command )"
)


def was_starved(done: Completed) -> bool:
    """Of memory or processes. systemd and earlyoom ask with SIGTERM before they kill."""
    was_killed = any(obstacle.kind == "kill" for obstacle in done.obstacles)
    was_killed |= done.status - 128 == signal.SIGTERM
    return bool(done.exceeded or was_killed or _OUT_OF_MEMORY.search(done.output))


def lost_the_network(log: str) -> bool:
    return bool(_NETWORK.search(log))


def network_error(log: str) -> str:
    """Return the line that says how the network failed, if the build ended with one."""
    ending = log.splitlines()[-_LAST_LINES:]
    return one_line(next(filter(_NETWORK.search, reversed(ending)), ""), 300)


def was_refused_a_download(log: str) -> bool:
    """CMake does not tell the status: it may be a passing 503, or a 404 for good."""
    return "HTTP response code said error" in log


def build_errors(log: str) -> Iterator[str]:
    """Yield the errors in order, each as one line."""
    return (one_line(re.sub(r"\S*/source/", "", found[0]), 300) for found in _find_errors(log))


def first_error(log: str) -> str:
    return next(build_errors(log), "") or one_line(last_words(log), 300)


def around_first_error(log: str) -> str:
    """Return the first error with what follows it, or else the log's end."""
    if found := next(_find_errors(log), None):
        return "\n".join(log[found.start() :].splitlines()[:_SHOWN_LINES])
    return "\n".join(log.splitlines()[-_SHOWN_LINES:])


def with_error_first(log: str) -> str:
    """Repeat the first error above a long log, since a write-up shows only its head and tail."""
    if len(log) <= _SHORT_LOG:
        return log
    return f"{around_first_error(log)[:_SHORT_LOG]}\n\n[The whole log follows.]\n{log}"


def _find_errors(log: str) -> Iterator[re.Match[str]]:
    return (found for found in _BUILD_ERROR.finditer(log) if not _BUILD_SUMMARY.search(found[0]))
