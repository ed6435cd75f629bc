"""Tool vectors by content: read from an index where it has them, and embedded into it where not."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from toolsift.encoders.protocol import Encoder
from toolsift.errors import StorageError, missing_extra
from toolsift.runtime.cache import cache_folder, digest
from toolsift_indexes import (
    DamagedIndexError,
    SQLiteIndex,
    VectorIndex,
    VectorIndexError,
    Vectors,
    open_index,
)

logger = logging.getLogger("toolsift")

Progress = Callable[[int, int], None]
"""Told how many texts are embedded so far, and how many there are to embed."""

_BATCH = 512


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except VectorIndexError as error:
        raise StorageError(str(error)) from error


def open_stored(location: str | Path, model: str | None) -> VectorIndex:
    try:
        with storage_errors():
            return open_index(location, model)
    except ImportError as error:
        raise missing_extra("postgres") from error


class VectorStore:
    """Over a stored index, whose failures are errors, or over the shared cache, whose failures only cost time."""

    def __init__(self, encoder: Encoder, index: VectorIndex | None) -> None:
        self._encoder, self._index = encoder, index
        self._cache_file = cache_folder() / "vectors" / f"{digest(encoder.id)}.sqlite"

    def vectors(self, texts: Sequence[str], progress: Progress | None = None) -> list[Vectors]:
        keys = [digest(text) for text in texts]
        found: dict[str, Vectors] = {}
        if keys:
            self._use(lambda index: found.update(index.get(keys)))
        with np.errstate(all="ignore"):  # a damaged vector is no longer of unit length
            missing = {
                key: text
                for key, text in zip(keys, texts, strict=True)
                if key not in found or not abs(found[key] @ found[key] - 1) < 1e-3
            }
        todo = list(missing)
        for start in range(0, len(todo), _BATCH):
            batch = todo[start : start + _BATCH]
            found |= self._embed({key: missing[key] for key in batch})
            if progress:
                progress(start + len(batch), len(todo))
        return [found[key] for key in keys]

    def _embed(self, texts: dict[str, str]) -> dict[str, Vectors]:
        vectors = dict(zip(texts, self._encoder.embed_documents(list(texts.values())), strict=True))
        self._use(lambda index: index.put(vectors))
        return vectors

    def _use(self, action: Callable[[VectorIndex], None]) -> None:
        if self._index:
            with storage_errors():
                return action(self._index)
        try:
            action(SQLiteIndex(self._cache_file, self._encoder.id))
        except VectorIndexError as error:
            logger.info("Going on without the vector cache. %s", error)
            if isinstance(error, DamagedIndexError):
                with suppress(OSError):
                    self._cache_file.unlink()
