"""What real use has taught, as of one moment."""

from dataclasses import dataclass, field

import numpy as np

from toolsift.encoders.protocol import unit
from toolsift.ranking.catalog import IndexedCatalog
from toolsift_indexes import Sum, Vectors

PULL = 2.4  # how far requests draw a tool's vector
SHARED = 0.55  # how much of what all texts have in common is first taken out of them


@dataclass(frozen=True, eq=False)
class Lessons:
    sums: dict[str, Sum] = field(default_factory=dict)
    """By `IndexedCatalog.lesson_key`: the vectors of the requests that a tool served."""

    def sums_by_row(self, catalog: IndexedCatalog) -> dict[int, Sum]:
        """With the tools' examples."""
        taught = dict(catalog.example_sums)
        for key, (total, terms) in self.sums.items():
            if (row := catalog.lesson_rows.get(key)) is not None:
                earlier = taught.get(row, Sum(total * 0, 0))
                taught[row] = Sum(earlier.total + total, earlier.terms + terms)
        return taught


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
