"""BM25 over the fields of a catalog's tools."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from toolsift.text.words import Terms
from toolsift_indexes import Vectors

_SATURATION = 1.2
_LENGTH_PENALTY = 0.75
_LONGEST = 2.5  # times the mean: past this, length no longer hides a match


def _postings(documents: Sequence[Terms], weight: float) -> tuple[npt.NDArray[np.uint64], Vectors]:
    """Each pair of a term (high half) and a document that has it (low half), and the pair's score."""
    lengths = np.array([len(terms) // 4 for terms in documents], np.intp)
    terms = np.frombuffer(b"".join(documents), "<u4").astype(np.uint64)
    pairs, counts = np.unique(
        terms << 32 | np.arange(len(lengths), dtype=np.uint32).repeat(lengths), return_counts=True
    )
    relative = lengths[pairs.astype(np.uint32)] * len(lengths) / max(len(terms), 1)
    relative = relative.clip(max=_LONGEST)
    saturated = counts / (counts + _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * relative))
    _, spread = np.unique(pairs >> 32, return_counts=True)
    rarity = np.log1p((len(lengths) - spread + 0.5) / (spread + 0.5))
    return pairs.astype(np.uint64, copy=False), (weight * saturated * rarity.repeat(spread)).astype(np.float32)


class KeywordIndex:
    def __init__(self, documents: Sequence[Sequence[Terms]], field_weights: Sequence[float]) -> None:
        self._size = len(documents)
        fields = [_postings([doc[field] for doc in documents], weight) for field, weight in enumerate(field_weights)]
        pairs, scores = (np.concatenate(parts) for parts in zip(*fields, strict=True))
        order = pairs.argsort(kind="stable")
        self._terms, self._documents = (pairs[order] >> 32).astype(np.uint32), pairs[order].astype(np.int32)
        self._scores = scores[order]

    def scores(self, queries: Sequence[Terms]) -> Vectors:
        """A row for each query."""
        scores = np.zeros((len(queries), self._size), np.float32)
        for row, query in zip(scores, queries, strict=True):
            terms = np.frombuffer(query, "<u4")
            spans = zip(
                self._terms.searchsorted(terms).tolist(), self._terms.searchsorted(terms, "right").tolist(), strict=True
            )
            if postings := [slice(start, end) for start, end in dict.fromkeys(spans) if start < end]:
                documents = np.concatenate([self._documents[posting] for posting in postings])
                np.add.at(row, documents, np.concatenate([self._scores[posting] for posting in postings]))
        return scores
