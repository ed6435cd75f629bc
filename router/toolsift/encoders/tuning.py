"""The default model: a public encoder, and the adapter that fits it to tool requests."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from toolsift_indexes import Vectors

BASE_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
BASE_REVISION = "d6cffd338414d6a1c1f5decfad5fec62eebc90d5"  # the adapter fits these weights and no others
DEFAULT_ID_PREFIX = "toolsift-default@"
ADAPTER = Path(__file__).parent.parent / "data" / "adapter.safetensors"


def adapter_updates() -> dict[str, Vectors]:
    """What the adapter adds to the base model's weights, by their names."""
    factors = {name: factor.astype(np.float32) for name, factor in load_file(ADAPTER).items()}
    layers = [name.removesuffix(".up") for name in factors if name.endswith(".up")]
    # einsum adds in a fixed order, where BLAS rounds differently from one build to the next.
    return {f"{layer}.weight": np.einsum("ij,jk", factors[f"{layer}.up"], factors[f"{layer}.down"]) for layer in layers}
