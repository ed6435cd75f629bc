"""A model as the compiler takes it, wherever it was read from."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from toolsift.encoders.tuning import ADAPTER, DEFAULT_ID_PREFIX
from toolsift_indexes import Vectors

Weight = npt.NDArray[Any]
"""In the precision that it was saved in."""

SENTENCEPIECE_FILE = "sentencepiece.bpe.model"


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    id: str
    tuned: bool
    """Whether the adapter is to be merged in."""
    config: Mapping[str, Any]
    weights: Mapping[str, Weight]
    pooling: Literal["cls", "mean"]
    max_tokens: int
    prompts: Mapping[str, str]
    tokenizer_json: bytes
    sentencepiece_model: bytes | None = None


def is_compilable(config: Mapping[str, Any], modules: Sequence[str]) -> bool:
    """`modules` are the model's steps by class name, with the pooling step named by its mode."""
    return (
        config.get("model_type") in ("bert", "roberta", "xlm-roberta")
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not any(config.get(key) for key in ("is_decoder", "quantization_config", "auto_map"))
        and list(modules[:2]) in (["Transformer", "cls"], ["Transformer", "mean"])
        and list(modules[2:]) in ([], ["Normalize"])
    )


def model_id(
    max_tokens: int | None, prompts: Mapping[str, Any], modules: Sequence[str], weights: Iterable[Weight], tuned: bool
) -> str:
    """Stored indexes hold this id, so any change here locks them out.

    It is taken before the adapter is merged, since merging rounds differently on each CPU.
    """
    settings = [max_tokens, sorted(prompts.items()), *modules]
    digest = hashlib.sha256(repr(settings).encode() + (ADAPTER.read_bytes() if tuned else b""))
    for weight in weights:
        for block in float_blocks(np.atleast_1d(weight)):
            digest.update(block.data)
    return (DEFAULT_ID_PREFIX if tuned else "sentence-transformers@") + digest.hexdigest()[:16]


def float_blocks(weight: Weight) -> Iterator[Vectors]:
    """Some rows at a time: a multilingual vocabulary in float32 would fill a small container's memory."""
    for start in range(0, len(weight), 4096):
        yield np.ascontiguousarray(weight[start : start + 4096], np.float32)
