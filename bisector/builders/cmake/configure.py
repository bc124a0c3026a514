"""Configure with CMake."""

from bisector.builders.cmake.downloads import Downloads
from bisector.builders.compiling.job import BuildFailed
from bisector.builders.compiling.tools import Tools
from bisector.diagnosis.build_log import (
    first_error,
    lost_the_network,
    was_refused_a_download,
    was_starved,
)
from bisector.errors import TransientError
from bisector.network import retry_transient

_MOST_REFUSALS = 3


def configure(tools: Tools, downloads: Downloads | None) -> None:
    job = tools.job
    options = {
        "CMAKE_MAKE_PROGRAM": str(job.toolchain.ninja),
        # We know better than Ninja when to configure again.
        "CMAKE_SUPPRESS_REGENERATION": "ON",
        **{
            f"CMAKE_{language}_COMPILER_LAUNCHER": str(tools.launcher.program)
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
