"""Trains the default encoder, and the rotation into it from the first release's."""

import random
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from adapter import Teachers, train_adapter
from carry_over import fit_rotation
from corpus import load_examples
from teacher import cached_vectors, teacher_vectors

from toolsift.encoders.loading import load_encoder
from toolsift.encoders.tuning import ADAPTER
from toolsift.text.words import tidy, without_stopwords
from toolsift_indexes import Vectors

ROTATION = ADAPTER.with_name("rotation.npy")
FIRST_ADAPTER = "6653187:router/toolsift/data/adapter.safetensors"  # release 0.1.0, which holds its own recipe
STEPS = 1300


def train_encoder(data: Path, seed: int) -> None:
    """Goes on from the first release's adapter, which is also one of the two teachers."""
    sources = load_examples(data, sampled=True)
    requests = sorted({example.text for source in sources.values() for example in source})
    tools = {text for source in sources.values() for example in source for tool in example.tools for text in tool}
    ADAPTER.write_bytes(subprocess.check_output(["git", "show", FIRST_ADAPTER], cwd=ADAPTER.parent))
    teachers = Teachers(teacher_vectors([*requests, *tools]), _shipped_vectors([*requests, *tools]))
    train_adapter(sources, teachers, ADAPTER, steps=STEPS, seed=seed)
    sample = random.Random(seed).sample(requests, 12_000)
    spaces = (teachers.previous, _shipped_vectors(sample))
    fit_rotation(*(np.array([vectors[text] for text in sample]) for vectors in spaces), ROTATION)


def _shipped_vectors(texts: Sequence[str]) -> dict[str, Vectors]:
    """Under the adapter that is in place now."""
    encoder = load_encoder()
    return cached_vectors(
        encoder.id, texts, lambda batch: encoder.embed_documents([without_stopwords(tidy(t)) or t for t in batch])
    )
