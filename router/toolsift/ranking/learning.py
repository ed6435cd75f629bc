"""What real use has taught: for each tool, the sum of the vectors of the requests that it served."""

import logging
import threading
import time
import weakref
from collections.abc import Collection

from toolsift.errors import StorageError
from toolsift.runtime.locks import Lock, at_fork
from toolsift.storage.vectors import storage_errors
from toolsift_indexes import Sum, VectorIndex, Vectors

logger = logging.getLogger("toolsift")

_REFRESH_SECONDS = 1.0

# A child process must not inherit a database transaction that is half done.
_refreshers: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
at_fork(before=lambda: list(map(threading.Thread.join, list(_refreshers))))


class LearnedVectors:
    """In memory, and in a stored index if there is one. `sums` is replaced on each change, never edited."""

    def __init__(self, index: VectorIndex | None) -> None:
        self.sums: dict[str, Sum] = {}
        self._index = index
        self._revision = -1
        self._lock = Lock()
        self._refresher: threading.Thread | None = None
        self._refreshed = time.monotonic()
        self._reload()

    def add(self, names: Collection[str], vector: Vectors) -> None:
        with self._lock, storage_errors():
            if self._index:
                self._index.accumulate(names, vector)
                self._revision += 1  # if a replica wrote too, the numbers differ and the next refresh reloads
            old = {name: self.sums.get(name, Sum(vector * 0, 0)) for name in names}
            self.sums = self.sums | {name: Sum(total + vector, terms + 1) for name, (total, terms) in old.items()}

    def clear(self, names: Collection[str] | None) -> None:
        with self._lock, storage_errors():
            if self._index:
                self._index.clear_sums(names)
            self.sums = {name: old for name, old in self.sums.items() if names is not None and name not in names}

    def refresh_soon(self) -> None:
        """Pick up what replicas have learned, in the background: routing never waits for a database."""
        due = self._index and time.monotonic() - self._refreshed > _REFRESH_SECONDS
        if due and not (self._refresher and self._refresher.is_alive()):
            self._refreshed = time.monotonic()
            refresher = self._refresher = threading.Thread(target=self._refresh, daemon=True)
            refresher.start()
            _refreshers.add(refresher)

    def _refresh(self) -> None:
        try:
            self._reload()
        except StorageError as error:
            logger.warning("Routing with what was learned so far. %s", error)

    def _reload(self) -> None:
        with self._lock, storage_errors():
            if self._index and (revision := self._index.revision()) != self._revision:
                self.sums, self._revision = self._index.sums(), revision
