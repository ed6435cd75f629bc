"""What the router needs of an embedding model."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import numpy.typing as npt

from toolsift.errors import ModelError
from toolsift_indexes import Vectors


class Encoder(Protocol):
    """Its vectors are finite. If it cannot give them, it raises `ModelError`."""

    @property
    def id(self) -> str:
        """Equal for two encoders only if their vectors can be mixed."""

    @property
    def tuned(self) -> bool:
        """Whether this is the default model, which the shipped weights were trained for."""

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text."""

    def embed_query(self, clauses: Sequence[str]) -> Vectors:
        """Unit vectors of one text: the whole first, then its clauses, if it has several and they come cheap."""


def unit(vectors: npt.ArrayLike) -> Vectors:
    array = np.asarray(vectors, np.float32)
    scaled: Vectors = array / np.maximum(np.sqrt(np.vecdot(array, array)), 1e-12)[..., None]
    return scaled


def checked_unit(vectors: npt.ArrayLike) -> Vectors:
    """`unit` for what a model returns. One NaN would spread to every score that it touches."""
    with np.errstate(all="ignore"):
        array = np.asarray(vectors, np.float32)
        if not np.isfinite(np.vecdot(array, array)).all():
            raise ModelError("The embedding model returned a vector that is not finite.")
    return unit(array)
