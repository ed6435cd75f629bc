"""The machine's cache of tool vectors. It is bounded, and its failures only cost time."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from toolsift.runtime.cache import cache_folder, digest, make_room_for, mark_used
from toolsift_indexes import DamagedIndexError, SQLiteIndex, VectorIndexError, Vectors

logger = logging.getLogger("toolsift")

MAX_BYTES_A_MODEL = 250_000_000
MAX_BYTES = 2 * MAX_BYTES_A_MODEL
_WAIT_SECONDS_A_VECTOR = 0.001  # for a lock: about what it costs to embed the text instead


class VectorCache:
    def __init__(self, model: str) -> None:
        self._model = model
        self._file = cache_folder() / "vectors" / f"{digest(model)}.sqlite"

    def get(self, keys: Sequence[str]) -> dict[str, Vectors]:
        mark_used(self._file)
        with self._ignoring_faults():
            return self._open(len(keys)).get(keys)
        return {}

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        with self._ignoring_faults():
            index = self._open(len(vectors))
            index.put(vectors)
            index.drop_oldest(MAX_BYTES_A_MODEL)
            make_room_for(self._file, MAX_BYTES)

    def _open(self, vectors: int) -> SQLiteIndex:
        return SQLiteIndex(self._file, self._model, lock_wait=min(vectors * _WAIT_SECONDS_A_VECTOR, 5))

    @contextmanager
    def _ignoring_faults(self) -> Iterator[None]:
        try:
            yield
        except VectorIndexError as error:
            logger.info("Going on without the vector cache. %s", error)
            if isinstance(error, DamagedIndexError):
                with suppress(OSError):
                    self._file.unlink()
