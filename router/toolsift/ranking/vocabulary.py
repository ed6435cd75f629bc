"""The words of a catalog's names and parameters, numbered so that a conversation can tick them off."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from toolsift.text.words import Terms
from toolsift_indexes import Vectors

NAME, REQUIRED, IDS = range(3)
"""The fields: a tool's name, its required parameters, and the things whose ids it takes."""
WIDTH = 5  # words kept of each field, from its end, since a name begins with its server


class Vocabulary:
    def __init__(self, fields: Sequence[Sequence[Terms]]) -> None:
        size = 4 * WIDTH
        packed = b"".join([terms[-size:].ljust(size, b"\0") for tool in fields for terms in tool])
        hashes = np.frombuffer(bytes(4) + packed, "<u4")  # the padding is word 0
        self._hashes, numbers = np.unique(hashes, return_inverse=True)
        self.words = np.ascontiguousarray(numbers[1:].reshape(-1, 3, WIDTH).transpose(1, 2, 0))
        """By field, place and tool."""
        tools_with = np.bincount(self.words[NAME].ravel(), minlength=len(self._hashes))
        rarity = np.log1p(len(fields) / (1 + tools_with))[self.words] * (self.words > 0)
        self.weights: Vectors = (rarity / np.maximum(rarity.sum(axis=1, keepdims=True), 1e-6)).astype(np.float32)
        """Of each of `words`: rare ones weigh more, and a field's add up to 1."""

    def __len__(self) -> int:
        return len(self._hashes)

    def name_buckets(self, count: int) -> npt.NDArray[np.uint32]:
        """The words of each name, by place and tool, numbered alike in every catalog. The padding is 0."""
        hashes = self._hashes[self.words[NAME]]
        return np.where(hashes > 0, 1 + hashes % (count - 1), 0).astype(np.uint32)

    def find(self, terms: Terms) -> npt.NDArray[np.intp]:
        hashes = np.frombuffer(terms, "<u4")
        places = self._hashes.searchsorted(hashes, "right") - 1
        return np.extract(self._hashes[places] == hashes, places)
