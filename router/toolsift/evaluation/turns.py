"""Labelled turns: a conversation, and the tools that its last message needs."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from toolsift.catalog import parse_tool
from toolsift.catalog.files import SUFFIXES, suffix
from toolsift.evaluation.rows import SINGLE_COLUMNS, LabelError, Row, turn_rows

Messages = Sequence[Mapping[str, Any]]

_LANGUAGE = re.compile(r"[^_]*|[A-Za-z]{2,3}_\w{2,4}")  # an underscore belongs only in a code such as en_US


@dataclass(frozen=True)
class Turn:
    messages: Messages
    tools: Sequence[str]
    """Empty for small talk."""
    alternatives: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a needed tool, others that serve as well."""
    lang: str = ""
    kind: str = ""
    source: str = ""
    """The file and line."""

    def serving(self, tool: str) -> set[str]:
        return {tool, *self.alternatives.get(tool, ())}


class Labels:
    """Turns a label, as someone typed it, into the name of a tool in the catalog."""

    def __init__(self, tools: Sequence[Any]) -> None:
        self._names: set[str] = set()
        self._spellings: defaultdict[str, set[str]] = defaultdict(set)
        for tool in tools:
            name = parse_tool(tool).name
            self._names.add(name)
            self._spellings[_fold(name)].add(name)
            if isinstance(tool, Mapping) and isinstance(original := tool.get("original_name"), str):
                self._spellings[_fold(original)].add(name)

    def knows(self, label: str) -> bool:
        return _fold(label) in self._spellings

    def names(self, labels: str | Sequence[str], source: str) -> tuple[str, ...]:
        if isinstance(labels, str):
            labels = [labels] if self.knows(labels) else _split(labels)
        return tuple(dict.fromkeys(self.name(label, source) for label in labels))

    def name(self, label: str, source: str) -> str:
        if label in self._names:
            return label
        names = sorted(self._spellings.get(_fold(label), ()))
        if len(names) == 1:
            return names[0]
        if names:
            raise LabelError(f"{source}: {label!r} could be any of {', '.join(names)}. Name one exactly.")
        close = difflib.get_close_matches(label, self._names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "For a turn that needs none, leave 'tools' empty."
        raise LabelError(f"{source}: the catalog has no tool named {label!r}. {hint}")


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    query: str | None = None
    messages: list[dict[str, Any]] | None = None
    tools: str | list[str]
    alternatives: dict[str, str | list[str]] | None = None
    lang: str | None = None
    kind: str | None = None


def read_turns(path: Path, tools: Sequence[Any]) -> list[Turn]:
    labels = Labels(tools)
    rows = list(turn_rows(path))
    if suffix(path) not in SUFFIXES:
        _check_no_label_spilled(rows, labels)
    turns = [_turn(row, labels, source) for source, row in rows]
    if not turns:
        raise LabelError(f"{path} holds no turns.")
    return turns


def _check_no_label_spilled(rows: list[Row], labels: Labels) -> None:
    """In a CSV file, `a; b` without quotes puts `b` in the next column, where it would be lost."""
    columns: defaultdict[str, list[bool]] = defaultdict(list)
    suspects = []
    for source, row in rows:
        for column, cell in row.items():
            columns[column].append(isinstance(cell, str) and labels.knows(cell))
        column = next(iter(list(row)[list(row).index("tools") + 1 :]), "")
        if column and row["tools"] and isinstance(cell := row[column], str):
            is_plain_word = cell.isalpha() and cell[1:].islower()  # such as the kind "search", or the request "help"
            is_label = labels.knows(cell) and not (is_plain_word and column in ("query", "kind"))
            if is_label or (column == "lang" and not _LANGUAGE.fullmatch(cell)):
                suspects.append((source, column, cell))
    for source, column, cell in suspects:
        holds_tools = column not in SINGLE_COLUMNS and len(columns[column]) > 1 and all(columns[column])
        if not holds_tools:
            raise LabelError(f"{source}: {cell!r} is in the {column!r} column. Put quotes around a list of tools.")


def _turn(fields: dict[str, Any], labels: Labels, source: str) -> Turn:
    try:
        row = _Row.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[-1]
        raise LabelError(f"{source}: {problem['loc'][0]!r}: {problem['msg']}.") from error
    messages = list(row.messages or ())
    if row.query and row.query.strip() and not (messages and messages[-1].get("role") == "user"):
        messages.append({"role": "user", "content": row.query})
    if not messages or messages[-1].get("role") != "user":
        raise LabelError(f"{source}: needs a 'query', or 'messages' that end with the user's.")
    return Turn(
        messages=messages,
        tools=labels.names(row.tools, source),
        alternatives={
            labels.name(tool, source): labels.names(others, source) for tool, others in (row.alternatives or {}).items()
        },
        lang=(row.lang or "").strip().lower(),
        kind=(row.kind or "").strip().lower(),
        source=source,
    )


def _split(cell: str) -> list[str]:
    """`a, b`, `a; b`, `a b`, one a line, or a list as JSON and pandas write it."""
    labels = re.findall(r"""[^\s,;|\[\]"']+""", cell)
    return labels if labels or cell.strip() in ("", "[]") else [cell]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()
