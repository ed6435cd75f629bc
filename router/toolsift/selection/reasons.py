"""Why a tool was bound, in words."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from toolsift.ranking import context as tracks
from toolsift.ranking.context import Context
from toolsift.ranking.scores import MEANING, WORDS, TextScores

# Each reason, its track, and the value above which the track is worth a mention.
_REASONS = (
    ("named in the text", tracks.NAMED, 0.0),
    ("similar meaning", tracks.REQUEST + MEANING, 0.1),
    ("shared words", tracks.REQUEST + WORDS, 0.15),
    ("called before", tracks.CALLED, 0.0),
    ("fits the assistant's words", tracks.REPLY, 0.7),
    ("fits a result", tracks.RESULT, 0.4),
    ("named in a result", tracks.RESULT_NAMED, 0.2),
    ("fits the system prompt", tracks.SYSTEM, 0.7),
    ("fits the context", tracks.CONTEXT, 0.7),
)
_TRACKS = np.array([track for _, track, _ in _REASONS])[:, None]
_LEAST = np.array([least for _, _, least in _REASONS], np.float32)[:, None]
_BITS = 1 << np.arange(len(_REASONS))


def reasons_for(context: Context, rows: Sequence[int]) -> list[str]:
    return [
        _worded(bits, "often needed at this point")
        for bits in (_BITS @ (context.tracks[_TRACKS, rows] > _LEAST)).tolist()
    ]


def reason_in(scores: TextScores, row: int, place: int) -> str:
    """For one text alone."""
    values = [row in scores.named, scores.signals[MEANING, place], scores.signals[WORDS, place]]
    return _worded(int(_BITS[:3] @ (np.array(values) > _LEAST[:3, 0])), "among the closest")


@cache
def _worded(bits: int, otherwise: str) -> str:
    return ", ".join(reason for bit, (reason, _, _) in enumerate(_REASONS) if bits >> bit & 1) or otherwise
