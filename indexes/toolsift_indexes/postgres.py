"""An index in PostgreSQL with pgvector, which any number of machines share."""

import logging
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
from pgvector import Vector
from pgvector.psycopg import register_vector
from psycopg.conninfo import conninfo_to_dict

from toolsift_indexes.keys import count_rows, counts_in, escape, unescape
from toolsift_indexes.protocol import (
    FORMAT_VERSION,
    LOCK_WAIT_SECONDS,
    CountKey,
    IndexInfo,
    Sum,
    VectorIndexError,
    Vectors,
    check_finite,
    check_origin,
)

Connection = psycopg.Connection[tuple[Any, ...]]

# Left to itself, libpq waits minutes for a machine that has vanished.
_PATIENCE = {"tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2, "keepalives_count": 3}
# A replica that freezes in the middle of a write loses its lock before the others give up waiting for it.
_LIMITS = f"""
    SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s';
    SET LOCAL idle_in_transaction_session_timeout = '{LOCK_WAIT_SECONDS // 2}s'
"""
_TABLES = """
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE toolsift_meta (version integer PRIMARY KEY, model text NOT NULL, revision bigint NOT NULL);
    CREATE TABLE toolsift_vectors (key text PRIMARY KEY, vector vector NOT NULL);
    CREATE TABLE toolsift_sums (key text PRIMARY KEY, total vector NOT NULL, terms bigint NOT NULL)
"""
_COUNTS_TABLE = """
    CREATE TABLE toolsift_counts (
        kind text, earlier text, key text, times bigint NOT NULL, PRIMARY KEY (kind, earlier, key)
    )
"""
_NO_COUNTS = (
    "Going on without the usage counts in %s. The role needs the rights on toolsift_counts that it has on "
    "toolsift_sums, or the right to create that table."
)

logger = logging.getLogger("toolsift.indexes")


class PostgresIndex:
    def __init__(self, url: str, model: str | None) -> None:
        given = _parse(url)
        self.location, self._model = _location(given), model
        self._warned = False
        defaults = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", 5), "fallback_application_name": "toolsift"}
        self._settings: dict[str, Any] = _PATIENCE | defaults | given | {"client_encoding": "utf8"}
        with self._connection("open") as db:
            if not _exists(db, "toolsift_meta"):
                self._create(db)
            self._check(db)

    def get(self, keys: Collection[str]) -> dict[str, Vectors]:
        with self._transaction() as db:
            register_vector(db)
            query = "SELECT key, vector FROM toolsift_vectors JOIN unnest(%s::text[]) AS key USING (key)"
            rows = db.cursor(binary=True).stream(query, [list(keys)])
            return {key: vector.to_numpy() for key, vector in rows}

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        check_finite(self.location, vectors.values())
        with self._transaction(write=True) as db:
            register_vector(db)
            db.cursor().executemany(
                "INSERT INTO toolsift_vectors VALUES (%s, %b) ON CONFLICT (key) DO UPDATE SET vector = excluded.vector",
                ((key, Vector(vector)) for key, vector in vectors.items()),
            )

    def keep_only(self, keys: Collection[str]) -> int:
        with self._transaction(write=True) as db:
            return db.execute(
                "DELETE FROM toolsift_vectors "
                "WHERE NOT EXISTS (SELECT FROM unnest(%s::text[]) AS kept WHERE kept = key)",
                [list(keys)],
            ).rowcount

    def add_lessons(self, sums: Mapping[str, Sum], counts: Mapping[CountKey, int]) -> None:
        check_finite(self.location, (total for total, _ in sums.values()))
        with self._transaction(write=True) as db:
            register_vector(db)
            db.cursor().executemany(
                "INSERT INTO toolsift_sums AS sums VALUES (%s, %b, %s) ON CONFLICT (key) "
                "DO UPDATE SET total = sums.total + excluded.total, terms = sums.terms + excluded.terms",
                ((escape(key), Vector(total), int(terms)) for key, (total, terms) in sums.items()),
            )
            if counts:
                with self._if_granted(db):
                    _add_counts(db, counts)
            db.execute("UPDATE toolsift_meta SET revision = revision + 1")

    def sums(self) -> dict[str, Sum]:
        with self._transaction() as db:
            register_vector(db)
            rows = db.execute("SELECT key, total, terms FROM toolsift_sums", binary=True)
            return {unescape(key): Sum(total.to_numpy(), terms) for key, total, terms in rows}

    def counts(self) -> dict[CountKey, int]:
        with self._transaction() as db, self._if_granted(db):
            if _exists(db, "toolsift_counts"):
                return counts_in(db.execute("SELECT kind, earlier, key, times FROM toolsift_counts"))
        return {}

    def clear_lessons(self, keys: Collection[str] | None = None) -> None:
        named = [escape(key) for key in keys or ()]
        with self._transaction(write=True) as db:
            db.execute("DELETE FROM toolsift_sums WHERE %s OR key = ANY(%s)", [keys is None, named])
            if _exists(db, "toolsift_counts"):
                query = "DELETE FROM toolsift_counts WHERE %s OR earlier = ANY(%s) OR key = ANY(%s)"
                db.execute(query, [keys is None, named, named])
            db.execute("UPDATE toolsift_meta SET revision = revision + 1")

    def revision(self) -> int:
        with self._transaction() as db:
            [(revision,)] = db.execute("SELECT revision FROM toolsift_meta")
            return int(revision)

    def describe(self) -> IndexInfo:
        with self._transaction() as db:
            [(version, model, vectors, sums)] = db.execute(
                "SELECT version, model, (SELECT count(*) FROM toolsift_vectors), (SELECT count(*) FROM toolsift_sums) "
                "FROM toolsift_meta"
            )
        return IndexInfo(location=self.location, version=version, model=model, vectors=vectors, sums=sums)

    def _create(self, db: Connection) -> None:
        if self._model is None:
            raise VectorIndexError(f"There is no index at {self.location}.")
        db.execute("SELECT pg_advisory_xact_lock(hashtext('toolsift'))")
        if not _exists(db, "toolsift_meta"):  # another replica may have won
            db.execute(_TABLES)
            db.execute(_COUNTS_TABLE)  # now, so that a grant on all tables covers it
            db.execute("INSERT INTO toolsift_meta VALUES (%s, %s, 0)", [FORMAT_VERSION, self._model])

    def _check(self, db: Connection) -> None:
        check_origin(self.location, db.execute("SELECT version, model FROM toolsift_meta").fetchone(), self._model)

    @contextmanager
    def _if_granted(self, db: Connection) -> Iterator[None]:
        """Rights that were granted before the table of counts was added go on serving for all else."""
        try:
            with db.transaction():
                yield
        except psycopg.errors.InsufficientPrivilege:
            if not self._warned:
                self._warned = True
                logger.warning(_NO_COUNTS, self.location)

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[Connection]:
        with self._connection("write" if write else "read") as db:
            if write:  # writers take turns, so they cannot deadlock; readers never wait
                db.execute("LOCK toolsift_meta IN EXCLUSIVE MODE")
            self._check(db)
            yield db

    @contextmanager
    def _connection(self, verb: str) -> Iterator[Connection]:
        """One for each call, so that none crosses a thread or a fork, or goes stale when the server restarts."""
        try:
            with psycopg.connect(prepare_threshold=None, **self._settings) as db:
                db.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
                db.execute(_LIMITS)
                yield db
        except psycopg.Error as error:
            cause = " ".join(filter(None, [str(error).partition("\n")[0], error.diag.message_hint]))
            # Not chained: psycopg's error holds the connection, and that holds the password.
            raise VectorIndexError(f"Cannot {verb} the index at {self.location}: {cause}") from None


def _exists(db: Connection, table: str) -> bool:
    query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = %s"
    return bool(db.execute(query, [table]).fetchone())


def _add_counts(db: Connection, counts: Mapping[CountKey, int]) -> None:
    if not _exists(db, "toolsift_counts"):
        db.execute(_COUNTS_TABLE)
    db.execute(
        "INSERT INTO toolsift_counts AS counts SELECT * FROM unnest(%s::text[], %s::text[], %s::text[], %s::bigint[]) "
        "ON CONFLICT (kind, earlier, key) DO UPDATE SET times = counts.times + excluded.times",
        [list(column) for column in zip(*count_rows(counts), strict=True)],
    )


def _parse(url: str) -> dict[str, Any]:
    """libpq's complaints quote the URL, and it reads a password with a bare @ or / as part of the address."""
    try:
        settings = conninfo_to_dict(url.strip())
    except (psycopg.Error, UnicodeError):
        settings = None
    if settings is None or any("@" in str(settings.get(key)) for key in ("host", "port", "dbname")):
        raise VectorIndexError(
            "The PostgreSQL URL is malformed, or has an unknown parameter. Write postgresql://USER:PASSWORD@HOST/NAME, "
            "and in the password write @ as %40, / as %2F, % as %25 and a space as %20."
        )
    return settings


def _location(settings: Mapping[str, Any]) -> str:
    user = f"{settings['user']}@" if "user" in settings else ""
    port = f":{settings['port']}" if "port" in settings else ""
    return f"postgresql://{user}{settings.get('host', '')}{port}/{settings.get('dbname', '')}"
