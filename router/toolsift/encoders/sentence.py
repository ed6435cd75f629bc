"""Models as sentence-transformers loads and runs them. Importing this module imports torch."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer

from toolsift.encoders.protocol import unit
from toolsift.encoders.tuning import ADAPTER, BASE_MODEL
from toolsift.errors import ModelError
from toolsift.runtime.locks import Lock
from toolsift_indexes import Vectors


class SentenceEncoder:
    def __init__(self, model: SentenceTransformer | str | None, device: str = "cpu") -> None:
        self.tuned = model is None
        self.model: Any = model if isinstance(model, SentenceTransformer) else _load(model or BASE_MODEL, device)
        self.id = f"{'toolsift-default' if self.tuned else 'sentence-transformers'}@{self._digest()}"
        if self.tuned:
            _merge_adapter(self.model[0].auto_model)
        self._lock = Lock()  # its tokenizer cannot be shared between threads

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        with self._lock:
            return unit(self.model.encode_document(list(texts), show_progress_bar=False))

    def embed_query(self, clauses: Sequence[str]) -> Vectors:
        texts = [" ".join(clauses), *(clauses if len(clauses) > 1 else ())]
        with self._lock:
            return unit(self.model.encode_query(texts, show_progress_bar=False))

    def _digest(self) -> str:
        """Of the weights before the adapter is merged, since merging rounds differently on each CPU."""
        settings = [self.model.max_seq_length, sorted(self.model.prompts.items())]
        settings += [getattr(module, "pooling_mode", type(module).__name__) for module in self.model]
        digest = hashlib.sha256(repr(settings).encode() + (ADAPTER.read_bytes() if self.tuned else b""))
        for weight in self.model.parameters():
            digest.update(np.ascontiguousarray(weight.detach().float().cpu().numpy()).data)
        return digest.hexdigest()[:16]


def _load(name: str, device: str) -> SentenceTransformer:
    try:
        return SentenceTransformer(name, device=device, model_kwargs={"dtype": torch.float32})
    except Exception as error:  # the hub client, transformers and torch each raise their own kinds
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(f"Cannot load or download the model {name!r}: {cause}") from error


def _merge_adapter(transformer: Any) -> None:
    factors = load_file(ADAPTER)
    with torch.no_grad():
        for name, layer in transformer.named_modules():
            if isinstance(layer, torch.nn.Linear) and f"{name}.up" in factors:
                up, down = (factors[f"{name}.{part}"].to(layer.weight) for part in ("up", "down"))
                layer.weight += up @ down
