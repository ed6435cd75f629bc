"""Turns a checkpoint into the files of a compiled model."""

import zlib
from functools import partial

import numpy as np

from toolsift.encoders.checkpoint import SENTENCEPIECE_FILE, Checkpoint, float_blocks
from toolsift.encoders.compiled import CompiledEncoder, Manifest
from toolsift.encoders.graph import build_graph, quantise_rows
from toolsift.encoders.protocol import Encoder
from toolsift.encoders.tokens import Tokenizer, from_json, from_sentencepiece
from toolsift.encoders.tuning import adapter_updates

_PROBES = ("Book a table for two at 7 pm", "Đơn hàng của tôi đang ở đâu?", "list pull requests: state owner repo")
_LEAST_COSINE = 0.97
_VOCABULARY = "embeddings.word_embeddings.weight"


def compile_checkpoint(checkpoint: Checkpoint) -> CompiledEncoder:
    """To int8, or to float32 if its vectors do not survive that."""
    config, prompts = checkpoint.config, checkpoint.prompts
    weights = {name: np.asarray(w, np.float32) for name, w in checkpoint.weights.items() if name != _VOCABULARY}
    if checkpoint.tuned:
        weights |= {name: weights[name] + update for name, update in adapter_updates().items()}
    words = [quantise_rows(block, 127) for block in float_blocks(checkpoint.weights[_VOCABULARY])]
    first_position = 0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1
    positions = weights["embeddings.position_embeddings.weight"][first_position:][: checkpoint.max_tokens]
    graph = partial(
        build_graph,
        weights,
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        epsilon=config.get("layer_norm_eps", 1e-12),
    )
    files = {
        **_tokenizer_file(checkpoint),
        "words.int8": b"".join(rows.data for rows, _ in words),
        "scales.f32": b"".join(scales.astype("<f4").data for _, scales in words),
        "positions.f32": (positions + weights["embeddings.token_type_embeddings.weight"][0]).tobytes(),
    }

    def assemble(*, int8: bool) -> CompiledEncoder:
        whole = {"graph.onnx": graph(int8=int8), **files}
        manifest = Manifest(
            id=checkpoint.id,
            tuned=checkpoint.tuned,
            pooling=checkpoint.pooling,
            width=config["hidden_size"],
            query_prompt=prompts.get("query") or "",
            document_prompt=prompts.get("document") or prompts.get("passage") or "",
            checksums={name: zlib.crc32(content) for name, content in whole.items()},
        )
        return CompiledEncoder(manifest, whole)

    fast = assemble(int8=True)
    if checkpoint.tuned:  # its weights are pinned, and a test holds them to sentence-transformers
        return fast
    exact = assemble(int8=False)
    return fast if agree(fast, exact) else exact


def agree(one: Encoder, other: Encoder) -> bool:
    found, expected = one.embed_documents(_PROBES), other.embed_documents(_PROBES)
    return found.shape == expected.shape and bool(np.vecdot(found, expected).min() >= _LEAST_COSINE)


def _tokenizer_file(checkpoint: Checkpoint) -> dict[str, bytes]:
    """The SentencePiece model, which takes less memory, where it gives the same tokens."""
    pieces, full = checkpoint.sentencepiece_model, checkpoint.tokenizer_json
    if pieces and (checkpoint.tuned or _tokens(from_sentencepiece(pieces)) == _tokens(from_json(full))):
        return {SENTENCEPIECE_FILE: pieces}
    return {"tokenizer.json": full}


def _tokens(tokenizer: Tokenizer) -> list[list[int]]:
    return [[tokenizer.start, *tokenizer.encode(probe), tokenizer.end] for probe in _PROBES]
