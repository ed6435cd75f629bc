"""Any LangChain `Embeddings` as an encoder."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from toolsift.encoders.protocol import checked_unit
from toolsift.errors import ModelError
from toolsift_indexes import Vectors

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

_SECRETS_OF_A_URL = re.compile(r"(?<=://).*@|\?.*=.*")


class EmbeddingsEncoder:
    tuned = False

    def __init__(self, embeddings: "Embeddings") -> None:
        self._embeddings = embeddings
        self._width: int | None = None
        # Nothing in the interface names the model, so it is known by a vector that it gives.
        # Only signs are kept: a hosted model's last digits vary from call to call.
        [probe] = self.embed_query(["Which model is this?"])
        self._width = len(probe)
        signs = np.packbits(probe[:32] > 0).tobytes().hex()
        name = getattr(embeddings, "model_name", None) or getattr(embeddings, "model", None)
        label = _SECRETS_OF_A_URL.sub("", name) if isinstance(name, str) else type(embeddings).__name__
        self.id = f"{label}@{len(probe)}-{signs}"

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        return self._embed(lambda: self._embeddings.embed_documents(list(texts)), len(texts))

    def embed_query(self, clauses: Sequence[str]) -> Vectors:
        return self._embed(lambda: [self._embeddings.embed_query(" ".join(clauses))], 1)

    def _embed(self, ask: Callable[[], list[list[float]]], count: int) -> Vectors:
        try:
            vectors = np.asarray(ask(), np.float32)
        except Exception as error:  # each provider's client has its own kinds
            fault = f"failed with {_kind_and_status(error)}"
        else:
            if vectors.ndim == 2 and vectors.size and vectors.shape == (count, self._width or vectors.shape[1]):
                return checked_unit(vectors)
            fault = f"returned an array of shape {vectors.shape} for {count} text(s)"
        # Raised out here, so that nothing chains the client's error, which may quote its URL or key.
        raise ModelError(f"The embedding model {type(self._embeddings).__name__} {fault}.")


def _kind_and_status(error: Exception) -> str:
    status = getattr(getattr(error, "response", error), "status_code", None)
    return type(error).__name__ + (f" (HTTP {status})" if isinstance(status, int) else "")
