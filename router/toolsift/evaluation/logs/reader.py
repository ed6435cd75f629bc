"""The runs in log files of any size."""

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from toolsift.evaluation.logs.entries import read_entries
from toolsift.evaluation.logs.run import Logged, Run
from toolsift.integrations.values import Json
from toolsift.runtime.cache import digest

Progress = Callable[[str, int, int], None]
"""Gets what is being done, how much is done, and the total."""


class Log:
    """Reads the files once to find which entries are whole runs, and again for each iteration.

    A conversation that another entry takes further is no run. Between the readings, only hashes are held.
    """

    def __init__(self, paths: Sequence[Path], progress: Progress = lambda *_: None) -> None:
        self._paths, self._progress = paths, progress
        self._done, self._total = 0, 2 * sum(path.stat().st_size for path in paths)
        self.skipped_lines, self.first_skipped = 0, ""
        ends, beginnings, requests = array("q"), array("q", [0]), array("b")
        starts = [0]
        for path in paths:
            for entry in read_entries(path, self._advance, self._skip):
                *earlier, end = _hashes(entry)
                beginnings.extend(earlier)
                ends.append(end)
                requests.append(entry.is_request)
            starts.append(len(ends))
        begun, whole = np.frombuffer(beginnings, np.int64), np.array(ends, np.int64)
        begun.sort()
        is_first = np.zeros(len(whole), np.bool_)
        is_first[np.unique(whole, return_index=True)[1]] = True
        is_continued = begun[begun.searchsorted(whole).clip(max=len(begun) - 1)] == whole
        self._are_runs = np.split(~is_continued & (is_first | ~np.array(requests, np.bool_)), starts[1:-1])

    def __len__(self) -> int:
        return sum(int(are_runs.sum()) for are_runs in self._are_runs)

    def __iter__(self) -> Iterator[Run]:
        tools: Sequence[Json] = ()
        for path, are_runs in zip(self._paths, self._are_runs, strict=True):
            entries = read_entries(path, self._advance, lambda _: None)
            for entry, is_run in zip(entries, are_runs, strict=False):  # a live log grows between the readings
                if entry.tools and entry.tools != tools:  # a request for the final answer often has none
                    tools = entry.tools
                if is_run:
                    yield Run(entry.messages, tools, entry.task or _task_of(entry), entry.source, entry.success)

    def _advance(self, size: int) -> None:
        self._done += size
        self._progress("Reading MB", math.ceil(self._done / 2**20), math.ceil(self._total / 2**20))

    def _skip(self, source: str) -> None:
        self.skipped_lines += 1
        self.first_skipped = self.first_skipped or source


def _hashes(entry: Logged) -> list[int]:
    """Of the conversation up to each message, or 0 if nothing was said.

    Clients rewrite system prompts and clear old results from step to step, so neither one's text counts.
    """
    hashes, chain = [], hash(entry.task)
    for message in entry.messages:
        if (role := message["role"]) != "system":
            calls = [(str(call["id"]), call["function"]["name"]) for call in message.get("tool_calls", ())]
            chain = hash((chain, role, "" if role == "tool" or calls else message["content"].strip(), *calls))
            hashes.append(chain)
    return hashes or [0]


def _task_of(entry: Logged) -> str:
    return digest("\n".join(message["content"] for message in entry.messages if message["role"] == "user"))
