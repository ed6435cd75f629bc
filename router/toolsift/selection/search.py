"""The search tool, by which a model recovers from a miss: its directory, its queries and its answers."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from toolsift.messages.conversation import Message
from toolsift.ranking.catalog import IndexedCatalog
from toolsift.ranking.reader import Reader
from toolsift.ranking.scores import MATCH, MEANING, WORDS, TextScores
from toolsift.ranking.weights import weights
from toolsift.runtime.memo import Memo
from toolsift.text.words import STOPWORDS, split_name
from toolsift.tools.groups import action_of

SEARCH_NAME = "search_tools"
MAX_DIRECTORY_TOKENS = 3500
FOUND = "You can now call these tools: "
NOTHING_FOUND = "No tool fits. Ask for one by its name in this tool's description, or answer without one."
NO_QUERY = 'Give a "query" that names tools, or says what one should do.'

_FOUND_PER_QUERY = 5
_MOST_QUERIES = 32
_LEAST_FIT = 0.5  # of meaning and words together, for a tool to be offered as a match
_INTRODUCTION = "Get more tools when none of those offered fits. Ask by exact name, or describe what you need."
_QUERY = "Tool names, separated by commas, or what a tool should do. Put a semicolon between different needs."


class Found(NamedTuple):
    rows: list[int]
    best: list[int]
    """The tools that were named, and the first for each description."""


def definition(name: str, directory: str) -> dict[str, Any]:
    query = {"query": {"type": "string", "description": _QUERY}}
    return {
        "name": name,
        "description": f"{_INTRODUCTION}\n{directory}",
        "parameters": {"type": "object", "properties": query, "required": ["query"], "additionalProperties": False},
    }


class ToolDirectory:
    """Names by group while they fit `characters`, and beyond that a line for each group."""

    def __init__(self, catalog: IndexedCatalog, rows: Iterable[int], characters: int) -> None:
        self._groups: dict[str, dict[int, str]] = defaultdict(dict)
        for row in rows:
            name = catalog.names[row]
            self._groups[" ".join((catalog.group_names[row] or "other").split())[:40]][row] = catalog.aliases.get(
                name, name
            )
        whole = self._names(())
        self._summary = None if len(whole) <= characters else self._summarised(characters)
        self.longest = len(self._summary or whole)
        if self._summary:
            self._groups.clear()

    def text(self, bound: Collection[int]) -> str:
        return self._summary or self._names(bound)

    def _names(self, bound: Collection[int]) -> str:
        listed = {
            group: [name for row, name in names.items() if row not in bound] for group, names in self._groups.items()
        }
        return "\n".join([f"{group}: {', '.join(names)}" for group, names in listed.items() if names])

    def _summarised(self, characters: int) -> str:
        groups = sorted(self._groups.items(), key=lambda group: -len(group[1]))
        room = max(characters // len(groups), 80)
        lines: list[str] = []
        for group, names in groups:
            line = f"{group}: {', '.join(names.values())}"
            if len(line) > room:
                line = f"{group} ({len(names)} tools): {', '.join(_subjects(names.values(), group))}"
                line = line if len(line) <= room else line[:room].rpartition(",")[0]
            if (characters := characters - len(line) - 1) < 0:
                return "\n".join([*lines, f"...and {len(groups) - len(lines)} more groups."])
            lines.append(line)
        return "\n".join(lines)


_directories: Memo[ToolDirectory] = Memo(8 * 2**20, lambda directory: 8 * directory.longest + 1000)


def directory_of(reader: Reader, characters: int) -> ToolDirectory:
    catalog = reader.ranker.catalog
    key = (catalog.serial, reader.permissions_key, characters)
    return _directories.get(key, lambda: ToolDirectory(catalog, reader.permitted_rows(), characters))


def _subjects(names: Iterable[str], group: str) -> list[str]:
    """The words that the names use most, less verbs and the group's own."""
    words = Counter(word for name in names for word in split_name(name).split())
    plain = STOPWORDS.union(split_name(group).split())
    return [word for word, _ in words.most_common() if word not in plain and not action_of(word)]


def queries_of(arguments: Any) -> list[str]:
    query = arguments.get("query") if isinstance(arguments, dict) else None
    texts = [text for text in (query if isinstance(query, list) else [query]) if isinstance(text, str)]
    return [part.strip() for text in texts for part in re.split(r"[;\n]", text) if part.strip()][:_MOST_QUERIES]


def search(queries: Sequence[str], reader: Reader) -> Found:
    named: list[int] = []
    matches: list[list[int]] = []
    for query in queries:
        rest = []
        for part in query.split(","):
            words = [_row_named(word, reader) for word in part.split()]
            if (row := _row_named(part, reader)) is not None:
                named.append(row)
            elif None not in words:
                named += [row for row in words if row is not None]
            else:
                rest.append(part)
        if rest:
            description = ",".join(rest)
            scores = reader.read(description)[1]
            named += scores.named
            matches.append(ranked(scores, _FOUND_PER_QUERY)[0] if fits(description, reader) else [])
    in_turn = [row for row in chain.from_iterable(zip_longest(*matches)) if row is not None]
    best = list(dict.fromkeys([*named, *(rows[0] for rows in matches if rows)]))
    return Found(list(dict.fromkeys([*best, *in_turn[: _FOUND_PER_QUERY + 2 * (len(matches) - 1)]])), best)


def ranked(scores: TextScores, count: int) -> tuple[list[int], list[int]]:
    """The rows of the best tools for one text, and their places in `scores`."""
    places = np.argsort(-scores.signals[MATCH], kind="stable")[:count]
    return (places if isinstance(scores.rows, slice) else scores.rows[places]).tolist(), places.tolist()


def fits(text: str, reader: Reader) -> bool:
    """Meaning is judged against tools in general too, since in a small or uniform catalog none stands out."""
    features, scores = reader.read(text)
    meaning, place = scores.signals[MEANING], int(scores.signals[MATCH].argmax())
    fit = float((meaning + scores.signals[WORDS]).max())
    if reader.ranker.tuned:
        best = reader.ranker.vectors[place if isinstance(scores.rows, slice) else scores.rows[place]]
        general = 2 * np.vecdot(features.vectors, best - weights()["centre"]).max()
        fit = max(fit, float(general + scores.signals[WORDS, place]))
    return bool(scores.named) or fit >= (_LEAST_FIT if reader.ranker.tuned and not reader.degraded else _LEAST_FIT / 2)


def answer(names: Sequence[str]) -> str:
    return f"{FOUND}{', '.join(names)}. If none fits, answer without one." if names else NOTHING_FOUND


def found_in(step: Sequence[Message], catalog: IndexedCatalog) -> list[str]:
    """What this step's searches found, where a framework ran them as ordinary calls."""
    searches = sum([name.endswith(SEARCH_NAME) for message in step for name in message.calls])
    answers = [message.text for message in step if searches and message.role == "tool" and FOUND in message.text[:80]]
    lists = (text.partition(FOUND)[2].partition(". ")[0] for text in answers[:searches])
    return [catalog.names_by_alias.get(name, name) for names in lists for name in names.split(", ")]


def _row_named(text: str, reader: Reader) -> int | None:
    catalog, name = reader.ranker.catalog, text.strip(" \t'\"`.[]").removeprefix("functions.")
    row = catalog.rows.get(catalog.names_by_alias.get(name, name), catalog.lower_rows.get(name.lower()))
    return row if row is not None and reader.permits(row) else None
