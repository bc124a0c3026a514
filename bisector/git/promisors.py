"""Get what a partial clone lacks from its remotes, into its mirror and never into the clone."""

from collections.abc import Collection
from pathlib import Path

from bisector.errors import TransientError
from bisector.git import remotes
from bisector.git.clones import Clone
from bisector.progress import Progress

_MOST_REFUSALS = 20


class Promisors:
    """Fetches trees and blobs from a partial clone's remotes into its mirror."""

    def __init__(self, clone: Clone, mirror: Path, progress: Progress) -> None:
        self._clone = clone
        self._mirror = mirror
        self._progress = progress
        self._gone: set[str] = set()

    def fetch(self, names: Collection[str]) -> None:
        """Get as many of the objects as can be had. A remote that fails is not asked again."""
        for url in self._clone.promisors or self._clone.remotes.values():
            if url not in self._gone and self._fetch_from(url, set(names)):
                return

    def _fetch_from(self, url: str, wanted: set[str]) -> bool:
        self._progress.working(
            f"Fetching files from {remotes.without_credentials(url)}", is_slow=True
        )
        for refusals in range(_MOST_REFUSALS):
            try:
                self._request(url, wanted)
            except (remotes.RefusedError, TransientError) as error:
                # One object that the remote lacks fails the whole request.
                if lacking := {name for name in wanted if name in error.cause}:
                    wanted -= lacking
                    if wanted:
                        continue
                else:
                    self._gone.add(url)
                    self._progress.warn(f"{error.cause} Going on with the files in the clone.")
                return False
            return refusals == 0
        return False

    def _request(self, url: str, wanted: set[str]) -> None:
        # The request that git makes for a missing object. None of these settings is stored, so
        # no other command in the mirror ever reaches for the network.
        settings = [
            *self._clone.connection_settings,
            ("remote.promisor.url", url),
            ("remote.promisor.promisor", "true"),
            ("remote.promisor.partialclonefilter", "blob:none"),
            ("fetch.negotiationAlgorithm", "noop"),
        ]
        remotes.fetch(
            *(url, self._mirror, "--no-tags", "--filter=blob:none", "--stdin", "promisor"),
            stdin="".join(f"{name}\n" for name in sorted(wanted)),
            settings=settings,
        )
