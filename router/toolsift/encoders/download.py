"""A model's files, from a folder or from the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import snapshot_download

from toolsift.encoders.checkpoint import SENTENCEPIECE_FILE
from toolsift.encoders.tuning import BASE_MODEL, BASE_REVISION
from toolsift.errors import ModelError

# A repository often holds its weights in several more formats.
_NEEDED = [
    "config.json",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
    "modules.json",
    "*Pooling/config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    SENTENCEPIECE_FILE,
]


@contextmanager
def loading_errors(name: str | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client, safetensors, tokenizers and torch each raise their own kinds
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(f"Cannot load or download the model {name or BASE_MODEL!r}: {cause}") from error


def model_folder(name: str | None) -> Path:
    """`name` is a folder, a hub name, or None for the default model's base."""
    if name is None:
        return _download(BASE_MODEL, BASE_REVISION)
    if Path(name).is_dir():
        return Path(name)
    if "/" not in name:  # sentence-transformers lets its own models go without their owner
        with suppress(OSError):
            return _download(f"sentence-transformers/{name}")
    return _download(name)


def _download(repository: str, revision: str | None = None) -> Path:
    return Path(snapshot_download(repository, revision=revision, allow_patterns=_NEEDED))
