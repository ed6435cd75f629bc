"""An index in one SQLite file."""

import logging
import math
import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from json import dumps
from pathlib import Path

import numpy as np

from toolsift_indexes.keys import count_rows, counts_in, escape, unescape
from toolsift_indexes.protocol import (
    FORMAT_VERSION,
    LOCK_WAIT_SECONDS,
    CountKey,
    DamagedIndexError,
    IndexInfo,
    Sum,
    VectorIndexError,
    Vectors,
    check_finite,
    check_origin,
    is_finite,
)
from toolsift_indexes.transactions import Access, transaction

_TABLES = (
    "CREATE TABLE toolsift_meta (version INTEGER NOT NULL, model TEXT NOT NULL, revision INTEGER NOT NULL)",
    "CREATE TABLE vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL)",
    "CREATE TABLE sums (key TEXT PRIMARY KEY, total BLOB NOT NULL, terms INTEGER NOT NULL)",
)
_COUNTS_TABLE = """
    CREATE TABLE IF NOT EXISTS counts (
        kind TEXT, earlier TEXT, key TEXT, times INTEGER NOT NULL, PRIMARY KEY (kind, earlier, key)
    ) WITHOUT ROWID
"""
_AMONG = "IN (SELECT value FROM json_each(?))"

logger = logging.getLogger("toolsift.indexes")


def _pack(vector: Vectors) -> bytes:
    return vector.astype("<f4").tobytes()


def _unpack(blob: bytes) -> Vectors:
    return np.frombuffer(blob, "<f4")


def _has_counts(db: sqlite3.Connection) -> bool:
    """The table is added when it is first written."""
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'counts'").fetchone())


class SQLiteIndex:
    def __init__(self, path: Path, model: str | None, *, lock_wait: float = LOCK_WAIT_SECONDS) -> None:
        self.path, self._model, self._lock_wait = path, model, lock_wait
        self._warned = False
        with self._errors("open"):
            self.path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 - pathlib's raises on ~tools.db
            if self.path.is_dir():
                self.path /= "index.sqlite"
            if "toolsift_meta" not in (self._tables() or self._create()):
                raise DamagedIndexError(f"{self.path} is a database, but not a toolsift index.")
        self.revision()  # refuses another model's index now

    def get(self, keys: Collection[str]) -> dict[str, Vectors]:
        with self._transaction() as db:
            # In the order asked for, which is mostly that of the file. IN would sort the keys, and jump about.
            query = "SELECT vectors.key, vector FROM json_each(?) CROSS JOIN vectors ON vectors.key = value"
            rows = db.execute(query, [dumps(list(keys))])
            return {key: _unpack(blob) for key, blob in rows}

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        check_finite(str(self.path), vectors.values())
        with self._transaction(write=True) as db:
            rows = ((key, _pack(vector)) for key, vector in vectors.items())
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    def keep_only(self, keys: Collection[str]) -> int:
        with self._transaction(write=True) as db:
            return db.execute(f"DELETE FROM vectors WHERE key NOT {_AMONG}", [dumps(list(keys))]).rowcount

    def drop_oldest(self, max_bytes: int) -> None:
        """Delete the vectors that were written first, so that the file stops growing at about `max_bytes`."""
        with self._transaction() as db:
            [(used,)] = db.execute(
                "SELECT (page_count - freelist_count) * page_size "
                "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
        if used > max_bytes:
            with self._transaction(write=True) as db:
                [(count,)] = db.execute("SELECT count(*) FROM vectors")
                excess = math.ceil(count * (1 - 0.95 * max_bytes / used))  # a little more, so that this is rare
                db.execute(
                    "DELETE FROM vectors WHERE rowid IN (SELECT rowid FROM vectors ORDER BY rowid LIMIT ?)", [excess]
                )

    def add_lessons(self, sums: Mapping[str, Sum], counts: Mapping[CountKey, int]) -> None:
        check_finite(str(self.path), (total for total, _ in sums.values()))
        with self._transaction(write=True) as db:
            for key, added in sums.items():
                old = db.execute("SELECT total, terms FROM sums WHERE key = ?", [escape(key)]).fetchone()
                sound = old and is_finite(_unpack(old[0]))
                total, terms = (_unpack(old[0]) + added.total, old[1] + added.terms) if sound else added
                db.execute("INSERT OR REPLACE INTO sums VALUES (?, ?, ?)", [escape(key), _pack(total), int(terms)])
            if counts:
                db.execute(_COUNTS_TABLE)
                db.executemany(
                    "INSERT INTO counts VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (kind, earlier, key) DO UPDATE SET times = times + excluded.times",
                    count_rows(counts),
                )
            db.execute("UPDATE toolsift_meta SET revision = revision + 1")

    def sums(self) -> dict[str, Sum]:
        with self._transaction() as db:
            rows = db.execute("SELECT key, total, terms FROM sums")
            stored = {unescape(key): Sum(_unpack(total), terms) for key, total, terms in rows}
        sound = {key: found for key, found in stored.items() if is_finite(found.total)}
        if len(sound) < len(stored) and not self._warned:
            self._warned = True
            logger.warning("Ignoring %d sum(s) in %s that are not finite.", len(stored) - len(sound), self.path)
        return sound

    def counts(self) -> dict[CountKey, int]:
        with self._transaction() as db:
            return counts_in(db.execute("SELECT kind, earlier, key, times FROM counts")) if _has_counts(db) else {}

    def clear_lessons(self, keys: Collection[str] | None = None) -> None:
        named = dumps([escape(key) for key in keys or ()])
        with self._transaction(write=True) as db:
            db.execute(f"DELETE FROM sums WHERE ? OR key {_AMONG}", [keys is None, named])
            if _has_counts(db):
                query = f"DELETE FROM counts WHERE ? OR earlier {_AMONG} OR key {_AMONG}"
                db.execute(query, [keys is None, named, named])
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
        if not self.path.is_file():
            return []
        with transaction(self.path, "read", self._lock_wait) as db:
            return [name for (name,) in db.execute("SELECT name FROM sqlite_master")]

    def _create(self) -> list[str]:
        if self._model is None:
            raise VectorIndexError(f"There is no index at {self.path}.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with transaction(self.path, "create", self._lock_wait) as db:
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():  # another process may have won
                for table in _TABLES:
                    db.execute(table)
                db.execute("INSERT INTO toolsift_meta VALUES (?, ?, 0)", [FORMAT_VERSION, self._model])
        return self._tables()

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        verb: Access = "write" if write else "read"
        with self._errors(verb), transaction(self.path, verb, self._lock_wait) as db:
            check_origin(str(self.path), db.execute("SELECT version, model FROM toolsift_meta").fetchone(), self._model)
            yield db

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            damaged = code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
            kind = DamagedIndexError if damaged or isinstance(error, ValueError | TypeError) else VectorIndexError
            raise kind(f"Cannot {verb} the index at {self.path}: {error}") from error
