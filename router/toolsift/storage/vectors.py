"""Tool vectors by content: read from an index where it has them, and embedded into it where not."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from toolsift.encoders.protocol import Encoder
from toolsift.encoders.rotation import FIRST_MODEL, ROTATED_FIRST_MODEL
from toolsift.encoders.tuning import DEFAULT_ID_PREFIX
from toolsift.errors import StorageError, missing_extra
from toolsift.runtime.cache import digest
from toolsift.storage.cache import VectorCache
from toolsift.storage.first_release import ReembeddedIndex, RotatedIndex
from toolsift_indexes import OtherModelError, VectorIndex, VectorIndexError, Vectors, open_index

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
            return _open_for(location, model) if model else open_index(location, None)
    except ImportError as error:
        raise missing_extra("postgres") from error


def _open_for(location: str | Path, model: str) -> VectorIndex:
    if model.startswith(ROTATED_FIRST_MODEL):
        return RotatedIndex(open_index(location, FIRST_MODEL))
    try:
        return open_index(location, model)
    except OtherModelError:
        if model.startswith(DEFAULT_ID_PREFIX) and open_index(location, None).describe().model == FIRST_MODEL:
            return ReembeddedIndex(open_index(location, FIRST_MODEL), model)
        raise


class VectorStore:
    """Over a stored index, whose failures are errors, or over the shared cache, whose failures only cost time."""

    def __init__(self, encoder: Encoder, index: VectorIndex | None) -> None:
        self._encoder = encoder
        self._storage = index or VectorCache(encoder.id)
        self._warned = False

    def vectors(self, texts: Sequence[str], progress: Progress | None = None) -> list[Vectors]:
        keys = [digest(text) for text in texts]
        found = self._read(keys) if keys else {}
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in found}
        todo = list(missing)
        for start in range(0, len(todo), _BATCH):
            batch = todo[start : start + _BATCH]
            found |= self._embed({key: missing[key] for key in batch})
            if progress:
                progress(start + len(batch), len(todo))
        return [found[key] for key in keys]

    def _read(self, keys: Sequence[str]) -> dict[str, Vectors]:
        with storage_errors():
            stored = self._storage.get(keys)
        with np.errstate(all="ignore"):  # a damaged vector is no longer of unit length
            sound = {key: vector for key, vector in stored.items() if 0.999 < float(vector.dot(vector)) < 1.001}
        if len(sound) < len(stored) and not self._warned:
            self._warned = True
            logger.warning("Embedding again %d stored vector(s) that are damaged.", len(stored) - len(sound))
        return sound

    def _embed(self, texts: dict[str, str]) -> dict[str, Vectors]:
        vectors = dict(zip(texts, self._encoder.embed_documents(list(texts.values())), strict=True))
        with storage_errors():
            self._storage.put(vectors)
        return vectors
