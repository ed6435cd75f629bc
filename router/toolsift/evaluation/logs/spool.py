"""Runs in a temporary file, so that a sample of long ones takes no memory."""

import pickle
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import Any

from toolsift.evaluation.logs.run import Run

_SPOOLED_BYTES = 16 * 2**20


class RunSpool:
    def __init__(self, runs: Iterable[Run]) -> None:
        self._file = SpooledTemporaryFile(_SPOOLED_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: list[tuple[int, int]] = []
        tools, tools_at = None, 0
        for run in runs:
            if run.tools is not tools:
                tools, tools_at = run.tools, self._write(run.tools)
            self._places.append((self._write(replace(run, tools=())), tools_at))

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Run]:
        tools, read_at = (), None
        for run_at, tools_at in self._places:
            if tools_at != read_at:
                tools, read_at = self._read(tools_at), tools_at
            yield replace(self._read(run_at), tools=tools)

    def _write(self, value: Any) -> int:
        offset = self._file.tell()
        pickle.dump(value, self._file)
        return offset

    def _read(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)
