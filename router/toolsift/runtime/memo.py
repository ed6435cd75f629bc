"""A bounded cache in which callers who want the same thing at once share one computation."""

import os
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

from cachetools import LRUCache

from toolsift.runtime.locks import Lock

T = TypeVar("T")


class Memo(Generic[T]):
    def __init__(self, capacity: int, size: Callable[[T], int] | None = None) -> None:
        self._values: LRUCache[Hashable, T] = LRUCache(capacity, size)
        self._lock = Lock()
        self._computing: dict[Hashable, threading.Lock] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        ticket = (key, os.getpid())  # a forked child must not wait for its parent's threads
        with self._lock:
            if key in self._values:
                return self._values[key]
            turn = self._computing.setdefault(ticket, threading.Lock())
        with turn:
            try:
                with self._lock:
                    if key in self._values:
                        return self._values[key]
                value = compute()
                with self._lock, suppress(ValueError):  # raised for a value larger than the whole cache
                    self._values[key] = value
                return value
            finally:
                self._computing.pop(ticket, None)

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
