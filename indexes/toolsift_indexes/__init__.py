"""Vector indexes behind one small protocol. Nothing here knows of tools or chats."""

import re
from pathlib import Path

from toolsift_indexes.protocol import (
    CountKey,
    DamagedIndexError,
    IndexInfo,
    OtherModelError,
    Sum,
    VectorIndex,
    VectorIndexError,
    Vectors,
)
from toolsift_indexes.sqlite import SQLiteIndex

__all__ = [
    "CountKey",
    "DamagedIndexError",
    "IndexInfo",
    "OtherModelError",
    "SQLiteIndex",
    "Sum",
    "VectorIndex",
    "VectorIndexError",
    "Vectors",
    "open_index",
]

_DATABASE_ADDRESS = re.compile(
    r"""
      ^\s*["']?[\w+:=.-]{2,}:[/\\]                    # a scheme, but not a drive
    | ^[^/\\]{2,}:.*@ | :[^/\\]*@                     # user:password@host
    | @[^/\\]+:\d | ^\s*["']?\w[\w.-]+:\d+(/|$)       # host:port
    | ^\s*["']?(host|hostaddr|port|user|dbname|service|server)\s*=
    | (password|\bpwd)\s*=
    """,
    re.VERBOSE | re.IGNORECASE,
)


def open_index(location: str | Path, model: str | None) -> VectorIndex:
    """Open or create the index of `model`'s vectors. With no model, open an existing one, whatever it holds."""
    if str(location).startswith(("postgresql://", "postgres://")):
        from toolsift_indexes.postgres import PostgresIndex

        return PostgresIndex(str(location), model)
    if _DATABASE_ADDRESS.search(str(location)):  # as a file's name, or quoted here, it would give a password away
        raise VectorIndexError(
            "The index's location looks like a database address. "
            "Give a URL that starts with exactly postgresql://, or the plain path of a file."
        )
    return SQLiteIndex(Path(location), model)
