"""A first cut of the nearest rows, from one bit a dimension."""

import numpy as np
import numpy.typing as npt

from toolsift_indexes import Vectors


class Shortlist:
    """Reads a thirty-second of the memory that an exact search would."""

    def __init__(self, vectors: Vectors) -> None:
        self._centre = vectors.mean(axis=0)
        self._bits = np.ascontiguousarray(self._signs(vectors).T)

    def _signs(self, vectors: Vectors) -> npt.NDArray[np.uint64]:
        packed = np.packbits(vectors > self._centre, axis=1)
        padding = np.zeros((len(packed), -packed.shape[1] % 8), np.uint8)
        return np.hstack([packed, padding]).view(np.uint64)

    def distances(self, query: Vectors) -> npt.NDArray[np.uint16]:
        """The number of dimensions in which each row lies on the other side of the centre."""
        distances = np.zeros(self._bits.shape[1], np.uint16)
        for column, word in zip(self._bits, self._signs(query[None])[0], strict=True):
            distances += np.bitwise_count(column ^ word)
        return distances
