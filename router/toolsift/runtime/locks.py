"""Locks that a forked child gets back open: the thread that held one is not there to release it."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable


def at_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(**hooks)


class RenewedAtFork(ABC):
    def __init__(self) -> None:
        self.renew()
        _instances.add(self)

    @abstractmethod
    def renew(self) -> None:
        """Make afresh whatever a thread can hold or wait for."""


class Lock(RenewedAtFork):
    def renew(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_instances: weakref.WeakSet[RenewedAtFork] = weakref.WeakSet()


def _renew_all() -> None:
    for instance in _instances:
        instance.renew()


at_fork(after_in_child=_renew_all)
