"""Keeps the lessons, in memory and in a stored index if there is one."""

import threading
import time
import weakref
from collections.abc import Collection

from toolsift.errors import StorageError
from toolsift.ranking.catalog import DEFINITION_MARK
from toolsift.ranking.lessons import USED, Lessons
from toolsift.ranking.teaching import LessonBatch
from toolsift.runtime.faults import Faults
from toolsift.runtime.locks import Lock, at_fork
from toolsift.storage.vectors import storage_errors
from toolsift_indexes import VectorIndex

_REFRESH_SECONDS = 1.0

# A child process must not inherit a database transaction that is half done.
_refreshers: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
at_fork(before=lambda: list(map(threading.Thread.join, list(_refreshers))))


class Learner:
    """`lessons` is replaced on each change, never edited."""

    def __init__(self, index: VectorIndex | None, faults: Faults) -> None:
        self.lessons, self.faults = Lessons(), faults
        self._index = index
        self._revision = -1
        self._lock = Lock()
        self._refresher: threading.Thread | None = None
        self._refreshed = time.monotonic()
        self._reload()

    def add(self, batch: LessonBatch) -> None:
        with self._lock, storage_errors():
            if self._index:
                self._index.add_lessons(batch.sums, batch.counts)
                self._revision += 1  # if a replica wrote too, the numbers differ and the next refresh reloads
            self.lessons = self.lessons.plus(batch.sums, batch.counts)

    def forget(self, names: Collection[str] | None) -> None:
        with self._lock, storage_errors():
            known = self._stored(self._index) if self._index else self.lessons
            keys = {*known.sums, *known.counts.get((USED, ""), ())}
            gone = {key for key in keys if names is None or tool_of(key) in names}
            if self._index:
                self._index.clear_lessons(None if names is None else gone)
            self.lessons = Lessons() if names is None else known.without(gone)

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
            self.faults.recovered("index")
        except StorageError as error:
            self.faults.report("index", "Routing with what was learned so far.", error)

    def _reload(self) -> None:
        with self._lock, storage_errors():
            if self._index and (revision := self._index.revision()) != self._revision:
                self.lessons, self._revision = self._stored(self._index), revision

    @staticmethod
    def _stored(index: VectorIndex) -> Lessons:
        return Lessons().plus(index.sums(), index.counts())


def tool_of(lesson_key: str) -> str:
    return lesson_key.partition(DEFINITION_MARK)[0]
