"""One forward pass that gives a vector for a text and for each of its clauses.

The text is laid out as usual, followed by one more start token for each clause. Such a token sees
only its own clause, and nothing else sees it. So the text's own vector is exactly the model's, and
a clause costs one token, not a pass of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from toolsift.encoders.tokens import Tokenizer


class Layout(NamedTuple):
    ids: npt.NDArray[np.int64]
    positions: npt.NDArray[np.int64]
    sees: npt.NDArray[np.bool_]
    """Which tokens each token attends to."""
    starts: npt.NDArray[np.int64]
    """Where the start tokens are: the text's, then each clause's."""


def lay_out(tokenizer: Tokenizer, clauses: Sequence[str], max_tokens: int) -> Layout:
    start, end, encode = tokenizer
    spaced = [clauses[0], *(f" {clause}" for clause in clauses[1:])]
    parts = [encode(clause) for clause in spaced]
    if sum(map(len, parts)) > max_tokens - 2:  # every clause gives way, so that the last is not lost
        parts = [part[: (max_tokens - 2) // len(parts)] for part in parts]
    text = [start, *(token for part in parts for token in part), end]
    extra = len(parts) if len(parts) > 1 else 0
    size = len(text) + extra

    sees = np.zeros((size, size), np.bool_)
    sees[: len(text), : len(text)] = True
    first = 1
    for row, part in zip(range(len(text), size), parts, strict=False):
        sees[row, first : first + len(part)] = sees[row, row] = True
        first += len(part)
    positions = np.array([*range(len(text)), *[0] * extra])
    return Layout(np.array(text + [start] * extra), positions, sees, np.array([0, *range(len(text), size)]))
