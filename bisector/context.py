"""What an investigation works with: its options, and tools that are set up on first use."""

import os
import re
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bisector.environment.provider import Environments
from bisector.errors import UsageError
from bisector.git.mirrors import Mirrors
from bisector.masking import add_urls
from bisector.progress import Progress
from bisector.sandbox.choice import choose_sandbox
from bisector.sandbox.command import Sandbox
from bisector.store.cache import Cache
from bisector.text import parse_size

_CCACHE_REMOTE = re.compile(
    r"(redis|http)://([^/@|\s]+@)?([\w.-]+|\[[\w:]+\])(:\d{1,5})?(/[\w./~%-]*)?(\|[^|\s]+)*"
)


@dataclass(frozen=True)
class Options:
    confidence: float = 0.99
    releases_only: bool = False
    unconfined: bool = False
    network: bool = False
    """Whether the repro may use the network. Only the user grants that, never a recipe."""
    writable: tuple[Path, ...] = ()
    """Absolute folders in which the repro's writes last. Only the user grants them."""
    replays_stdin: bool = False
    """Whether a redirected standard input is the repro's, as it is for `bisector run`."""
    budget: float | None = None
    """Seconds for this invocation."""
    max_runs: int = 5000
    slim_proof: bool = False
    retry_untestable: bool = False
    start_over: bool = False
    confirms_stored_runs: bool = True
    artifact_limit: int = 20 << 30
    ccache_remote: str | None = None

    @classmethod
    def with_variables(cls, **given: Any) -> "Options":
        """Make options, and take those that are not given from the environment."""
        if limit := os.environ.get("BISECTOR_ARTIFACT_LIMIT"):
            try:
                given.setdefault("artifact_limit", parse_size(limit))
            except ValueError as error:
                raise UsageError(f"BISECTOR_ARTIFACT_LIMIT: {error}.") from None
        remote = given.pop("ccache_remote", None) or os.environ.get("BISECTOR_CCACHE_REMOTE")
        return cls(**given, ccache_remote=remote or None)

    def __post_init__(self) -> None:
        add_urls(self.ccache_remote or "")
        if not 0.5 < self.confidence < 1:
            raise UsageError(
                f"The confidence {self.confidence:g} is not above 0.5 and below 1.",
                "Give --confidence a probability, such as 0.99.",
            )
        # ccache would fail every compile, and each revision would be stored as untestable.
        if self.ccache_remote and not _CCACHE_REMOTE.fullmatch(self.ccache_remote):
            raise UsageError(
                "--ccache-remote is not a URL that ccache can use.",
                "Give redis://[[USER:]PASSWORD@]HOST[:PORT][/DB] or http://HOST[:PORT][/PATH].",
            )


class Context(ExitStack):
    """Holds what it hands out against pruning, until it is closed."""

    def __init__(self, cache: Cache, options: Options, progress: Progress) -> None:
        super().__init__()
        self.cache = cache
        self.options = options
        self.progress = progress
        self.environments = self.enter_context(Environments(cache, progress))
        self.mirrors = self.enter_context(Mirrors(cache, progress))

    @cached_property
    def sandbox(self) -> Sandbox:
        sandbox = choose_sandbox(
            unconfined=self.options.unconfined,
            fetch_bwrap=lambda: self.environments.program("bwrap"),
        )
        self.enter_context(sandbox.reusing_supervisors())
        return sandbox
