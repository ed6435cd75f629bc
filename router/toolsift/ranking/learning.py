"""Learns from the calls that models make, in memory and in a stored index if there is one."""

import threading
import time
import weakref
from collections.abc import Collection, Sequence

from toolsift.errors import ModelError, StorageError
from toolsift.messages.conversation import Message
from toolsift.ranking.catalog import DEFINITION_MARK
from toolsift.ranking.lessons import Lessons
from toolsift.ranking.reader import Reader
from toolsift.runtime.faults import Faults
from toolsift.runtime.locks import Lock, at_fork
from toolsift.storage.vectors import storage_errors
from toolsift_indexes import Sum, VectorIndex, Vectors

_REFRESH_SECONDS = 1.0
_REQUESTS_READ = 8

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

    def learn_step(self, messages: Sequence[Message], called: Sequence[str], reader: Reader) -> None:
        vector = _request_vector(messages, reader)
        if reader.degraded:
            raise ModelError("Nothing can be learned while the encoder is down.")
        if vector is not None:
            self._add({reader.ranker.catalog.lesson_key(name) for name in called}, vector)

    def forget(self, names: Collection[str] | None) -> None:
        with self._lock, storage_errors():
            sums = self._index.sums() if self._index else self.lessons.sums
            keys = {key for key in sums if names is None or tool_of(key) in names}
            if self._index:
                self._index.clear_lessons(None if names is None else keys)
            self.lessons = Lessons({key: total for key, total in sums.items() if key not in keys})

    def refresh_soon(self) -> None:
        """Pick up what replicas have learned, in the background: routing never waits for a database."""
        due = self._index and time.monotonic() - self._refreshed > _REFRESH_SECONDS
        if due and not (self._refresher and self._refresher.is_alive()):
            self._refreshed = time.monotonic()
            refresher = self._refresher = threading.Thread(target=self._refresh, daemon=True)
            refresher.start()
            _refreshers.add(refresher)

    def _add(self, keys: Collection[str], vector: Vectors) -> None:
        with self._lock, storage_errors():
            if self._index:
                self._index.add_lessons(dict.fromkeys(keys, Sum(vector, 1)), {})
                self._revision += 1  # if a replica wrote too, the numbers differ and the next refresh reloads
            sums = self.lessons.sums
            old = {key: sums.get(key, Sum(vector * 0, 0)) for key in keys}
            self.lessons = Lessons(sums | {key: Sum(total + vector, terms + 1) for key, (total, terms) in old.items()})

    def _refresh(self) -> None:
        try:
            self._reload()
            self.faults.recovered("index")
        except StorageError as error:
            self.faults.report("index", "Routing with what was learned so far.", error)

    def _reload(self) -> None:
        with self._lock, storage_errors():
            if self._index and (revision := self._index.revision()) != self._revision:
                self.lessons, self._revision = Lessons(self._index.sums()), revision


def tool_of(lesson_key: str) -> str:
    return lesson_key.partition(DEFINITION_MARK)[0]


def _request_vector(messages: Sequence[Message], reader: Reader) -> Vectors | None:
    """Of the last message that asks for something: a "yes" says nothing of the tool that it sets off."""
    texts = [text for role, text, *_ in messages if role == "user" and text.strip()]
    texts = texts or [text for role, text, *_ in messages if role == "system" and text.strip()]
    features = (reader.request(text).features for text in reversed(texts[-_REQUESTS_READ:]))
    best = max(features, key=lambda each: min(each.intent.task, 0.9), default=None)
    return None if best is None else best.vectors[0]
