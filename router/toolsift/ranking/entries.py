"""What the index holds of each tool, whatever catalog it is in."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from toolsift.catalog.load import Entry
from toolsift.errors import CatalogError
from toolsift.text.words import Terms, terms, tidy, without_stopwords
from toolsift.tools.builtins import builtin_name
from toolsift.tools.groups import ACTIONS, action_of
from toolsift.tools.spec import ToolSpec, parse_tool
from toolsift.tools.wording import details, purpose, summary
from toolsift_indexes import Sum, Vectors

Embed = Callable[[list[str]], Iterable[Vectors]]

TRAITS = (*ACTIONS, "required", "required ids", "ids", "parameters", "name length", "description length")
NEEDS_ID = TRAITS.index("required ids")

_ID = re.compile(r"(.*?)[_-]?(?:ids?|code|key|symbol)", re.IGNORECASE | re.DOTALL)


class IndexedTool(NamedTuple):
    """What the index holds of one tool."""

    spec: ToolSpec
    texts: tuple[str, ...]
    """What was embedded: the summary, then the examples."""
    vector: Vectors
    examples: Sum | None
    fields: tuple[Terms, ...]
    words: tuple[Terms, ...]
    """For each of the vocabulary's fields."""
    traits: tuple[float, ...]
    """One for each of `TRAITS`."""


def parse_tools(
    tools: Iterable[Any], held: Callable[[str], ToolSpec | None] = lambda _: None
) -> tuple[list[tuple[Any, ToolSpec]], list[Any]]:
    """The tools to route, and the built-in ones, which only pass through. `held` gives a name's present owner."""
    routed: dict[str, tuple[Any, ToolSpec]] = {}
    builtins = []
    for position, given in enumerate(tools):
        tool, spec = (given.tool, given.spec) if isinstance(given, Entry) else (given, None)  # a loader has parsed it
        if builtin_name(tool):
            builtins.append(tool)
            continue
        try:
            spec = spec or parse_tool(tool)
        except CatalogError as error:
            raise CatalogError(f"{error} (at position {position})") from error.__cause__
        if owner := routed[spec.name][1] if spec.name in routed else held(spec.name):
            first, second = (repr(each.group or each.description[:60]) for each in (owner, spec))
            raise CatalogError(
                f"Duplicate tool name {spec.name!r}: {first}, and {second} at position {position}. Rename one."
            )
        routed[spec.name] = (tool, spec)
    return list(routed.values()), builtins


def make_entries(specs: Sequence[ToolSpec], embed: Embed, *, drop_stopwords: bool) -> list[IndexedTool]:
    purposes = [purpose(spec) for spec in specs]
    texts = [(summary(spec, text), *map(tidy, spec.examples)) for spec, text in zip(specs, purposes, strict=True)]
    if drop_stopwords:
        texts = [tuple(without_stopwords(text) or text for text in tool) for tool in texts]
    vectors = iter(embed([text for tool in texts for text in tool]))
    entries = []
    for spec, text, embedded in zip(specs, purposes, texts, strict=True):
        vector, *examples = islice(vectors, len(embedded))
        total = Sum(np.sum(examples, axis=0), len(examples)) if examples else None
        name = terms(tidy(spec.name))
        fields = (name, name + terms(tidy(" ".join([text, spec.group or "", *spec.examples]))), terms(details(spec)))
        entries.append(IndexedTool(spec, embedded, vector, total, fields, *_shape(spec, name, text)))
    return entries


def _shape(spec: ToolSpec, name: Terms, description: str) -> tuple[tuple[Terms, ...], tuple[float, ...]]:
    parameters, required = spec.parameters.get("properties") or (), spec.parameters.get("required") or ()
    things = {parameter: found[1] for parameter in parameters if (found := _ID.fullmatch(str(parameter)))}
    action, ids = action_of(spec.name), sum(parameter in things for parameter in required)
    sizes = (len(required), ids, len(things), len(parameters), len(name) // 4, len(description) / 100)
    traits = (*(float(action == kind) for kind in ACTIONS), *(math.log1p(size) / 2 for size in sizes))
    return (name, terms(" ".join(required)), terms(" ".join(things.values()))), traits
