"""Keep finished builds and unpacked archives in the cache, within the limit for artifacts."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from bisector.context import Context
from bisector.store.files import folder_size

_KIND = "artifacts"
_SHARE_BETWEEN_PRUNES = 0.01  # of the limit. Pruning reads the size of every stored file.


class BuildStore:
    """A build's key starts with its family, which stands for the settings that made it.

    With --start-over, the earlier builds of a family are removed as soon as it is asked for.
    """

    def __init__(self, context: Context) -> None:
        self._cache = context.cache
        self._limit = context.options.artifact_limit
        self._added: float = self._limit
        self._started_over_at = time.time() if context.options.start_over else None

    def keys(self, family: str) -> list[str]:
        for key in self._cache.keys(_KIND, family) if self._started_over_at else ():
            self._remove_if_earlier(key)
        return self._cache.keys(_KIND, family)

    def path(self, key: str) -> Path:
        return self._cache.path(_KIND, key)

    def existing(self, key: str) -> AbstractContextManager[Path | None]:
        """Hold a build against pruning. None if it is gone or damaged."""
        return self._cache.existing(_KIND, key)

    def remove(self, key: str) -> None:
        self._cache.remove(_KIND, key)

    @contextmanager
    def entry(self, key: str, make: Callable[[Path], object]) -> Iterator[Path]:
        """Hold a build. If it is not there, `make` fills an empty folder with it."""

        def make_and_count(folder: Path) -> None:
            make(folder)
            self._added += folder_size(folder)

        self._remove_if_earlier(key)
        with self._cache.entry(_KIND, key, make_and_count) as folder:
            # While it is held, so that the newest survives any limit.
            if self._added >= _SHARE_BETWEEN_PRUNES * self._limit:
                self._added = 0
                self._cache.prune(self._limit, (_KIND,))
            yield folder

    def _remove_if_earlier(self, key: str) -> None:
        with suppress(FileNotFoundError):
            if self._started_over_at and self.path(key).stat().st_mtime < self._started_over_at:
                self.remove(key)
