"""Options that several commands share. Those that give a recipe's keys are in its schema."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from bisector.errors import UsageError
from bisector.text import parse_duration

_T = TypeVar("_T")

SECTIONS = (
    "Arguments",
    RECIPE := "A recipe",
    ENDS := "The repository and the ends",
    REPRO := "The repro",
    KINDS := "Other kinds of bug",
    SANDBOX := "The sandbox",
    BUILDING := "Building",
    SEARCH := "The search",
    CLUSTER := "A cluster",
    OUTPUT := "Output",
    "Other options",
)
"""The sections of a long --help."""


def option(usage: str, section: str | None, help: str, **settings: Any) -> Any:
    """Declare an option by its usage, such as "--json" or "--jobs -j N"."""
    names = [word for word in usage.split() if word.startswith("-")]
    metavar = usage.split()[-1] if len(names) < len(usage.split()) else None
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=section, **settings)


Issue = Annotated[
    str | None, option("--issue ID", RECIPE, "A recipe, by its name, #number or URL.")
]
RecipePath = Annotated[Path | None, option("--recipe PATH", RECIPE, "A recipe's folder or file.")]
Recipes = Annotated[
    Path | None,
    option(
        "--recipes DIR",
        RECIPE,
        "A folder of recipes. By default $BISECTOR_RECIPES, ./recipes or the shipped ones.",
    ),
]
Cmake = Annotated[bool, option("--cmake", BUILDING, "Build with CMake, Ninja and ccache.")]
CacheFolder = Annotated[
    Path | None, option("--cache DIR", OUTPUT, "Where state is kept. Also $BISECTOR_CACHE.")
]
Out = Annotated[
    Path | None,
    option("--out DIR", OUTPUT, "Where write-ups go. By default $BISECTOR_OUT, else in the cache."),
]
Json = Annotated[bool, option("--json", OUTPUT, "Print one JSON document, and nothing else.")]
NoSandbox = Annotated[bool, option("--no-sandbox", SANDBOX, "Run builds and repros unconfined.")]
Network = Annotated[bool, option("--network", SANDBOX, "Let the repro use the network.")]
Write = Annotated[
    list[Path] | None,
    option(
        "--write DIR",
        SANDBOX,
        "Let the repro write here. That lasts.",
        exists=True,
        file_okay=False,
        resolve_path=True,
    ),
]
ReleasesOnly = Annotated[
    bool, option("--releases-only", ENDS, "Stop after the releases: build nothing.")
]
Confidence = Annotated[
    float, option("--confidence P", SEARCH, "The probability needed to name a commit.")
]
Budget = Annotated[
    str | None, option("--budget TIME", SEARCH, "Stop after this long, such as 90m or 6h.")
]
SlimProof = Annotated[
    bool, option("--slim-proof", BUILDING, "Verify on slim builds: cheaper, and a weaker answer.")
]
CcacheRemote = Annotated[
    str | None,
    option(
        "--ccache-remote URL",
        CLUSTER,
        "Share compiles through Redis or HTTP. Also $BISECTOR_CCACHE_REMOTE.",
    ),
]
Address = Annotated[
    str | None,
    option(
        "--scheduler ADDRESS",
        CLUSTER,
        "Send probes to the workers of this Dask scheduler.",
        envvar="BISECTOR_SCHEDULER",
    ),
]
TlsCaFile = Annotated[
    Path | None, option("--tls-ca-file PEM", CLUSTER, "The cluster's certificate authority.")
]
TlsCert = Annotated[Path | None, option("--tls-cert PEM", CLUSTER, "This machine's certificate.")]
TlsKey = Annotated[Path | None, option("--tls-key PEM", CLUSTER, "The certificate's private key.")]
WaitForWorkers = Annotated[
    str | None,
    option("--wait-for-workers TIME", CLUSTER, "How long to wait for a worker. By default 1m."),
]


def parsed(name: str, parse: Callable[[object], _T], text: str | None) -> _T | None:
    """Parse an option's text if it was given, and report a bad value as a usage error."""
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise UsageError(f"{name}: {error}.") from None


def duration(name: str, text: str | None) -> float | None:
    return parsed(name, parse_duration, text)
