"""Bounded caches that threads share."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

from cachetools import LRUCache, cached

from toolsift.runtime.locks import Lock, RenewedAtFork

T = TypeVar("T")


class Memo(RenewedAtFork, Generic[T]):
    """Callers who want the same thing at once share one computation."""

    def __init__(self, capacity: int, size: Callable[[T], int] | None = None) -> None:
        self._values: LRUCache[Hashable, T] = LRUCache(capacity, size)
        super().__init__()

    def renew(self) -> None:
        @cached(self._values, key=lambda key, _: key, condition=threading.Condition())
        def lookup(key: Hashable, compute: Callable[[], T]) -> T:
            return compute()

        self._lookup = lookup

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        return self._lookup(key, compute)

    def clear(self) -> None:
        self._lookup.cache_clear()


class SharedCache(Generic[T]):
    def __init__(self, capacity: int, size: Callable[[T], int]) -> None:
        self._values: LRUCache[Hashable, T] = LRUCache(capacity, size)
        self._lock = Lock()

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            return self._values.get(key)

    def put(self, key: Hashable, value: T) -> None:
        with self._lock, suppress(ValueError):  # raised for a value larger than the whole cache
            self._values[key] = value
