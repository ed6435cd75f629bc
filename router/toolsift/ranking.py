"""How well each tool fits one message."""

import numpy as np

from toolsift.catalog.snapshot import Snapshot
from toolsift.reading import Reading
from toolsift_indexes import Sum, Vectors, unit


def log_softmax(scores: Vectors) -> Vectors:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    result: Vectors = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


class Ranker:
    def __init__(self, catalog: Snapshot, learned: dict[str, Sum]) -> None:
        self.catalog, self.learned = catalog, learned
        self.vectors = catalog.vectors.copy()
        for name, (total, _) in learned.items():
            if name in catalog.rows:
                self.vectors[catalog.rows[name]] = unit(self.vectors[catalog.rows[name]] + unit(total))

    def score(self, reading: Reading, permitted: "np.ndarray | None") -> Vectors:
        dense = log_softmax(reading.vectors @ self.vectors.T / 0.04)
        words = sum(self.catalog.keywords.scores(terms) for terms in reading.terms)
        scores = (dense[0] + dense.max(axis=0)) / 2 + 0.3 * words
        return log_softmax(scores if permitted is None else np.where(permitted, scores, -1e4))
