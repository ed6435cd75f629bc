"""SQLite transactions that are safe across a fork, and whose wait for a lock holds up nobody else."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

Access = Literal["read", "write", "create"]

_TRY_SECONDS = 0.1  # the longest that a fork waits for a connection that itself waits

# A child forked while a connection is open would inherit SQLite's record of its lock, and wait for ever.
_forking = threading.Lock()
_open_connections: set[threading.Event] = set()


def _wait_for_connections() -> None:
    _forking.acquire()
    for closed in _open_connections.copy():
        closed.wait()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_connections, after_in_parent=_forking.release, after_in_child=_forking.release)


@contextmanager
def _no_fork() -> Iterator[None]:
    closed = threading.Event()
    try:
        with _forking:
            _open_connections.add(closed)
        yield
    finally:
        _open_connections.discard(closed)
        closed.set()


@contextmanager
def transaction(path: Path, access: Access, lock_wait: float) -> Iterator[sqlite3.Connection]:
    """On a connection of its own, so that none crosses a thread or a fork."""
    uri = f"{path.as_uri()}?mode={'rwc' if access == 'create' else 'rw'}"  # rw also opens a read-only file
    deadline, timeout = time.monotonic() + lock_wait, min(lock_wait, _TRY_SECONDS)
    while True:
        with _no_fork(), closing(sqlite3.connect(uri, timeout=timeout, isolation_level=None, uri=True)) as db:
            try:  # to take every lock at the start, where it is safe to try again
                db.execute("BEGIN" if access == "read" else "BEGIN EXCLUSIVE")
                db.execute("PRAGMA schema_version")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() >= deadline:
                    raise
            else:
                yield db
                db.commit()
                return
