"""Scores a conversation's texts against one catalog, each text once."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toolsift.encoders.offline import OfflineEncoder
from toolsift.encoders.protocol import Encoder
from toolsift.errors import ModelError
from toolsift.messages.features import MessageFeatures, read
from toolsift.messages.request import Parts, split_request
from toolsift.ranking.scores import WORDS, Mask, Ranker, TextScores
from toolsift.runtime.cache import digest
from toolsift.runtime.faults import Faults
from toolsift.runtime.memo import Memo
from toolsift.text.clauses import condense
from toolsift.text.words import terms, tidy

CLEAR = 0.245  # the peak of a message that plainly points at a tool
LIFTED_BY_A_RESULT = 3  # tools: a result is untrusted text, and must not flush the list

_CONTEXT_CHARACTERS = 600
_RESULT_WORDS = 40
_WORD = re.compile(r"\b[^\W\d]{3,40}\b")
_IDENTIFIER = re.compile(r"\w[\w.\-]{2,127}")


class Request(NamedTuple):
    """A user's message."""

    features: MessageFeatures
    scores: TextScores
    substance: float
    """From 0 for a "yes" or a bare detail, to 1 for a request that stands on its own."""
    parts: Parts
    context: TextScores | None


class MessageCache:
    """Work kept from recent calls. Nothing here affects a result. It is keyed by digests, and holds no message."""

    def __init__(self) -> None:
        self.features: Memo[MessageFeatures] = Memo(16 * 2**20, lambda features: features.vectors.nbytes + 1000)
        self.scores: Memo[TextScores] = Memo(24 * 2**20, lambda scores: 2 * scores.signals.nbytes + 1000)


class Reader:
    """For one call. If the encoder fails, the rest of the call goes by keywords, and none of it is kept."""

    def __init__(
        self, ranker: Ranker, permitted: Mask | None, encoder: Encoder, cache: MessageCache, faults: Faults
    ) -> None:
        self.ranker, self.permitted = ranker, permitted
        self.permissions_key = None if permitted is None else digest(np.packbits(permitted).tobytes())
        self.degraded = ranker.catalog.lacks_vectors
        self._encoder, self._cache, self._faults = encoder, cache, faults
        self._requests: dict[str, Request] = {}

    def read(self, text: str) -> tuple[MessageFeatures, TextScores]:
        if not self.degraded:
            key = digest(text)
            try:
                features = self._cache.features.get(key, lambda: self._embed(text))
            except ModelError as error:
                self._faults.report("encoder", "Ranking by keywords until the encoder is back.", error)
                self.degraded = True
            else:
                scope = (self.ranker.serial, self.permissions_key, key)
                return features, self._cache.scores.get(scope, lambda: self.ranker.score(features, self.permitted))
        features = read(text, OfflineEncoder(self.ranker.vectors.shape[1]))
        return features, self.ranker.score(features, self.permitted)

    def permits(self, row: int) -> bool:
        return self.permitted is None or bool(self.permitted[row])

    def permitted_rows(self) -> Sequence[int]:
        if self.permitted is None:
            return range(len(self.ranker.catalog.names))
        rows: list[int] = np.flatnonzero(self.permitted).tolist()
        return rows

    def request(self, text: str) -> Request:
        if text not in self._requests:
            request, context = parts = split_request(tidy(text))
            features, scores = self.read(request or context)
            clarity = 2 * float(scores.signals[WORDS].max()) if self.degraded else scores.peak / CLEAR
            substance = 1.0 if scores.named else min(1, 1.5 * features.intent.task) * min(1, clarity)
            around = self.read(condense(context, _CONTEXT_CHARACTERS))[1] if request and context else None
            self._requests[text] = Request(features, scores, substance * (1 if request else 0.5), parts, around)
        return self._requests[text]

    def result(self, text: str) -> tuple[dict[int, float], list[int]]:
        """The few tools that share its first words, with their scores, and the few that it names."""
        first_words = list(dict.fromkeys(_WORD.findall(text)))[:_RESULT_WORDS]
        [words] = self.ranker.keywords([terms(tidy(" ".join(first_words)))], self.permitted)
        best = np.argpartition(-words, min(LIFTED_BY_A_RESULT, len(words) - 1))[:LIFTED_BY_A_RESULT]
        marked = (
            name.rstrip(".-").lower() for name in _IDENTIFIER.findall(text) if not name[1:].islower() or "_" in name
        )
        named = self.ranker.named(frozenset(marked), self.permitted)
        return dict(zip(best.tolist(), words[best].tolist(), strict=True)), named[:LIFTED_BY_A_RESULT]

    def _embed(self, text: str) -> MessageFeatures:
        features = read(text, self._encoder)
        self._faults.recovered("encoder")
        return features
