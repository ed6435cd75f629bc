"""Reads a file of labelled turns into rows, each with the file and line that it came from."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from toolsift.catalog.files import SUFFIXES, WORKBOOKS, read_documents, read_text, suffix
from toolsift.errors import CatalogError, ToolsiftError

Row = tuple[str, dict[str, Any]]

SYNONYMS = {
    "query": ("request", "text", "message", "question", "prompt", "utterance"),
    "tools": ("tool", "expected", "expected_tool", "expected_tools", "label", "labels"),
    "lang": ("language",),
}
SINGLE_COLUMNS = ("query", "messages", "alternatives", "lang", "kind")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50


class LabelError(ToolsiftError, ValueError):
    """Labelled turns are missing or malformed."""


def turn_rows(path: Path) -> Iterator[Row]:
    """Keys such as `Expected Tools` come back under their field's name."""
    if suffix(path) in WORKBOOKS:
        raise LabelError(f"{path} is a workbook. Save its sheet as CSV (UTF-8), and name that file.")
    try:
        yield from _document_rows(path) if suffix(path) in SUFFIXES else _csv_rows(path)
    except CatalogError as error:
        raise LabelError(str(error)) from error


def is_labelled(value: Any) -> bool:
    """Whether a JSON value is a turn that names its tools, as opposed to a logged conversation."""
    if not isinstance(value, dict):
        return False
    row = dict(zip(_fields(value), value.values(), strict=True))
    labels = row.get("tools")
    if not (isinstance(labels, str) or (isinstance(labels, list) and all(isinstance(each, str) for each in labels))):
        return False
    match row:
        case {"model": _, "tools": []} if "query" not in row:
            return False
        case {"messages": [*_, {"role": "assistant" | "tool"}]}:
            return "query" in row
    return True


def _document_rows(path: Path) -> Iterator[Row]:
    for place, document in read_documents(path):
        listed = isinstance(document, list)
        for index, row in enumerate(document if listed else [document]):
            source = f"{place}[{index}]" if listed else place
            if not isinstance(row, dict):
                raise LabelError(f"{source}: expected an object with 'query' and 'tools'.")
            yield source, dict(zip(_fields(map(str, row)), row.values(), strict=True))


def _csv_rows(path: Path) -> Iterator[Row]:
    lines = io.StringIO(read_text(path), newline=None).readlines()
    start, separator, header = _find_header(path, lines)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        source = f"{path}:{start + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise LabelError(f"{source}: broken CSV ({error}). Check this row's quotes.") from error
        if any(cells[len(header) :]):
            raise LabelError(f"{source}: more cells than columns. Quote text that holds {separator!r}.")
        if not any(cells) or _fields(cells) == header:
            continue
        if len(cells) <= header.index("tools"):
            raise LabelError(f"{source}: no 'tools' cell. For small talk, end the row with {separator!r}.")
        yield source, _row(header, cells, source)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Spreadsheets put titles above the header, and their separator depends on the locale."""
    for number, line in enumerate(lines[:HEADER_WITHIN]):
        for separator in SEPARATORS:
            cells = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
            header = _fields(next(cells))
            if not _is_header(header):
                continue
            if twice := [field for field in SINGLE_COLUMNS if header.count(field) > 1]:
                raise LabelError(f"{path}:{number + 1}: more than one {twice[0]!r} column.")
            return number, separator, header
    raise LabelError(f"{path}:1: expected a header row with the columns 'query' and 'tools'.")


def _is_header(fields: list[str]) -> bool:
    return "tools" in fields and ("query" in fields or "messages" in fields)


def _row(header: list[str], cells: list[str], source: str) -> dict[str, Any]:
    filled = [(field, cell) for field, cell in zip(header, cells, strict=False) if cell]
    row: dict[str, Any] = dict(filled)
    row["tools"] = "\n".join(cell for field, cell in filled if field == "tools")
    for field in row.keys() & {"messages", "alternatives"}:
        try:
            row[field] = orjson.loads(row[field])
        except orjson.JSONDecodeError as error:
            raise LabelError(f"{source}: {field!r} must hold JSON ({error.msg}).") from error
    return row


def _fields(keys: Iterable[str]) -> list[str]:
    """A synonym stands for its field only where no key has the field's own name."""
    plain = [_plain(key) for key in keys]
    meant = {word: field for field, words in SYNONYMS.items() if field not in plain for word in words}
    return [meant.get(key, key) for key in plain]


def _plain(key: str) -> str:
    """`Tool 1` and `Tool 2` are both `tool`: a turn's tools may be spread over columns."""
    return re.sub(r"^(tools?)_?\d+$", r"\1", re.sub(r"[\s-]+", "_", key.strip().lower()))
