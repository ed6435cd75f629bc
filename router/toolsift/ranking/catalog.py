"""A catalog as it stood at one moment, indexed. Threads share it freely, since it never changes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from toolsift.errors import CatalogError
from toolsift.ranking.bm25 import KeywordIndex
from toolsift.storage.vectors import Progress, VectorStore
from toolsift.text.words import Terms, split_name, terms, tidy, without_stopwords
from toolsift.tools.builtins import builtin_name
from toolsift.tools.patterns import Spelling, ToolNames, check_known, is_glob
from toolsift.tools.spec import ToolSpec, parse_tool
from toolsift.tools.wording import details, purpose, summary
from toolsift_indexes import Sum, Vectors

_FIELD_WEIGHTS = (1.0, 1.0, 1.3)  # the name, the name with the description, and the parameters
_FEW_LOOKUPS = 15
_LOOKUPS = frozenset(memoryview(terms("search find list lookup query autocomplete tìm tra")).cast("I"))
_IDS = ("id", "ids", "code", "key", "symbol")


class IndexedTool(NamedTuple):
    """What the index holds of one tool."""

    spec: ToolSpec
    texts: tuple[str, ...]
    """What was embedded: the summary, then the examples."""
    vector: Vectors
    examples: Sum | None
    fields: tuple[Terms, ...]
    needs_id: bool
    """Whether it requires an id, which a user seldom knows."""
    finds_ids: bool


Parsed = dict[str, tuple[Any, ToolSpec]]


def parse_tools(tools: Iterable[Any], earlier: Parsed | None = None) -> tuple[Parsed, list[Any]]:
    """The tools to route, by name, and the built-in ones, which only pass through."""
    routed, builtins = dict(earlier or {}), []
    for position, tool in enumerate(tools):
        if builtin_name(tool):
            builtins.append(tool)
            continue
        try:
            spec = parse_tool(tool)
        except CatalogError as error:
            raise CatalogError(f"{error} (at position {position})") from error.__cause__
        if spec.name in routed:
            first, second = (repr(s.group or s.description[:60]) for s in (routed[spec.name][1], spec))
            raise CatalogError(
                f"Duplicate tool name {spec.name!r}: {first}, and {second} at position {position}. Rename one."
            )
        routed[spec.name] = (tool, spec)
    return routed, builtins


def make_entries(
    specs: Sequence[ToolSpec], store: VectorStore, *, drop_stopwords: bool, progress: Progress | None = None
) -> list[IndexedTool]:
    purposes = [purpose(spec) for spec in specs]
    texts = [(summary(spec, text), *map(tidy, spec.examples)) for spec, text in zip(specs, purposes, strict=True)]
    if drop_stopwords:
        texts = [tuple(without_stopwords(text) or text for text in tool) for tool in texts]
    vectors = iter(store.vectors([text for tool in texts for text in tool], progress))
    entries = []
    for spec, text, embedded in zip(specs, purposes, texts, strict=True):
        vector, *examples = islice(vectors, len(embedded))
        total = Sum(np.sum(examples, axis=0), len(examples)) if examples else None
        name = terms(tidy(spec.name))
        fields = (name, name + terms(tidy(" ".join([text, spec.group or "", *spec.examples]))), terms(details(spec)))
        needs_id = any(required.lower().endswith(_IDS) for required in spec.parameters.get("required") or ())
        finds_ids = not needs_id and not _LOOKUPS.isdisjoint(memoryview(name).cast("I"))
        entries.append(IndexedTool(spec, embedded, vector, total, fields, needs_id, finds_ids))
    return entries


class IndexedCatalog:
    def __init__(self, entries: Sequence[IndexedTool], tools: Sequence[Any], builtins: Sequence[Any]) -> None:
        self.entries, self.tools, self.builtins = entries, tools, builtins
        self.specs = tuple(entry.spec for entry in entries)
        self.names = [spec.name for spec in self.specs]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.tokens = sum(spec.tokens for spec in self.specs)
        self.vectors = np.array([entry.vector for entry in entries], np.float32, ndmin=2)[: len(entries)]
        self.keywords = KeywordIndex([entry.fields for entry in entries], _FIELD_WEIGHTS)
        self.lower_rows = {name.lower(): row for name, row in self.rows.items()}
        self.taught_by_example = {
            spec.name: e.examples for spec, e in zip(self.specs, entries, strict=True) if e.examples
        }

        numbers: dict[str | int, int] = {}  # a tool with no group is a group of one
        groups = [numbers.setdefault(spec.group or row, len(numbers)) for row, spec in enumerate(self.specs)]
        self.groups = np.array(groups, np.intp)
        self.group_sizes = np.bincount(self.groups)[self.groups]
        self.needs_id = np.array([entry.needs_id for entry in entries], np.float32)
        finders = np.array([entry.finds_ids for entry in entries], np.float32)
        self.finds_ids = finders / (1 + np.bincount(self.groups, finders)[self.groups] / _FEW_LOOKUPS)
        """Less for each of a group's lookups, the more it has."""

    @cached_property
    def tool_names(self) -> ToolNames:
        return ToolNames([Spelling(spec.name, spec.own_name) for spec in self.specs])

    def resolve(self, name: str, argument: str) -> str:
        """The catalog's name for a tool that is given by that name or by its own."""
        if name not in self.rows and not is_glob(name) and len(rows := self.tool_names.find(name)) == 1:
            return self.names[rows[0]]
        check_known([name], self.rows, argument)
        return name

    @cached_property
    def area_of(self) -> list[str]:
        """Each tool's group, or else the last word of its name, which is most often its subject."""
        return [(spec.group or split_name(spec.name).rpartition(" ")[2])[:40] for spec in self.specs]

    @cached_property
    def areas(self) -> Counter[str]:
        return Counter(self.area_of)
