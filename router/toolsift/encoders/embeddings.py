"""Any LangChain `Embeddings` as an encoder."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from toolsift.encoders.protocol import unit
from toolsift_indexes import Vectors

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings


class EmbeddingsEncoder:
    tuned = False

    def __init__(self, embeddings: "Embeddings") -> None:
        self._embeddings = embeddings
        # Nothing in the interface names the model, so it is known by a vector that it gives.
        # Only signs are kept: a hosted model's last digits vary from call to call.
        [probe] = self.embed_query(["Which model is this?"])
        signs = np.packbits(probe[:32] > 0).tobytes().hex()
        name = getattr(embeddings, "model_name", None) or getattr(embeddings, "model", None)
        label = name if isinstance(name, str) else type(embeddings).__name__
        self.id = f"{label}@{len(probe)}-{signs}"

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        return unit(self._embeddings.embed_documents(list(texts)))

    def embed_query(self, clauses: Sequence[str]) -> Vectors:
        return unit([self._embeddings.embed_query(" ".join(clauses))])
