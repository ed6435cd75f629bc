"""The ranking's fitted weights, which `training/step_model.py` writes."""

from functools import cache
from pathlib import Path

import numpy as np

from toolsift_indexes import Vectors

WEIGHTS = Path(__file__).parent.parent / "data" / "ranking.npz"


@cache
def weights() -> dict[str, Vectors]:
    with np.load(WEIGHTS) as arrays:
        return {name: array.astype(np.float32) for name, array in arrays.items()}
