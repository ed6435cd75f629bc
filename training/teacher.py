"""Vectors of the models that the encoder learns from. Each text is embedded once, and kept in the cache folder."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from toolsift.encoders.protocol import unit
from toolsift.runtime.cache import cache_folder, digest
from toolsift_indexes import SQLiteIndex, Vectors

TEACHER = "ibm-granite/granite-embedding-311m-multilingual-r2"
MAX_TOKENS = 80
BATCH = 2048


def cached_vectors(model: str, texts: Iterable[str], embed: Callable[[Sequence[str]], Vectors]) -> dict[str, Vectors]:
    index = SQLiteIndex(cache_folder() / "training" / f"{digest(model)}.sqlite", model)
    keys = {text: digest(text) for text in texts}
    found = index.get(list(keys.values()))
    missing = sorted((text for text, key in keys.items() if key not in found), key=len)
    for start in range(0, len(missing), BATCH):
        batch = missing[start : start + BATCH]
        vectors = dict(zip(map(keys.get, batch), unit(np.asarray(embed(batch))), strict=True))
        index.put(vectors)
        found |= vectors
        print(f"{model}: {start + len(batch)} of {len(missing)} texts", flush=True)
    return {text: found[key] for text, key in keys.items()}


def teacher_vectors(texts: Iterable[str]) -> dict[str, Vectors]:
    teacher = SentenceTransformer(TEACHER, model_kwargs={"dtype": torch.bfloat16})
    teacher.max_seq_length = MAX_TOKENS
    return cached_vectors(TEACHER, texts, lambda batch: teacher.encode(batch, batch_size=32))
