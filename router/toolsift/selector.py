"""Every decision about which tools a turn binds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from toolsift.conversation import Message
from toolsift.ranking import Ranker
from toolsift.reading import Reading
from toolsift.rules import Mask
from toolsift.selection import Hit
from toolsift_indexes import Vectors


@dataclass(frozen=True)
class Selector:
    ranker: Ranker
    read: Callable[[str], Reading]
    permitted: Mask | None

    def is_small_talk(self, messages: Sequence[Message]) -> bool:
        said = [message for message in messages if message.role == "user"]
        return bool(said) and self.read(said[-1].text).small_talk > 0.5

    def rank(self, messages: Sequence[Message], room: int) -> dict[int, Hit]:
        end = max((at for at, message in enumerate(messages) if message.role == "user"), default=-1)
        recent = [message for message in messages[: end + 1] if message.text][-7:]
        if not recent:
            return {}
        scores = np.max(
            [self.ranker.score(self.read(m.text), self.permitted) - back for back, m in enumerate(reversed(recent))],
            axis=0,
        )
        return self._hits(scores, room)

    def search(self, text: str, count: int) -> dict[int, Hit]:
        return self._hits(self.ranker.score(self.read(text), self.permitted), count)

    def _hits(self, scores: Vectors, count: int) -> dict[int, Hit]:
        rows = [row for row in np.argsort(-scores, kind="stable")[:count].tolist() if scores[row] > -1e3]
        return {row: Hit(self.ranker.catalog.names[row], float(np.exp(scores[row])), "similar meaning") for row in rows}
