"""Runs a compiled model, with no torch and no network."""

import mmap
import shutil
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from toolsift.encoders.layout import lay_out
from toolsift.encoders.protocol import checked_unit
from toolsift.encoders.sessions import Sessions
from toolsift.encoders.tokens import READERS
from toolsift.errors import ModelError
from toolsift.runtime.cores import usable_cores
from toolsift_indexes import Vectors

MANIFEST = "toolsift-model.json"
_CORES = usable_cores()


class Manifest(BaseModel, frozen=True):
    format: Literal[1] = 1
    id: str
    tuned: bool
    pooling: Literal["cls", "mean"]
    width: int
    query_prompt: str
    document_prompt: str
    checksums: dict[str, int]


def save_compiled(manifest: Manifest, files: Mapping[str, bytes | mmap.mmap], folder: Path) -> None:
    """The folder appears whole or not at all."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir(parents=True)
        for name, content in {**files, MANIFEST: manifest.model_dump_json().encode()}.items():
            (partial / name).write_bytes(content)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _map_checked(path: Path, checksum: int) -> mmap.mmap:
    with path.open("rb") as file:
        found = 0
        while block := file.read(1 << 20):  # read, not mapped, so that it doesn't stay in memory
            found = zlib.crc32(block, found)
        if found != checksum:
            raise ValueError(f"{path.name} is damaged")
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class CompiledEncoder:
    def __init__(self, manifest: Manifest, files: Mapping[str, bytes | mmap.mmap]) -> None:
        self.manifest, self.files = manifest, files
        self.id, self.tuned = manifest.id, manifest.tuned
        [self._tokenizer] = (read(files[name][:]) for name, read in READERS.items() if name in files)
        self._words = np.frombuffer(files["words.int8"], np.int8).reshape(-1, manifest.width)
        self._scales = np.frombuffer(files["scales.f32"], "<f4").reshape(-1, 1)
        self._positions = np.frombuffer(files["positions.f32"], "<f4").reshape(1, -1, manifest.width)
        self._sessions = Sessions(lambda: files["graph.onnx"][:])

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
            files = {name: _map_checked(folder / name, crc) for name, crc in manifest.checksums.items()}
            return cls(manifest, files)
        except (OSError, ValueError, KeyError) as error:
            raise ModelError(f"Cannot read the compiled model in {folder}: {error}") from error

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        with ThreadPoolExecutor(_CORES) as pool:
            return np.concatenate(list(pool.map(self._run, ([self.manifest.document_prompt + text] for text in texts))))

    def embed_query(self, clauses: Sequence[str]) -> Vectors:
        return self._run([self.manifest.query_prompt + clauses[0], *clauses[1:]], hurry=True)

    def _run(self, clauses: Sequence[str], *, hurry: bool = False) -> Vectors:
        ids, positions, sees, starts = lay_out(self._tokenizer, clauses, self._positions.shape[1])
        averaged = self.manifest.pooling == "mean"
        inputs = {
            "words": (self._words[ids] * self._scales[ids])[None],
            "positions": self._positions[:, positions],
            "mask": np.where(sees, np.float32(0), np.float32(-1e4))[None, None],
            "wanted": np.arange(len(ids)) if averaged else starts,
        }
        states = self._sessions.run(inputs, hurry=hurry)[0][0]
        # Not @, for which BLAS would wake its threads and leave them spinning.
        return checked_unit(np.einsum("st,tw", sees[starts], states) if averaged else states)
