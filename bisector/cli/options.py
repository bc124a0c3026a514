"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from bisector.errors import UsageError

if TYPE_CHECKING:
    from bisector.context import Options
    from bisector.store.cache import Cache

_T = TypeVar("_T")

Issue = Annotated[
    str | None, typer.Option("--issue", metavar="ID", help="A recipe, by its name, #number or URL.")
]
RecipePath = Annotated[
    Path | None, typer.Option("--recipe", metavar="PATH", help="A recipe's folder or file.")
]
Recipes = Annotated[
    Path | None,
    typer.Option(
        "--recipes",
        metavar="DIR",
        help="A folder of recipes. By default $BISECTOR_RECIPES, ./recipes or the shipped ones.",
    ),
]
Repo = Annotated[
    str | None,
    typer.Option("--repo", metavar="PATH_OR_URL", help="The repository. It is only ever read."),
]
Cmake = Annotated[
    bool, typer.Option("--cmake", help="Build each revision with CMake, Ninja and ccache.")
]
BuildCommand = Annotated[
    str | None,
    typer.Option("--build", metavar="COMMAND", help="Build each revision with this shell command."),
]
BuildNetwork = Annotated[
    bool, typer.Option("--build-network", help="Let the build, never the repro, use the network.")
]
Prebuilt = Annotated[
    str | None,
    typer.Option(
        "--prebuilt", metavar="TEMPLATE", help="Archives of builds: a path or URL with {commit}."
    ),
]
Defines = Annotated[
    list[str] | None,
    typer.Option("-D", metavar="NAME=VALUE", help="A CMake option. Overrides the recipe's."),
]
Targets = Annotated[
    list[str] | None, typer.Option("--target", metavar="T", help="Build only this target.")
]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, help="Parallel compiles. By default as many as fit."),
]
Env = Annotated[
    list[str] | None,
    typer.Option(
        "--env", metavar="NAME[=VALUE]", help="Pass a variable to the build and the repro."
    ),
]
Clones = Annotated[
    list[Path] | None,
    typer.Option("--clones", metavar="DIR", help="A folder of local clones of the submodules."),
]
CacheFolder = Annotated[
    Path | None,
    typer.Option("--cache", metavar="DIR", help="Where state is kept. Also $BISECTOR_CACHE."),
]
Out = Annotated[
    Path | None,
    typer.Option(
        "--out",
        metavar="DIR",
        help="Where write-ups go. By default $BISECTOR_OUT, else `out` in the cache.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
NoSandbox = Annotated[
    bool, typer.Option("--no-sandbox", help="Run builds and repros without a sandbox.")
]
ReleasesOnly = Annotated[
    bool, typer.Option("--releases-only", help="Stop after the releases: build nothing.")
]
Confidence = Annotated[
    float,
    typer.Option("--confidence", metavar="P", help="The probability needed to name a commit."),
]
Budget = Annotated[
    str | None,
    typer.Option("--budget", metavar="TIME", help="Stop after this long, such as 90m or 6h."),
]
SlimProof = Annotated[
    bool,
    typer.Option("--slim-proof", help="Verify on slim builds: cheaper, and a weaker answer."),
]
CcacheRemote = Annotated[
    str | None,
    typer.Option(
        "--ccache-remote",
        metavar="URL",
        envvar="BISECTOR_CCACHE_REMOTE",
        help="Share compiles through Redis or HTTP.",
    ),
]


def folders(cache: Path | None, out: Path | None) -> tuple["Cache", Path]:
    """Return the cache and the folder for write-ups."""
    from bisector.store.cache import Cache

    opened = Cache(cache)
    return opened, opened.out_folder(out)


def parsed(option: str, parse: Callable[[object], _T], text: str | None) -> _T | None:
    """Parse an option's text if it was given, and report a bad value as a usage error."""
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise UsageError(f"{option}: {error}.") from None


def search_options(*, budget: str | None = None, **given: object) -> "Options":
    """Build the search's options from the command line and the environment variables."""

    from bisector.context import Options
    from bisector.text import parse_duration

    return Options.with_variables(budget=parsed("--budget", parse_duration, budget), **given)
