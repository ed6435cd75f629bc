"""Fits the rotation that carries an earlier encoder's vectors, and so its stored lessons, into a new one's space."""

from pathlib import Path

import numpy as np
from scipy.linalg import orthogonal_procrustes

from toolsift_indexes import Vectors


def fit_rotation(earlier: Vectors, current: Vectors, target: Path) -> None:
    """The rows are the same requests. A rotation has an exact inverse, so new lessons can be stored the old way."""
    rotation, _ = orthogonal_procrustes(earlier, current)
    print(f"Mean cosine after the rotation: {np.vecdot(earlier @ rotation, current).mean():.3f}")
    np.save(target, rotation.astype(np.float16))
