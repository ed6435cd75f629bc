"""What every index offers."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

Vectors = npt.NDArray[np.float32]
CountKey = tuple[str, str, str]
"""What is counted, the key that came earlier or "", and the key."""

FORMAT_VERSION = 1
LOCK_WAIT_SECONDS = 60


class VectorIndexError(RuntimeError):
    """The index cannot be reached, read or written, or is not the one asked for."""


class DamagedIndexError(VectorIndexError):
    """The stored bytes are not a whole index."""


class OtherModelError(VectorIndexError):
    """The index holds the vectors of another model."""


class Sum(NamedTuple):
    total: Vectors
    terms: int


@dataclass(frozen=True, kw_only=True)
class IndexInfo:
    location: str
    """Free of any password."""
    version: int
    model: str
    vectors: int
    sums: int


class VectorIndex(Protocol):
    """Vectors by key, and lessons (sums of vectors, and counts). Each call is atomic, across threads and processes."""

    def get(self, keys: Collection[str]) -> dict[str, Vectors]:
        """The vectors of those keys that are present."""

    def put(self, vectors: Mapping[str, Vectors]) -> None: ...

    def keep_only(self, keys: Collection[str]) -> int:
        """Delete every other vector, and say how many that was. Lessons stay."""

    def add_lessons(self, sums: Mapping[str, Sum], counts: Mapping[CountKey, int]) -> None:
        """Add these to the stored sums and counts."""

    def sums(self) -> dict[str, Sum]:
        """Those that are finite."""

    def counts(self) -> dict[CountKey, int]: ...

    def clear_lessons(self, keys: Collection[str] | None = None) -> None:
        """Drop the sums of these keys and the counts that name one of them, or else every lesson."""

    def revision(self) -> int:
        """A number that rises by one with each call that changes the lessons."""

    def describe(self) -> IndexInfo: ...


def is_finite(vector: Vectors) -> bool:
    return bool(np.isfinite(vector).all())


def check_finite(location: str, vectors: Iterable[Vectors]) -> None:
    if not all(map(is_finite, vectors)):
        raise VectorIndexError(f"Cannot write the index at {location}: a vector is not finite.")


def check_origin(location: str, origin: tuple[int, str] | None, model: str | None) -> None:
    """`origin` is the stored format and model. Every call checks it, since an index can be replaced while in use."""
    if origin is None:
        raise DamagedIndexError(f"The index at {location} does not say which model made it. Delete it and rebuild.")
    version, stored_model = origin
    if version > FORMAT_VERSION:
        raise VectorIndexError(
            f"The index at {location} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade toolsift."
        )
    if model not in (None, stored_model):
        raise OtherModelError(
            f"The index at {location} holds vectors of the model {stored_model}, not of {model}. "
            "Use that model, or another location for this one."
        )
