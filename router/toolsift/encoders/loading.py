"""From the `model=` argument to an encoder, compiling on first use."""

import logging
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolsift.encoders.compiled import MANIFEST, CompiledEncoder, save_compiled
from toolsift.encoders.embeddings import EmbeddingsEncoder
from toolsift.encoders.protocol import Encoder
from toolsift.encoders.rotation import FIRST_MODEL, RotatedEncoder
from toolsift.encoders.tuning import ADAPTER, BASE_MODEL
from toolsift.errors import ModelError, missing_extra
from toolsift.runtime.cache import cache_folder, digest, make_room_for, mark_used
from toolsift.runtime.memo import Memo

if TYPE_CHECKING:
    from toolsift.encoders.sentence import SentenceEncoder

logger = logging.getLogger("toolsift")

MAX_CACHED_BYTES = 1_000_000_000
_shared: Memo[Encoder] = Memo(8)  # so that the routers of a process share one copy of a model


def load_encoder(model: Any = None, device: str = "cpu") -> Encoder:
    """`model` is None for the default, a hub name, a folder, a SentenceTransformer or LangChain `Embeddings`."""
    if model is None or isinstance(model, str | Path):
        name, key = _name_and_key(model)
        folder = cache_folder() / "models" / key
        return _shared.get((folder, device), lambda: _load_named(name, device, folder))
    if hasattr(model, "embed_documents"):
        return EmbeddingsEncoder(model)
    if not hasattr(model, "encode_document"):
        shown = model if isinstance(model, int) else f"<{type(model).__name__}>"  # a client's repr may hold its key
        raise ModelError(f"model={shown} is not a hub name, a folder, a SentenceTransformer or LangChain Embeddings.")
    source = _sentence_encoder(model, device)
    if model.device.type != "cpu":
        return source
    return _cached(cache_folder() / "models" / digest(source.id), "the given model", lambda: _compile_loaded(source))


def _name_and_key(model: str | Path | None) -> tuple[str | None, str]:
    """The key changes whenever the weights may have."""
    if model is None:
        return None, digest(ADAPTER.read_bytes())
    path = Path(model).expanduser()
    if path.is_dir():
        stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in path.resolve().rglob("*")]
        return str(path), digest(repr(sorted(stamps)))
    if "://" in str(model):  # not quoted, since it may hold a key
        raise ModelError("model= takes a hub name or a folder, not a URL. For a server, give LangChain Embeddings.")
    return str(model), digest(str(model))


def _load_named(name: str | None, device: str, folder: Path) -> Encoder:
    if name and (Path(name) / MANIFEST).is_file():
        encoder = CompiledEncoder.load(Path(name))
        return RotatedEncoder(encoder.manifest, encoder.files) if encoder.id == FIRST_MODEL else encoder
    if device != "cpu":
        return _sentence_encoder(name, device)
    return _cached(folder, name or BASE_MODEL, lambda: _compile_named(name))


def _compile_named(name: str | None) -> Encoder:
    from toolsift.encoders.compiler import compile_checkpoint
    from toolsift.encoders.download import loading_errors, model_folder
    from toolsift.encoders.reader import read_checkpoint

    with loading_errors(name):
        if checkpoint := read_checkpoint(model_folder(name), tuned=name is None):
            return compile_checkpoint(checkpoint)
    return _compile_loaded(_sentence_encoder(name, "cpu"))


def _compile_loaded(source: "SentenceEncoder") -> Encoder:
    from toolsift.encoders.compiler import agree, compile_checkpoint

    if (checkpoint := source.checkpoint()) and agree(compiled := compile_checkpoint(checkpoint), source):
        return compiled
    return source


def _sentence_encoder(model: Any, device: str) -> "SentenceEncoder":
    try:
        from toolsift.encoders.sentence import SentenceEncoder
    except ImportError as error:
        reason = (
            f"The model {model!r} cannot be compiled from its files" if device == "cpu" else f"The device is {device!r}"
        )
        raise ModelError(f"{reason}, so it needs torch. {missing_extra('sentence-transformers')}") from error
    return SentenceEncoder(model, device)


def _cached(folder: Path, label: str, try_compiling: Callable[[], Encoder]) -> Encoder:
    mark_used(folder)
    with suppress(ModelError):
        return CompiledEncoder.load(folder)
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError):  # in a read-only cache there is nothing to guard
            stack.enter_context(FileLock(folder.parent.with_suffix(".lock")))
        with suppress(ModelError):  # another process may have compiled it meanwhile
            return CompiledEncoder.load(folder)
        print(f"toolsift: fetching and compiling {label}. This happens once.", file=sys.stderr)
        encoder = try_compiling()
        if not isinstance(encoder, CompiledEncoder):
            logger.warning("%s cannot be compiled, so it runs through sentence-transformers.", label)
            return encoder
        try:
            shutil.rmtree(folder, ignore_errors=True)
            save_compiled(encoder.manifest, encoder.files, folder)
        except OSError as error:
            logger.warning("Cannot cache the compiled model, so the next start compiles again: %s", error)
        make_room_for(folder, MAX_CACHED_BYTES)
        return encoder
