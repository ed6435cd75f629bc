"""Work kept from recent calls, so that a conversation pays only for its new messages.

Nothing here affects a result. It is keyed by digests, and holds no message.
"""

from toolsift.cache import digest
from toolsift.encoders.protocol import Encoder
from toolsift.memo import Memo
from toolsift.ranking import Scores
from toolsift.reading import Reading, read
from toolsift.selection import Hit


class Recent:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._readings: Memo[Reading] = Memo(8192, lambda reading: len(reading.vectors))
        self.scores: Memo[Scores] = Memo(1_500_000, lambda scores: len(scores.rows) + 200)
        self.lists: Memo[dict[int, Hit]] = Memo(20_000, lambda hits: len(hits) + 1)

    def read(self, text: str) -> Reading:
        return self._readings.get(digest(text), lambda: read(text, self._encoder))
