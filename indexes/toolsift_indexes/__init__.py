"""Vector indexes behind one small protocol. Nothing here knows of tools or chats."""

from pathlib import Path

from toolsift_indexes.protocol import (
    DamagedIndexError,
    IndexInfo,
    Sum,
    VectorIndex,
    VectorIndexError,
    Vectors,
)
from toolsift_indexes.sqlite import SQLiteIndex

__all__ = [
    "DamagedIndexError",
    "IndexInfo",
    "SQLiteIndex",
    "Sum",
    "VectorIndex",
    "VectorIndexError",
    "Vectors",
    "open_index",
]


def open_index(location: str | Path, model: str | None) -> VectorIndex:
    """Open or create the index of `model`'s vectors. With no model, open an existing one, whatever it holds."""
    if str(location).startswith(("postgresql://", "postgres://")):
        from toolsift_indexes.postgres import PostgresIndex

        return PostgresIndex(str(location), model)
    return SQLiteIndex(Path(location), model)
