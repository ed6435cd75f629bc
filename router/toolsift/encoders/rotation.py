"""Between the vectors of release 0.1's default model and those of today's, by a rotation that training fits."""

import mmap
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from toolsift.encoders.compiled import CompiledEncoder, Manifest
from toolsift.encoders.tuning import ADAPTER
from toolsift.runtime.cache import digest
from toolsift_indexes import Vectors

FIRST_MODEL = "toolsift-default@d13f739fc6b2db9e"
ROTATED_FIRST_MODEL = f"{FIRST_MODEL}+rotation-"
ROTATION = ADAPTER.with_name("rotation.npy")


def from_first(vectors: Vectors) -> Vectors:
    rotated: Vectors = np.einsum("...i,ij", vectors, _rotation())  # not @, which would leave BLAS's threads spinning
    return rotated


def to_first(vectors: Vectors) -> Vectors:
    rotated: Vectors = np.einsum("...j,ij", vectors, _rotation())
    return rotated


class RotatedEncoder(CompiledEncoder):
    """A folder that release 0.1 compiled. The shipped weights read only the vectors of today's model."""

    def __init__(self, manifest: Manifest, files: Mapping[str, bytes | mmap.mmap]) -> None:
        super().__init__(manifest, files)
        self.id = ROTATED_FIRST_MODEL + digest(ROTATION.read_bytes())[:8]

    def _run(self, clauses: Sequence[str], *, hurry: bool = False) -> Vectors:
        return from_first(super()._run(clauses, hurry=hurry))


@cache
def _rotation() -> Vectors:
    """One Newton-Schulz step undoes the rounding to float16, so that a vector comes back as it went."""
    rounded = np.load(ROTATION).astype(np.float64)
    exact: Vectors = (1.5 * rounded - 0.5 * rounded @ rounded.T @ rounded).astype(np.float32)
    return exact
