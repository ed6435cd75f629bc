"""Work kept from recent calls, so that a conversation pays only for its new messages.

Nothing here affects a result. It is keyed by digests, and holds no message.
"""

from toolsift.encoders.protocol import Encoder
from toolsift.messages.features import MessageFeatures, read
from toolsift.ranking.scores import TextScores
from toolsift.runtime.cache import digest
from toolsift.runtime.memo import Memo
from toolsift.selection.result import Hit


class MessageCache:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._readings: Memo[MessageFeatures] = Memo(8192, lambda reading: len(reading.vectors))
        self.scores: Memo[TextScores] = Memo(1_500_000, lambda scores: len(scores.rows) + 200)
        self.lists: Memo[dict[int, Hit]] = Memo(20_000, lambda hits: len(hits) + 1)

    def read(self, text: str) -> MessageFeatures:
        return self._readings.get(digest(text), lambda: read(text, self._encoder))
