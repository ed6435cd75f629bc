"""The JSON values of a file of any size, one at a time."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import orjson

from toolsift.catalog.files import suffix
from toolsift.evaluation.logs.run import LogError

MAX_VALUE_CHARACTERS = 64 * 2**20
BROKEN, END_OF_LIST = object(), object()

_CHUNK = 2**20
_INDENTED = re.compile(r"\s*[\[{][\[{ \t]*\n")
_BETWEEN_VALUES = re.compile(r"[\s,]*")


class ValueTooLargeError(LogError):
    """One line, or one item of a list, is past the limit."""


def read_values(path: Path, on_bytes: Callable[[int], object] = lambda _: None) -> Iterator[tuple[int, Any]]:
    """Each line of JSON lines, or each item of a JSON list, after its line number. A bad line gives `BROKEN`."""
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(path.open("rb"))
            data = stack.enter_context(gzip.GzipFile(fileobj=raw)) if path.suffix.lower() == ".gz" else raw
            encoding = json.detect_encoding(data.read(4))
            data.seek(0)
            text = stack.enter_context(io.TextIOWrapper(data, encoding, errors="replace"))
            is_document = suffix(path) == ".json" or _INDENTED.match(text.read(1000))
            text.seek(0)
            done = 0
            for value in _document_values(text, path) if is_document else _line_values(text, path):
                on_bytes(raw.tell() - done)
                done = raw.tell()
                yield value
    except (OSError, EOFError, zlib.error) as error:
        raise LogError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _line_values(text: TextIO, path: Path) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_VALUE_CHARACTERS), ""), 1):
        if len(line) == MAX_VALUE_CHARACTERS:
            raise _too_large(path, number)
        if line.strip():
            yield number, _parse(line)


def _parse(line: str) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        try:  # a lone surrogate, NaN, or the byte order mark of a file that was appended
            return json.loads(line.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            return BROKEN


def _document_values(text: TextIO, path: Path) -> Iterator[tuple[int, Any]]:
    """Values that follow each other, as OpenTelemetry's console exporter prints them, or the items of a list."""
    decoder, buffer, at, line, in_list = json.JSONDecoder(), "", 0, 1, False
    while True:
        gap = _BETWEEN_VALUES.match(buffer, at)
        assert gap
        at, line = gap.end(), line + gap[0].count("\n")
        if buffer.startswith("]" if in_list else "[", at):
            at, in_list = at + 1, not in_list
            if not in_list:
                yield line, END_OF_LIST
            continue
        try:
            value, end = decoder.raw_decode(buffer, at)
        except (ValueError, RecursionError) as error:
            buffer, at = buffer[at:], 0
            if len(buffer) >= MAX_VALUE_CHARACTERS:
                raise _too_large(path, line) from error
            if more := text.read(max(_CHUNK, len(buffer))):
                buffer += more
            elif buffer:
                reason = getattr(error, "msg", error)
                raise LogError(f"{path}:{line}: the value that starts here is not valid JSON: {reason}.") from error
            else:
                return
        else:
            yield line, value
            at, line = end, line + buffer.count("\n", at, end)


def _too_large(path: Path, line: int) -> LogError:
    return ValueTooLargeError(
        f"{path}:{line}: no JSON value ends within {MAX_VALUE_CHARACTERS // 2**20} MB. Write one conversation a line."
    )
