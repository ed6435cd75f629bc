"""Stands in for an encoder that is down. Its vectors say nothing, which leaves the ranking to keywords."""

from collections.abc import Sequence

import numpy as np

from toolsift_indexes import Vectors


class OfflineEncoder:
    id, tuned = "offline", False

    def __init__(self, width: int) -> None:
        self._width = width

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        return np.zeros((len(texts), self._width), np.float32)

    def embed_query(self, clauses: Sequence[str]) -> Vectors:
        return self.embed_documents(clauses[:1])
