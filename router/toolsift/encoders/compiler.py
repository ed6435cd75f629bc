"""Turns a sentence-transformers model into the files of a compiled one."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from transformers.utils.hub import cached_file

from toolsift.encoders.compiled import CompiledEncoder, Manifest
from toolsift.encoders.graph import build_graph, quantise_rows
from toolsift.encoders.sentence import SentenceEncoder
from toolsift.encoders.tokens import from_sentencepiece

_PROBES = ("Book a table for two at 7 pm", "Đơn hàng của tôi đang ở đâu?", "list pull requests: state owner repo")
_LEAST_COSINE = 0.97


def compile_model(source: SentenceEncoder) -> CompiledEncoder | None:
    """None unless it is a BERT, RoBERTa or XLM-R with plain pooling, whose vectors survive int8."""
    model = source.model
    if [type(module).__name__ for module in model] not in (
        ["Transformer", "Pooling"],
        ["Transformer", "Pooling", "Normalize"],
    ):
        return None
    transformer, pooling = model[0].auto_model, model[1].pooling_mode
    config = transformer.config
    if config.model_type not in ("bert", "roberta", "xlm-roberta") or pooling not in ("cls", "mean"):
        return None
    if config.hidden_act != "gelu" or not hasattr(model.tokenizer, "backend_tokenizer"):
        return None

    weights = {name: tensor.float().numpy() for name, tensor in transformer.state_dict().items()}
    words, scales = quantise_rows(weights["embeddings.word_embeddings.weight"], 127)
    first_position = 0 if config.model_type == "bert" else config.pad_token_id + 1
    positions = weights["embeddings.position_embeddings.weight"][first_position:][: model.max_seq_length]
    files = {
        "graph.onnx": build_graph(
            weights,
            layers=config.num_hidden_layers,
            heads=config.num_attention_heads,
            epsilon=config.layer_norm_eps,
        ),
        **_tokenizer_file(model.tokenizer),
        "words.int8": words.tobytes(),
        "scales.f32": scales.astype("<f4").tobytes(),
        "positions.f32": (positions + weights["embeddings.token_type_embeddings.weight"][0]).tobytes(),
    }
    manifest = Manifest(
        id=source.id,
        tuned=source.tuned,
        pooling=pooling,
        width=config.hidden_size,
        query_prompt=model.prompts.get("query") or "",
        document_prompt=model.prompts.get("document") or model.prompts.get("passage") or "",
        checksums={name: zlib.crc32(content) for name, content in files.items()},
    )
    compiled = CompiledEncoder(manifest, files)
    found, expected = compiled.embed_documents(_PROBES), source.embed_documents(_PROBES)
    faithful = found.shape == expected.shape and np.vecdot(found, expected).min() >= _LEAST_COSINE
    return compiled if faithful else None


def _tokenizer_file(tokenizer: Any) -> dict[str, bytes]:
    name = "sentencepiece.bpe.model"
    with suppress(OSError):  # most models have none
        content = Path(str(cached_file(tokenizer.name_or_path, name))).read_bytes()
        start, end, encode = from_sentencepiece(content)
        if all([start, *encode(probe), end] == tokenizer.encode(probe) for probe in _PROBES):
            return {name: content}
    return {"tokenizer.json": tokenizer.backend_tokenizer.to_str().encode()}
