"""What real use has taught: which requests each tool serves, how often it is used, and with which others."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from toolsift.encoders.protocol import unit
from toolsift.ranking.catalog import IndexedCatalog
from toolsift_indexes import CountKey, Sum, Vectors

# The kinds of count. They are stored, so the words must stay.
USED = "used"
"""Runs that called the tool."""
NEXT = "next"
"""Calls to the tool right after another, or after the user spoke."""
WITH = "with"
"""Runs that called both tools. Each pair is counted in both orders."""

PULL = 2.4  # how far requests draw a tool's vector
SHARED = 0.55  # how much of what all texts have in common is first taken out of them


@dataclass(frozen=True, eq=False)
class Lessons:
    """As of one moment. Tools go by `IndexedCatalog.lesson_key`."""

    sums: Mapping[str, Sum] = field(default_factory=dict)
    """Of the vectors of the requests that a tool served."""
    counts: Mapping[tuple[str, str], Counter[str]] = field(default_factory=dict)
    """By kind and earlier tool, if any."""

    def plus(self, sums: Mapping[str, Sum], counts: Mapping[CountKey, int]) -> "Lessons":
        added: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for (kind, earlier, key), count in counts.items():
            added[kind, earlier][key] = count
        return Lessons(
            {**self.sums, **{key: add_sums(self.sums.get(key), total) for key, total in sums.items()}},
            {**self.counts, **{key: self.counts.get(key, Counter()) + more for key, more in added.items()}},
        )

    def without(self, keys: Collection[str]) -> "Lessons":
        return Lessons(
            {key: total for key, total in self.sums.items() if key not in keys},
            {
                (kind, earlier): Counter({key: count for key, count in counts.items() if key not in keys})
                for (kind, earlier), counts in self.counts.items()
                if earlier not in keys
            },
        )

    def sums_by_row(self, catalog: IndexedCatalog) -> dict[int, Sum]:
        """With the tools' examples."""
        taught = dict(catalog.example_sums)
        for key, total in self.sums.items():
            if (row := catalog.lesson_rows.get(key)) is not None:
                taught[row] = add_sums(taught.get(row), total)
        return taught

    def counts_by_row(self, catalog: IndexedCatalog, kind: str, earlier: int | None = None) -> Vectors:
        name = "" if earlier is None else catalog.names[earlier]
        keys = {key for key in (name, catalog.lesson_key(name)) if catalog.lesson_rows.get(key) == earlier}
        counts = np.zeros(len(catalog.names), np.float32)
        for earlier_key in keys:
            for key, count in self.counts.get((kind, earlier_key), Counter()).items():
                if (row := catalog.lesson_rows.get(key)) is not None:
                    counts[row] += count
        return counts


def add_sums(first: Sum | None, second: Sum) -> Sum:
    return second if first is None else Sum(first.total + second.total, first.terms + second.terms)


def taught_vectors(catalog: IndexedCatalog, taught: dict[int, Sum]) -> Vectors:
    """Each tool's vector, drawn toward its examples and the requests that it has served."""
    if not taught:
        return catalog.vectors
    vectors, rows = catalog.vectors.copy(), list(taught)
    totals, counts = (np.array(column, np.float32) for column in zip(*taught.values(), strict=True))
    # Requests resemble each other more than they resemble descriptions. Without taking out part of
    # what all texts share, taught tools would outrank the others on every request.
    # A first request loses less of it, since the mean of a few is diluted by noise already.
    distinctive = totals - (counts[:, None] - 0.3) * SHARED * vectors.mean(axis=0)
    vectors[rows] = unit(vectors[rows] + PULL * distinctive / (counts[:, None] + 1))
    return vectors
