"""A bounded cache in which callers who want the same thing at once share one computation."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache, cached

from toolsift.runtime.locks import RenewedAtFork

T = TypeVar("T")


class Memo(RenewedAtFork, Generic[T]):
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
