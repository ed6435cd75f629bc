"""From the `model=` argument to an encoder, compiling on first use."""

import logging
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolsift.encoders.compiled import MANIFEST, CompiledEncoder, save_compiled
from toolsift.encoders.embeddings import EmbeddingsEncoder
from toolsift.encoders.protocol import Encoder
from toolsift.encoders.tuning import ADAPTER, BASE_MODEL
from toolsift.errors import ModelError
from toolsift.runtime.cache import cache_folder, digest
from toolsift.runtime.locks import Lock

if TYPE_CHECKING:
    from toolsift.encoders.sentence import SentenceEncoder

logger = logging.getLogger("toolsift")
_loading = Lock()


def load_encoder(model: Any = None, device: str = "cpu") -> Encoder:
    """`model` is None for the default, a hub name, a folder, a SentenceTransformer or LangChain `Embeddings`."""
    with _loading:
        if model is None:
            return _named(None, digest(ADAPTER.read_bytes()), device, cache_folder())
        if isinstance(model, str | Path):
            path = Path(model).expanduser()
            if not path.is_dir():
                return _named(str(model), digest(str(model)), device, cache_folder())
            stamps = [(f, f.stat().st_size, f.stat().st_mtime_ns) for f in path.resolve().rglob("*")]
            return _named(str(path), digest(repr(sorted(stamps))), device, cache_folder())
        if hasattr(model, "embed_documents"):
            return EmbeddingsEncoder(model)
        if not hasattr(model, "encode_document"):
            raise ModelError(
                f"model={model!r} is not a hub name, a folder, a SentenceTransformer or LangChain Embeddings."
            )
        source = _sentence_encoder(model, device)
        if model.device.type != "cpu":
            return source
        return _compiled(cache_folder() / "models" / digest(source.id), "the given model", lambda: source)


@cache
def _named(name: str | None, key: str, device: str, cache_root: Path) -> Encoder:
    """Cached, so that the routers of a process share one copy of a model."""
    if name and (Path(name) / MANIFEST).is_file():
        return CompiledEncoder.load(Path(name))
    if device != "cpu":
        return _sentence_encoder(name, device)
    return _compiled(cache_root / "models" / key, name or BASE_MODEL, lambda: _sentence_encoder(name, device))


def _sentence_encoder(model: Any, device: str) -> "SentenceEncoder":
    try:
        from toolsift.encoders.sentence import SentenceEncoder
    except ImportError as error:
        raise ModelError(
            f"Loading {model or BASE_MODEL!r} needs sentence-transformers ({error}). Install it, "
            "or give model= a folder written by `toolsift compile`."
        ) from error
    return SentenceEncoder(model, device)


def _compiled(folder: Path, label: str, load_source: Callable[[], "SentenceEncoder"]) -> Encoder:
    with suppress(ModelError):
        return CompiledEncoder.load(folder)
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError):  # in a read-only cache there is nothing to guard
            stack.enter_context(FileLock(folder.with_suffix(".lock")))
        with suppress(ModelError):  # another process may have compiled it meanwhile
            return CompiledEncoder.load(folder)
        print(f"toolsift: fetching and compiling {label}. This happens once.", file=sys.stderr)
        source = load_source()
        from toolsift.encoders.compiler import compile_model

        compiled = compile_model(source)
        if compiled is None:
            logger.warning("%s cannot be compiled, so it runs through sentence-transformers.", label)
            return source
        try:
            shutil.rmtree(folder, ignore_errors=True)
            save_compiled(compiled.manifest, compiled.files, folder)
        except OSError as error:
            logger.warning("Cannot cache the compiled model, so the next start compiles again: %s", error)
        return compiled
