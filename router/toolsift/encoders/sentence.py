"""Models as sentence-transformers loads and runs them. Importing this module imports torch."""

from collections.abc import Sequence
from typing import Any

import torch
from sentence_transformers import SentenceTransformer

from toolsift.encoders.checkpoint import Checkpoint, is_compilable, model_id
from toolsift.encoders.download import loading_errors
from toolsift.encoders.protocol import checked_unit
from toolsift.encoders.tuning import BASE_MODEL, BASE_REVISION, adapter_updates
from toolsift.runtime.cores import usable_cores
from toolsift.runtime.locks import Lock
from toolsift_indexes import Vectors

_loading = Lock()  # transformers changes torch's global state while it loads a model


class SentenceEncoder:
    def __init__(self, model: SentenceTransformer | str | None, device: str = "cpu") -> None:
        self.tuned = model is None
        self.model: Any = model if isinstance(model, SentenceTransformer) else _load(model, device)
        self._modules: list[Any] = [getattr(module, "pooling_mode", type(module).__name__) for module in self.model]
        weights = (weight.detach().float().cpu().numpy() for weight in self.model.parameters())
        self.id = model_id(self.model.max_seq_length, self.model.prompts, self._modules, weights, self.tuned)
        if self.tuned:
            _merge_adapter(self.model[0].auto_model)
        self._lock = Lock()  # its tokenizer cannot be shared between threads

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        with self._lock:
            return checked_unit(self.model.encode_document(list(texts), show_progress_bar=False))

    def embed_query(self, clauses: Sequence[str]) -> Vectors:
        texts = [" ".join(clauses), *(clauses if len(clauses) > 1 else ())]
        with self._lock:
            return checked_unit(self.model.encode_query(texts, show_progress_bar=False))

    def checkpoint(self) -> Checkpoint | None:
        """None if the compiler does not know this kind of model."""
        transformer = getattr(self.model[0], "auto_model", None)
        if transformer is None or not is_compilable(transformer.config.to_dict(), self._modules):
            return None
        if not hasattr(self.model.tokenizer, "backend_tokenizer"):
            return None
        return Checkpoint(
            id=self.id,
            tuned=False,
            config=transformer.config.to_dict(),
            weights={name: tensor.float().numpy() for name, tensor in transformer.state_dict().items()},
            pooling=self._modules[1],
            max_tokens=self.model.max_seq_length,
            prompts=self.model.prompts,
            tokenizer_json=self.model.tokenizer.backend_tokenizer.to_str().encode(),
        )


def _load(name: str | None, device: str) -> SentenceTransformer:
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    with _loading, loading_errors(name):
        revision = None if name else BASE_REVISION
        return SentenceTransformer(
            name or BASE_MODEL, device=device, revision=revision, model_kwargs={"dtype": torch.float32}
        )


def _merge_adapter(transformer: Any) -> None:
    with torch.no_grad():
        for name, update in adapter_updates().items():
            weight = transformer.get_parameter(name)
            weight += torch.from_numpy(update).to(weight)
