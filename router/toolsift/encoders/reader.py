"""Reads a BERT-family model from its files as sentence-transformers would, but with no torch."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 - teaches numpy bfloat16, in which many models are saved
from safetensors.numpy import load_file

from toolsift.encoders.checkpoint import SENTENCEPIECE_FILE, Checkpoint, Weight, is_compilable, model_id

_POOLING_FLAGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}
# What sentence_bert_config.json may say besides the length. Any other setting is left to sentence-transformers.
_PLAIN_SETTINGS = {
    "do_lower_case": False,
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}
_LAYER_PARTS = (
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
)


def read_checkpoint(folder: Path, *, tuned: bool) -> Checkpoint | None:
    """None if the model is of another kind, or is saved in another way."""
    config = _read_json(folder / "config.json")
    listed = _read_json(folder / "modules.json")
    if not config and not listed:
        raise FileNotFoundError("it has no config.json")
    modules = [_module_name(folder, module) for module in listed] or ["Transformer", "mean"]
    if not is_compilable(config, modules):
        return None

    settings = _read_json(folder / "sentence_bert_config.json") if listed else {}
    options = _read_json(folder / "config_sentence_transformers.json") if listed else {}
    if listed and (not settings or listed[0]["path"]):  # the layouts of its earliest releases
        return None
    max_tokens = settings.pop("max_seq_length", None) or _tokenizer_limit(folder, config)
    if any(value != _PLAIN_SETTINGS.get(key) for key, value in settings.items()):
        return None
    if options.get("truncate_dim") or options.get("model_type") not in (None, "SentenceTransformer"):
        return None
    tensors, tokenizer, pieces = folder / "model.safetensors", folder / "tokenizer.json", folder / SENTENCEPIECE_FILE
    if not (tensors.is_file() and tokenizer.is_file()):
        return None

    weights = _read_weights(tensors, config)
    prompts = {"query": "", "document": ""} | {key: text or "" for key, text in options.get("prompts", {}).items()}
    return Checkpoint(
        id=model_id(max_tokens, prompts, modules, weights.values(), tuned),
        tuned=tuned,
        config=config,
        weights=weights,
        pooling="cls" if "cls" in modules else "mean",
        max_tokens=max_tokens,
        prompts=prompts,
        tokenizer_json=tokenizer.read_bytes(),
        sentencepiece_model=pieces.read_bytes() if pieces.is_file() else None,
    )


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}  # orjson refuses Infinity, which configs may hold


def _tokenizer_limit(folder: Path, config: dict[str, Any]) -> int:
    positions: int = config["max_position_embeddings"]
    return int(min(_read_json(folder / "tokenizer_config.json").get("model_max_length") or positions, positions))


def _module_name(folder: Path, module: dict[str, str]) -> str:
    """As `is_compilable` takes it."""
    if not module["type"].startswith("sentence_transformers."):
        return module["type"]
    kind = module["type"].rpartition(".")[2]
    if kind != "Pooling":
        return kind
    pooling = _read_json(folder / module["path"] / "config.json")
    flags = [_POOLING_FLAGS.get(key, key) for key, on in pooling.items() if key.startswith("pooling_mode_") and on]
    return str(pooling.get("pooling_mode") or "+".join(flags)) if pooling.get("include_prompt", True) else kind


def _read_weights(path: Path, config: dict[str, Any]) -> dict[str, Weight]:
    """Under the names, and in the order, of the torch model's parameters. The model's id depends on both."""
    saved = {_parameter_name(name): weight for name, weight in load_file(path).items()}
    embeddings = ["word_embeddings.weight", "token_type_embeddings.weight", "LayerNorm.weight", "LayerNorm.bias"]
    embeddings.insert(1 if config["model_type"] == "bert" else 4, "position_embeddings.weight")
    layers = [f"encoder.layer.{n}.{part}" for n in range(config["num_hidden_layers"]) for part in _LAYER_PARTS]
    if "pooler.dense.weight" in saved:
        layers.append("pooler.dense")
    names = [f"embeddings.{name}" for name in embeddings]
    names += [f"{layer}.{kind}" for layer in layers for kind in ("weight", "bias")]
    if missing := [name for name in names if name not in saved]:
        raise ValueError(f"{path.name} lacks {missing[0]}")
    return {name: saved[name] for name in names}


def _parameter_name(saved: str) -> str:
    """A model that was saved with a task's head has a prefix, and the first BERTs use TensorFlow's words."""
    return saved.removeprefix("bert.").removeprefix("roberta.").replace(".gamma", ".weight").replace(".beta", ".bias")
