"""A file of conversations and their tools, in which each message is stored once however many requests repeat it.

Each line is JSON with a `toolsift_record` version and an `id`. It holds either a list of `tools`, or a `message` in
the Chat Completions format with its `parent`'s id and its `toolset`'s. A conversation is a message with no child.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from cachetools import LRUCache

from toolsift.errors import StorageError
from toolsift.integrations.providers.definitions import function_of
from toolsift.integrations.values import Json, dumps, field, parse_object, parts
from toolsift.runtime.cache import digest
from toolsift.runtime.locks import Lock
from toolsift.tools.builtins import builtin_name
from toolsift.tools.spec import ToolSpec, parse_tool

logger = logging.getLogger("toolsift")

_KEY, _VERSION = "toolsift_record", 1
_START = b'{"toolsift_record"'
_REMEMBERED_IDS = 100_000
_RESUMED_BYTES = 64 * 2**20
_CALLS = ("function_call", "custom_tool_call", "tool_use")
_RESULTS = ("function_call_output", "custom_tool_call_output", "tool_result")


class RecordedRun(NamedTuple):
    tools: list[Json]
    """Each `{name, description, parameters}`. Runs with the same tools share one list."""
    messages: list[Json]
    """In the Chat Completions format, text only."""


class Recorder:
    """Threads can share one, and processes one file."""

    def __init__(self, path: str | Path) -> None:
        self._lock = Lock()
        self._written: LRUCache[str, bool] = LRUCache(_REMEMBERED_IDS)
        self._ends: LRUCache[str, str | None] = LRUCache(_REMEMBERED_IDS)
        """The last message of each conversation that the provider holds."""
        self._toolsets: LRUCache[tuple[str, int], tuple[str, object]] = LRUCache(100)
        self._failing = False
        try:
            self._file = open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
            self._resume(Path(path))
        except OSError as error:
            raise StorageError(f"Cannot record to {path}: {error.strerror}.") from error

    def _resume(self, path: Path) -> None:
        with path.open("rb") as file:
            if not _START.startswith(file.readline(len(_START)).rstrip()):
                raise StorageError(f"Cannot record to {path}: it holds something else.")
            file.seek(max(0, file.seek(0, os.SEEK_END) - _RESUMED_BYTES))
            for _, line in _lines(file):
                self._written[line["id"]] = True
            file.seek(max(0, file.tell() - 1))
            self._torn = file.read(1) not in (b"", b"\n")
        if path.is_file():
            path.chmod(0o600)

    def write(
        self,
        items: Iterable[Any],
        catalog: Sequence[ToolSpec],
        given: Sequence[Any],
        *,
        previous: str | None = None,
        key: str | None = None,
    ) -> None:
        """`items` are a request's history and its reply, in any of the three APIs. `given` are its own tools.

        For a history that the provider holds, `previous` is the id that it continues and `key` the one it gets.
        """
        with self._lock:
            lines: dict[str, Json] = {}
            toolset = self._toolset(catalog, given, lines)
            parent = self._ends.get(digest(previous)) if previous else None
            for message in chat_messages(items):
                if message["role"] == "system" and previous and parent:  # sent again with each request
                    continue
                calls = [(call["id"], call["function"]["name"]) for call in message.get("tool_calls", ())]
                own = digest(dumps([parent, message["role"], message["content"].strip(), calls]))[:16]
                if not self._written.get(own):
                    lines[own] = {"parent": parent, "toolset": toolset, "message": message}
                parent = own
            if key:
                self._ends[digest(key)] = parent
            self._append(lines)

    def _toolset(self, catalog: Sequence[ToolSpec], given: Sequence[Any], lines: dict[str, Json]) -> str:
        key = (digest(dumps(given, repr)), id(catalog))
        if key not in self._toolsets or not self._written.get(self._toolsets[key][0]):
            # Built-in tools are left out: an MCP server's holds its key.
            specs = {spec.name: spec for spec in (*catalog, *(parse_tool(t) for t in given if not builtin_name(t)))}
            tools = [function_of(spec) | ({"group": spec.group} if spec.group else {}) for spec in specs.values()]
            toolset = digest(dumps(tools, str))[:16]
            self._toolsets[key] = (toolset, catalog)  # which keeps its id from being used again
            if not self._written.get(toolset):
                lines[toolset] = {"tools": tools}
        return self._toolsets[key][0]

    def _append(self, lines: dict[str, Json]) -> None:
        """In one unbuffered write, so that a kill tears at most the last line."""
        data = b"".join(dumps({_KEY: _VERSION, "id": own, **line}, str) + b"\n" for own, line in lines.items())
        data, self._torn = b"\n" * self._torn + data, True
        try:
            if data and self._file.write(data) < len(data):
                raise OSError(0, "The disk is full")
        except OSError as error:
            if not self._failing:
                logger.warning("Not recording: %s.", error.strerror)
            self._failing = True
        else:
            self._failing = self._torn = False
            self._written.update(dict.fromkeys(lines, True))


def is_record(path: str | Path) -> bool:
    with Path(path).open("rb") as file:
        return file.read(len(_START)) == _START


def read_runs(path: str | Path) -> Iterator[RecordedRun]:
    """Holds one run at a time, and about 150 bytes a message. A line that a kill tore is skipped."""
    with Path(path).open("rb") as file:
        offsets: dict[int, int] = {}
        ends: dict[int, None] = {}
        for offset, line in _lines(file):
            if offsets.setdefault(own := int(line["id"], 16), offset) == offset and "message" in line:
                ends[own] = None
                ends.pop(int(line["parent"] or "-1", 16), None)

        def read(line_id: int) -> Json:
            file.seek(offsets[line_id])
            return parse_object(file.readline()) or {}

        toolsets: LRUCache[int, list[Json]] = LRUCache(8)
        for end in ends:
            chain = [read(end)]
            while (parent := int(chain[-1]["parent"] or "-1", 16)) in offsets and len(chain) <= len(offsets):
                chain.append(read(parent))
            if (toolset := int(chain[0]["toolset"], 16)) not in toolsets:
                toolsets[toolset] = read(toolset)["tools"] if toolset in offsets else []
            yield RecordedRun(toolsets[toolset], [line["message"] for line in reversed(chain)])


def _lines(file: BinaryIO) -> Iterator[tuple[int, Json]]:
    offset = file.tell()
    for raw in file:
        if (line := parse_object(raw)) and _KEY in line:
            if line[_KEY] != _VERSION:
                raise StorageError(f"{file.name} was recorded by a newer toolsift.")
            yield offset, line
        offset += len(raw)


def chat_messages(items: Iterable[Any]) -> list[Json]:
    """The text, calls and results of a history in any of the three APIs. The items of one reply become one message."""
    messages: list[Json] = []
    for item in items:
        role = field(item, "role")
        pieces = [item, *parts(item), *(field(item, "tool_calls") or ())]
        for result in (piece for piece in pieces if field(piece, "type") in _RESULTS or field(piece, "role") == "tool"):
            call_id = field(result, "tool_call_id") or field(result, "call_id") or field(result, "tool_use_id")
            text = _text(field(result, "content") or field(result, "output"))
            messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
        calls = [_call(piece) for piece in pieces if field(piece, "type") in (*_CALLS, "function", "custom")]
        text = _text(field(item, "content")) if role not in (None, "tool") else ""
        if role != "assistant" and not calls:
            messages += [{"role": "user" if role == "user" else "system", "content": text}] if text else []
        elif text or calls:
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            messages[-1]["content"] += text
            if calls:
                messages[-1].setdefault("tool_calls", []).extend(calls)
    return messages


def _call(call: Any) -> Json:
    details = field(call, "function") or field(call, "custom") or call
    arguments = field(details, "arguments") or field(details, "input") or {}
    text = arguments if isinstance(arguments, str) else dumps(arguments, str).decode()
    function = {"name": field(details, "name"), "arguments": text}
    return {"id": field(call, "call_id") or field(call, "id"), "type": "function", "function": function}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(text for block in content if isinstance(text := field(block, "text"), str))
    return content if isinstance(content, str) else ""
