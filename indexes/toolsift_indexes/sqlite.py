"""An index in one SQLite file."""

import os
import re
import sqlite3
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from json import dumps
from pathlib import Path

import numpy as np

from toolsift_indexes.protocol import (
    FORMAT_VERSION,
    LOCK_WAIT_SECONDS,
    DamagedIndexError,
    IndexInfo,
    Sum,
    VectorIndexError,
    Vectors,
    check_origin,
)

_TABLES = (
    "CREATE TABLE toolsift_meta (version INTEGER NOT NULL, model TEXT NOT NULL, revision INTEGER NOT NULL)",
    "CREATE TABLE vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL)",
    "CREATE TABLE sums (key TEXT PRIMARY KEY, total BLOB NOT NULL, terms INTEGER NOT NULL)",
)
_AMONG = "key IN (SELECT value FROM json_each(?))"
_DATABASE_ADDRESS = re.compile(r"\s*[\"']?([\w+:]{2,}:[/\\]|(host|user|dbname|password)\s*=)")

# A child forked during another thread's transaction would inherit SQLite's record of its lock, and wait for ever.
_in_use = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_in_use.acquire, after_in_parent=_in_use.release, after_in_child=_in_use.release)


def _pack(vector: Vectors) -> bytes:
    return vector.astype("<f4").tobytes()


def _unpack(blob: bytes) -> Vectors:
    return np.frombuffer(blob, "<f4")


class SQLiteIndex:
    def __init__(self, path: Path, model: str | None) -> None:
        if _DATABASE_ADDRESS.match(str(path)):  # as a file name, it would put a password on the disk
            raise VectorIndexError("An index is the path of a file, or a URL that starts with exactly postgresql://.")
        self.path, self._model = path, model
        with self._errors("open"):
            self.path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 - pathlib's raises on ~tools.db
            if self.path.is_dir():
                self.path /= "index.sqlite"
            if not (self.path.is_file() and self._tables()):
                self._create()
            if "toolsift_meta" not in self._tables():
                raise DamagedIndexError(f"{self.path} is a database, but not a toolsift index.")
        self.revision()  # refuses another model's index now

    def get(self, keys: Collection[str]) -> dict[str, Vectors]:
        with self._transaction() as db:
            rows = db.execute(f"SELECT key, vector FROM vectors WHERE {_AMONG}", [dumps(list(keys))])
            return {key: _unpack(blob) for key, blob in rows}

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        with self._transaction(write=True) as db:
            rows = ((key, _pack(vector)) for key, vector in vectors.items())
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    def keep_only(self, keys: Collection[str]) -> int:
        with self._transaction(write=True) as db:
            return db.execute(f"DELETE FROM vectors WHERE NOT {_AMONG}", [dumps(list(keys))]).rowcount

    def accumulate(self, keys: Collection[str], vector: Vectors) -> None:
        with self._transaction(write=True) as db:
            for key in set(keys):
                old = db.execute("SELECT total, terms FROM sums WHERE key = ?", [key]).fetchone()
                total, terms = (_unpack(old[0]) + vector, old[1] + 1) if old else (vector, 1)
                db.execute("INSERT OR REPLACE INTO sums VALUES (?, ?, ?)", [key, _pack(total), terms])
            db.execute("UPDATE toolsift_meta SET revision = revision + 1")

    def sums(self) -> dict[str, Sum]:
        with self._transaction() as db:
            rows = db.execute("SELECT key, total, terms FROM sums")
            return {key: Sum(_unpack(total), terms) for key, total, terms in rows}

    def clear_sums(self, keys: Collection[str] | None = None) -> None:
        with self._transaction(write=True) as db:
            db.execute(f"DELETE FROM sums WHERE ? OR {_AMONG}", [keys is None, dumps(list(keys or ()))])
            db.execute("UPDATE toolsift_meta SET revision = revision + 1")

    def revision(self) -> int:
        with self._transaction() as db:
            return int(db.execute("SELECT revision FROM toolsift_meta").fetchone()[0])

    def describe(self) -> IndexInfo:
        with self._transaction() as db:
            version, model, vectors, sums = db.execute(
                "SELECT version, model, (SELECT count(*) FROM vectors), (SELECT count(*) FROM sums) FROM toolsift_meta"
            ).fetchone()
        return IndexInfo(location=str(self.path), version=version, model=model, vectors=vectors, sums=sums)

    def _tables(self) -> list[str]:
        with self._connection("BEGIN") as db:
            return [name for (name,) in db.execute("SELECT name FROM sqlite_master")]

    def _create(self) -> None:
        if self._model is None:
            raise VectorIndexError(f"There is no index at {self.path}.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._connection("BEGIN IMMEDIATE", mode="rwc") as db:
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():  # another process may have won
                for table in _TABLES:
                    db.execute(table)
                db.execute("INSERT INTO toolsift_meta VALUES (?, ?, 0)", [FORMAT_VERSION, self._model])

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with (
            self._errors("write" if write else "read"),
            self._connection("BEGIN IMMEDIATE" if write else "BEGIN") as db,
        ):
            check_origin(str(self.path), db.execute("SELECT version, model FROM toolsift_meta").fetchone(), self._model)
            yield db

    @contextmanager
    def _connection(self, begin: str, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        """One for each call, so that none crosses a thread or a fork. `rw` also opens a read-only file."""
        uri = f"{self.path.as_uri()}?mode={mode}"
        with _in_use, closing(sqlite3.connect(uri, LOCK_WAIT_SECONDS, isolation_level=None, uri=True)) as db:
            db.execute(begin)
            yield db
            db.commit()

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            damaged = code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
            kind = DamagedIndexError if damaged or isinstance(error, ValueError | TypeError) else VectorIndexError
            raise kind(f"Cannot {verb} the index at {self.path}: {error}") from error
