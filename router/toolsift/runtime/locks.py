"""A lock that a forked child gets back open: the thread that held it is not there to release it."""

import os
import threading
import weakref
from collections.abc import Callable


def at_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(**hooks)


class Lock:
    def __init__(self) -> None:
        self.renew()
        _locks.add(self)

    def renew(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


def _renew_all() -> None:
    for lock in _locks:
        lock.renew()


at_fork(after_in_child=_renew_all)
