"""How well each tool fits one message. docs/ranking.md shows what each signal is worth."""

from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from toolsift.catalog.snapshot import Snapshot
from toolsift.reading import Reading
from toolsift.rules import Mask
from toolsift_indexes import Shortlist, Sum, Vectors, unit

Rows = npt.NDArray[np.intp]

WHOLE = 0.5
CLAUSE = 0.2
KEYWORDS = 4.0
GROUP = 0.6
LOOKUP = 5.5
ALONE = 1.2
TAUGHT = 2.4
SHARED = 0.55
SHORTLIST = 600  # of a large catalog, the tools scored in full: this many by vector, and as many by keyword

_TEMPERATURE = 0.04
_TUNED_SPREAD = 0.07  # of the default model's cosines, to which another model's are scaled
_KEYWORD_HALF = 6.0  # a BM25 score this low is half noise, even as the best of its clause
_serials = count()


class Scores(NamedTuple):
    rows: Rows
    chances: Vectors
    """The logarithm of the chance that the message needs each row's tool."""
    signals: npt.NDArray[np.uint8]
    """A bit for each of `SIGNALS` that spoke for the tool."""
    peak: float = 0.0
    """How far the closest tool's cosine stands above the catalog's mean."""


SIGNALS = ("named in the text", "similar meaning", "shared words", "finds ids for its group")
_NAMED, _MEANING, _WORDS, _FINDS = np.array([1, 2, 4, 8], np.uint8)


def log_softmax(scores: npt.NDArray[Any]) -> Vectors:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    result: Vectors = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


class Ranker:
    def __init__(self, catalog: Snapshot, learned: dict[str, Sum], *, tuned: bool) -> None:
        self.catalog, self.learned, self._tuned = catalog, learned, tuned
        self.serial = next(_serials)
        self._vectors = _taught_vectors(catalog, learned)

    def score(self, reading: Reading, permitted: Mask | None) -> Scores:
        catalog = self.catalog
        named = [catalog.lower_rows[name] for name in reading.names if name in catalog.lower_rows]
        words = self._keywords(reading, permitted)
        rows = self._candidates(reading, words, named, permitted)
        some = slice(None) if len(rows) == len(catalog.names) else rows  # a slice copies nothing
        words, groups = words[:, some], catalog.groups[some]

        cosines = np.vecdot(reading.vectors[:, None], self._vectors[some])  # unlike @, it wakes no threads
        cosines -= cosines.sum(axis=1, keepdims=True) / len(rows)
        if not self._tuned:
            cosines *= _TUNED_SPREAD / (cosines.std(axis=1, keepdims=True) + 1e-6)
        dense = log_softmax(cosines / _TEMPERATURE)
        clauses = dense[1:] if len(dense) > 1 else dense
        shared = words.max(axis=0)
        total = WHOLE * dense[0] + CLAUSE * clauses.max(axis=0) + KEYWORDS * shared

        chances = np.exp(log_softmax(total))
        group = np.bincount(groups, chances)[groups] / catalog.group_sizes[some]
        lookup = np.bincount(groups, chances * catalog.needs_id[some])[groups] * catalog.finds_ids[some]
        total += GROUP * np.log(group + 0.001) + LOOKUP * lookup
        total = log_softmax(total)
        if len(words) > 1:  # each clause has a say of its own, however many tools fit another
            total = np.maximum(total, log_softmax(clauses + KEYWORDS * words).max(axis=0) - ALONE * len(words))

        signals = (cosines.max(axis=0) > 0.05) * _MEANING | (shared > 0.15) * _WORDS | (lookup > 0.1) * _FINDS
        if named:
            is_named = np.isin(rows, named)
            total[is_named], signals[is_named] = 0, signals[is_named] | _NAMED
        return Scores(rows, total, signals, float(cosines.max()))

    def _keywords(self, reading: Reading, permitted: Mask | None) -> Vectors:
        """For each clause, from 0 to 1: one wordy part of a request does not drown the next."""
        scores = self.catalog.keywords.scores(reading.terms)
        if permitted is not None:
            scores *= permitted
        scores /= scores.max(axis=1, keepdims=True) + _KEYWORD_HALF
        return scores

    def _candidates(self, reading: Reading, words: Vectors, named: list[int], permitted: Mask | None) -> Rows:
        if len(self._vectors) <= 3 * SHORTLIST:
            return np.arange(len(self._vectors)) if permitted is None else np.flatnonzero(permitted)
        keywords = words.max(axis=0)
        chosen = np.zeros(len(keywords), np.bool_)
        chosen[named] = True
        allowed = np.ones_like(chosen) if permitted is None else permitted
        distances = self._shortlist.distances(reading.vectors[0])
        for ranks in (distances, 1000 - (keywords * 1000).astype(np.uint16)):
            # Ranks are small whole numbers, so counting finds the cut sooner than sorting would.
            counts = np.bincount(ranks if permitted is None else ranks[permitted], minlength=1)
            cut = counts.cumsum().searchsorted(SHORTLIST)
            chosen |= ranks <= cut if ranks is distances else ranks < cut
        return np.flatnonzero(chosen & allowed)

    @cached_property
    def _shortlist(self) -> Shortlist:
        return Shortlist(self._vectors)


def _taught_vectors(catalog: Snapshot, learned: dict[str, Sum]) -> Vectors:
    """Each tool's vector, drawn toward its examples and the requests that it has served."""
    taught = dict(catalog.taught_by_example)
    for name in learned.keys() & catalog.rows.keys():
        examples = taught.get(name, Sum(catalog.vectors[0] * 0, 0))
        taught[name] = Sum(examples.total + learned[name].total, examples.terms + learned[name].terms)
    if not taught:
        return catalog.vectors
    vectors, rows = catalog.vectors.copy(), [catalog.rows[name] for name in taught]
    totals, terms = (np.array(column, np.float32) for column in zip(*taught.values(), strict=True))
    # Requests resemble each other more than they resemble descriptions. Without taking out part of
    # what all texts share, taught tools would outrank the others on every request.
    distinctive = totals - (terms[:, None] - 0.3) * SHARED * vectors.mean(axis=0)
    vectors[rows] = unit(vectors[rows] + TAUGHT * distinctive / (terms[:, None] + 1))
    return vectors
