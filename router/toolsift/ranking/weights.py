"""The ranking's fitted weights, which `training/rebuild.py` writes."""

from functools import cache
from pathlib import Path

import numpy as np

from toolsift_indexes import Vectors

WEIGHTS = Path(__file__).parent.parent / "data" / "ranking.npz"


@cache
def weights() -> dict[str, Vectors]:
    with np.load(_path) as arrays:
        return {name: array.astype(np.float32) for name, array in arrays.items()}


def use(path: Path = WEIGHTS) -> None:
    """For training and benchmarks: routers made from now on, in this process, rank by another fit."""
    global _path
    _path = path
    weights.cache_clear()


_path = WEIGHTS
