"""Whether a step needs tools at all, given what the catalog can do."""

from collections.abc import Sequence

from toolsift.messages.conversation import Message
from toolsift.messages.smalltalk import is_small_talk
from toolsift.ranking.reader import Reader

_PLAINLY_A_TASK = 0.9
_UNTUNED_PEAK = 0.8  # another model's cosines are scaled to one spread, which gives any text a peak


def needs_no_tools(messages: Sequence[Message], end: int, reader: Reader) -> bool:
    """For the step that follows the first `end` messages."""
    while end and messages[end - 1].role == "system":
        end -= 1
    if not end or messages[end - 1].role != "user":
        return False
    if not (text := messages[end - 1].text).strip():
        return end == 1
    features, scores, _, parts, _ = reader.request(text)
    if features.intent.task > _PLAINLY_A_TASK or scores.named or reader.ranker.was_taught(features.vectors[0]):
        return False
    peak = scores.peak if reader.ranker.tuned else _UNTUNED_PEAK * scores.peak
    return is_small_talk(messages[:end], parts, features.intent, peak)
