"""How well each tool fits one text."""

from functools import cached_property, lru_cache, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from toolsift.messages.features import MessageFeatures
from toolsift.ranking.catalog import IndexedCatalog
from toolsift.ranking.lessons import USED, Lessons, taught_vectors
from toolsift.ranking.shortlist import Shortlist
from toolsift.ranking.weights import weights
from toolsift.text.words import Terms
from toolsift_indexes import Vectors

Mask = npt.NDArray[np.bool_]
Rows = npt.NDArray[np.intp]

SHORTLIST = 600  # of a large catalog, about this many tools are scored for their vector, and as many for keywords
LOG_RANGE = 10.0  # a signal from 0 to 1 stands for a log-probability from minus this to 0

_TUNED_SPREAD = 0.07  # of the default model's cosines, to which another model's are scaled
_KEYWORD_HALF = 6.0  # a BM25 score this low is half noise, even as the best of its clause
_REPEAT_COSINE = 0.7
_serials = count()

MATCH, MEANING, WORDS = range(3)


class TextScores(NamedTuple):
    rows: Rows | slice
    signals: Vectors
    """From 0 to 1, for each of `rows`: the whole match, similar meaning alone, and shared words alone."""
    named: list[int]
    """The rows of the tools that the text names."""
    peak: float
    """How far the closest tool's cosine stands above the mean."""


def log_softmax(scores: npt.NDArray[Any]) -> Vectors:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    result: Vectors = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


def match_log_probs(cosines: Vectors, words: Vectors, fitted: Vectors) -> Vectors:
    """`cosines` has a row for the whole text, then for each clause if there are several; `words` for each clause."""
    whole, best_clause, keywords, own_meaning, own_keywords, own_share = fitted.tolist()
    clauses = cosines[1:] if len(cosines) > 1 else cosines
    total = log_softmax(whole * cosines[0] + best_clause * clauses.max(axis=0) + keywords * words.max(axis=0))
    if len(words) == 1:
        return total
    # Each clause has a share of its own, however many tools fit another.
    own = log_softmax(own_meaning * clauses + own_keywords * words).max(axis=0)
    best: Vectors = np.maximum(total, own + own_share * len(words))
    return best


class Ranker:
    """A catalog, with what was learned about it at one moment."""

    def __init__(self, catalog: IndexedCatalog, lessons: Lessons, *, tuned: bool) -> None:
        self.catalog, self.lessons, self.tuned = catalog, lessons, tuned and not catalog.lacks_vectors
        self.serial = next(_serials)
        self.counts = lru_cache(64)(partial(lessons.counts_by_row, catalog))
        self._taught = {} if catalog.lacks_vectors else lessons.sums_by_row(catalog)
        self.vectors = taught_vectors(catalog, self._taught)

    @cached_property
    def knows_usage(self) -> bool:
        return bool(self.lessons.counts and self.counts(USED).any())

    @property
    def is_large(self) -> bool:
        return len(self.vectors) > 3 * SHORTLIST

    def score(self, features: MessageFeatures, permitted: Mask | None) -> TextScores:
        named = self.named(features.names, permitted)
        rows, cosines, words = self.compare(features, named, permitted)
        signals = np.empty((3, words.shape[1]), np.float32)
        signals[MATCH] = match_log_probs(cosines, words, weights()["match"]) / LOG_RANGE + 1
        signals[MEANING] = 2 * cosines.max(axis=0)
        signals[WORDS] = words.max(axis=0)
        if named:  # they share the probability, so that a pasted log of names does not outrank the request
            places = named if isinstance(rows, slice) else rows.searchsorted(named)
            signals[MATCH, places] = signals[MATCH, places].clip(1 - 2 * np.log(max(len(named) - 1, 1)) / LOG_RANGE)
        return TextScores(rows, signals, named, float(signals[MEANING].max()) / 2)

    def compare(
        self, features: MessageFeatures, named: list[int], permitted: Mask | None
    ) -> tuple[Rows | slice, Vectors, Vectors]:
        """The rows worth scoring, their cosines less the mean, and their keyword scores."""
        words = self.keywords(features.terms, permitted)
        rows = self._candidates(features, words, named, permitted)
        cosines = np.vecdot(features.vectors[:, None], self.vectors[rows])  # unlike @, it wakes no threads
        if self._taught and self.tuned:
            cosines += self._repeats(features.vectors)[:, rows]
        cosines -= cosines.sum(axis=1, keepdims=True) / cosines.shape[1]
        if not self.tuned:
            cosines *= _TUNED_SPREAD / (cosines.std(axis=1, keepdims=True) + 1e-6)
        return rows, cosines, words[:, rows]

    def was_taught(self, vector: Vectors) -> bool:
        """Whether a text is much like the examples of some tool, or the requests that it has served."""
        return bool(self._taught) and bool(np.vecdot(self._taught_requests, vector).max() > _REPEAT_COSINE)

    def named(self, names: frozenset[str], permitted: Mask | None) -> list[int]:
        rows = sorted(self.catalog.lower_rows[name] for name in names if name in self.catalog.lower_rows)
        return rows if permitted is None else [row for row in rows if permitted[row]]

    def keywords(self, clauses: list[Terms], permitted: Mask | None) -> Vectors:
        """For each clause, from 0 to 1: one wordy part of a request does not drown the next."""
        scores = self.catalog.keywords.scores(clauses)
        if permitted is not None:
            scores *= permitted
        scores /= scores.max(axis=1, keepdims=True) + _KEYWORD_HALF
        return scores

    def _candidates(
        self, features: MessageFeatures, words: Vectors, named: list[int], permitted: Mask | None
    ) -> Rows | slice:
        if not self.is_large:
            return slice(None) if permitted is None else np.flatnonzero(permitted)  # a slice copies nothing
        whole, *clauses = (self._shortlist.distances(vector) for vector in features.vectors[:4])
        wordless = 1000 - (words.max(axis=0) * 1000).astype(np.uint16)
        chosen = wordless < _cut(wordless, SHORTLIST, permitted)  # not <=: most tools tie, at no shared word
        for distances, size in [(whole, SHORTLIST), *((clause, SHORTLIST // 4) for clause in clauses)]:
            chosen |= distances <= _cut(distances, size, permitted)
        chosen[named] = True
        return np.flatnonzero(chosen if permitted is None else chosen & permitted)

    def _repeats(self, vectors: Vectors) -> Vectors:
        """A text that all but repeats a tool's lessons counts for more than a word shared with another tool."""
        excess = np.zeros((len(vectors), len(self.vectors)), np.float32)
        excess[:, list(self._taught)] = (np.vecdot(vectors[:, None], self._taught_requests) - _REPEAT_COSINE).clip(0)
        return excess

    @cached_property
    def _taught_requests(self) -> Vectors:
        """Means, not directions: many different requests make a short vector, which no text repeats."""
        return np.array([total / terms for total, terms in self._taught.values()], np.float32)

    @cached_property
    def _shortlist(self) -> Shortlist:
        return Shortlist(self.vectors)


def _cut(ranks: npt.NDArray[np.uint16], size: int, permitted: Mask | None) -> int:
    """The rank that lets in `size` rows. Ranks are small whole numbers, so counting beats sorting."""
    return int(np.bincount(ranks if permitted is None else ranks[permitted]).cumsum().searchsorted(size))
