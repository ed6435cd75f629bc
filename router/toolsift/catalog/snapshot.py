"""A catalog as it stood at one moment, indexed. Threads share it freely, since it never changes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from toolsift.catalog.spec import ToolSpec, builtin_name, parse_tool
from toolsift.catalog.wording import details, purpose, summary
from toolsift.errors import CatalogError
from toolsift.keywords import Bag, KeywordIndex
from toolsift.store import Progress, VectorStore
from toolsift.text.words import drop_filler, split_name, terms, tidy
from toolsift_indexes import Sum, Vectors

_NAME_WEIGHT = 2.0
_DETAIL_WEIGHT = 0.4


@dataclass(frozen=True, slots=True)
class Entry:
    """What the index holds of one tool."""

    spec: ToolSpec
    texts: tuple[str, ...]
    """What was embedded: the summary, then the examples."""
    vector: Vectors
    examples: Sum | None
    bag: Bag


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
    specs: Sequence[ToolSpec], store: VectorStore, *, terse: bool, progress: Progress | None = None
) -> list[Entry]:
    purposes = [purpose(spec) for spec in specs]
    texts = [(summary(spec, text), *map(tidy, spec.examples)) for spec, text in zip(specs, purposes, strict=True)]
    if terse:
        texts = [tuple(drop_filler(text) or text for text in tool) for tool in texts]
    vectors = iter(store.vectors([text for tool in texts for text in tool], progress))
    entries = []
    for spec, text, embedded in zip(specs, purposes, texts, strict=True):
        vector, *examples = (next(vectors) for _ in embedded)
        total = Sum(np.sum(examples, axis=0), len(examples)) if examples else None
        entries.append(Entry(spec, embedded, vector, total, _bag(spec, text)))
    return entries


def _bag(spec: ToolSpec, description: str) -> Bag:
    fields = (spec.name, " ".join([description, spec.group or "", *spec.examples]), details(spec))
    found = [terms(tidy(field)) for field in fields]
    weights = np.array([_NAME_WEIGHT, 1, _DETAIL_WEIGHT], np.float32)
    return np.concatenate(found), weights.repeat([len(field) for field in found])


class Snapshot:
    def __init__(self, entries: Sequence[Entry], tools: Sequence[Any], builtins: Sequence[Any]) -> None:
        self.entries, self.tools, self.builtins = entries, tools, builtins
        self.specs = tuple(entry.spec for entry in entries)
        self.names = [spec.name for spec in self.specs]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.tokens = sum(spec.tokens for spec in self.specs)
        self.vectors = np.array([entry.vector for entry in entries], np.float32, ndmin=2)[: len(entries)]
        self.keywords = KeywordIndex([entry.bag for entry in entries])

    @cached_property
    def area_of(self) -> list[str]:
        """Each tool's group, or else the last word of its name, which is most often its subject."""
        return [(spec.group or split_name(spec.name).rpartition(" ")[2])[:40] for spec in self.specs]

    @cached_property
    def areas(self) -> Counter[str]:
        return Counter(self.area_of)
