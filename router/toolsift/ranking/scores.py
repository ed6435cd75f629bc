"""How well each tool fits one message. docs/ranking.md shows what each signal is worth."""

from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from toolsift.encoders.protocol import unit
from toolsift.messages.features import MessageFeatures
from toolsift.ranking.catalog import IndexedCatalog
from toolsift.ranking.shortlist import Shortlist
from toolsift_indexes import Sum, Vectors

Mask = npt.NDArray[np.bool_]
Rows = npt.NDArray[np.intp]

# The weight of each signal.
WHOLE = 0.42  # the meaning of the whole message
CLAUSE = 0.2  # the meaning of the clause that fits the tool best
KEYWORDS = 4.0
GROUP = 0.6  # how well the tool's siblings fit
LOOKUP = 5.5  # the tool finds ids, and its likely siblings need one
ALONE = 1.5  # what a clause's own choice loses, for each clause that there is

TAUGHT = 2.4  # how far requests draw a tool's vector
SHARED = 0.55  # how much of what all texts have in common is first taken out of them

SHORTLIST = 600  # of a large catalog, about this many tools are scored for their vector, and as many for keywords

_TEMPERATURE = 0.04
_TUNED_SPREAD = 0.07  # of the default model's cosines, to which another model's are scaled
_KEYWORD_HALF = 6.0  # a BM25 score this low is half noise, even as the best of its clause
_serials = count()


class TextScores(NamedTuple):
    rows: Rows
    chances: Vectors
    """The logarithm of the chance that the message needs each row's tool."""
    signals: npt.NDArray[np.uint8]
    """A bit for each of `SIGNALS` that spoke for the tool."""
    peak: float = 0.0
    """How far the closest tool's cosine stands above the mean; 1 if the message names a tool."""


SIGNALS = ("named in the text", "similar meaning", "shared words", "finds ids for its group")
_NAMED, _MEANING, _WORDS, _FINDS = np.array([1, 2, 4, 8], np.uint8)


def log_softmax(scores: npt.NDArray[Any]) -> Vectors:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    result: Vectors = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


class Ranker:
    def __init__(self, catalog: IndexedCatalog, learned: dict[str, Sum], *, tuned: bool) -> None:
        self.catalog, self.learned, self._tuned = catalog, learned, tuned
        self.serial = next(_serials)
        self._vectors = _taught_vectors(catalog, learned)

    def score(self, reading: MessageFeatures, permitted: Mask | None) -> TextScores:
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
        return TextScores(rows, total, signals, 1.0 if named else float(cosines.max()))

    def _keywords(self, reading: MessageFeatures, permitted: Mask | None) -> Vectors:
        """For each clause, from 0 to 1: one wordy part of a request does not drown the next."""
        scores = self.catalog.keywords.scores(reading.terms)
        if permitted is not None:
            scores *= permitted
        scores /= scores.max(axis=1, keepdims=True) + _KEYWORD_HALF
        return scores

    def _candidates(self, reading: MessageFeatures, words: Vectors, named: list[int], permitted: Mask | None) -> Rows:
        if len(self._vectors) <= 3 * SHORTLIST:
            return np.arange(len(self._vectors)) if permitted is None else np.flatnonzero(permitted)
        whole, *clauses = (self._shortlist.distances(vector) for vector in reading.vectors[:4])
        wordless = 1000 - (words.max(axis=0) * 1000).astype(np.uint16)
        chosen = wordless < _cut(wordless, SHORTLIST, permitted)  # not <=: most tools tie, at no shared word
        for distances, size in [(whole, SHORTLIST), *((clause, SHORTLIST // 4) for clause in clauses)]:
            chosen |= distances <= _cut(distances, size, permitted)
        chosen[named] = True
        return np.flatnonzero(chosen if permitted is None else chosen & permitted)

    @cached_property
    def _shortlist(self) -> Shortlist:
        return Shortlist(self._vectors)


def _cut(ranks: npt.NDArray[np.uint16], size: int, permitted: Mask | None) -> int:
    """The rank that lets in `size` rows. Ranks are small whole numbers, so counting beats sorting."""
    return int(np.bincount(ranks if permitted is None else ranks[permitted]).cumsum().searchsorted(size))


def _taught_vectors(catalog: IndexedCatalog, learned: dict[str, Sum]) -> Vectors:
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
    # A first request loses less of it, since the mean of a few is diluted by noise already.
    distinctive = totals - (terms[:, None] - 0.3) * SHARED * vectors.mean(axis=0)
    vectors[rows] = unit(vectors[rows] + TAUGHT * distinctive / (terms[:, None] + 1))
    return vectors
