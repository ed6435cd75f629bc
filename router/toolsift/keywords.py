"""BM25 over a catalog's words."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from toolsift_indexes import Vectors

Terms = npt.NDArray[np.uint32]
Bag = tuple[Terms, Vectors]
"""A document's terms, and what each occurrence counts for."""

_SATURATION = 1.2
_LENGTH_PENALTY = 0.75


class KeywordIndex:
    def __init__(self, bags: Sequence[Bag]) -> None:
        self._size = len(bags)
        terms = np.concatenate([np.empty(0, np.uint32), *(terms for terms, _ in bags)]).astype(np.uint64)
        weights = np.concatenate([np.empty(0, np.float32), *(weights for _, weights in bags)])
        documents = np.repeat(np.arange(self._size, dtype=np.uint32), [len(terms) for terms, _ in bags])
        pairs, pair_of = np.unique(terms << 32 | documents, return_inverse=True)
        self._terms, self._documents = (pairs >> 32).astype(np.uint32), pairs.astype(np.int32)

        counts = np.bincount(pair_of, weights)
        lengths = np.bincount(documents, weights, self._size)
        relative = lengths[self._documents] * self._size / max(lengths.sum(), 1)
        saturated = counts / (counts + _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * relative))
        _, spread = np.unique(self._terms, return_counts=True)
        rarity = np.log1p((self._size - spread + 0.5) / (spread + 0.5))
        self._scores = (saturated * np.repeat(rarity, spread)).astype(np.float32)

    def scores(self, terms: Terms) -> Vectors:
        scores = np.zeros(self._size, np.float32)
        starts, ends = self._terms.searchsorted(terms), self._terms.searchsorted(terms, "right")
        postings = [slice(start, end) for start, end in zip(starts.tolist(), ends.tolist(), strict=True) if start < end]
        if postings:
            documents = np.concatenate([self._documents[posting] for posting in postings])
            np.add.at(scores, documents, np.concatenate([self._scores[posting] for posting in postings]))
        return scores
