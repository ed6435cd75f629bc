"""What was seen of the conversations that the provider holds, whose requests carry only the newest items."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolsift.integrations.changes import SentTools
from toolsift.integrations.values import Call, dumps
from toolsift.messages.conversation import Message, parse_conversation
from toolsift.runtime.memo import SharedCache

_REMEMBERED_BYTES = 32 * 2**20
_OVERHEAD = 200


class Thread(NamedTuple):
    messages: list[Message]
    latest: str
    """The id to continue from. A stream may have begun under the id of a round that searched."""
    unanswered: Sequence[Call]
    """Calls that the caller never saw, whose results the provider still expects."""
    tools: SentTools | None = None


class Threads(SharedCache[Thread]):
    def __init__(self) -> None:
        super().__init__(_REMEMBERED_BYTES, _size)

    def remember(
        self, key: str, history: list[Any], latest: str, unanswered: Sequence[Call] = (), tools: SentTools | None = None
    ) -> None:
        calls = [call._replace(arguments=None) for call in unanswered]
        self.put(key, Thread(parse_conversation(history), latest, calls, tools))


def _size(thread: Thread) -> int:
    tools = len(dumps(thread.tools.given, repr)) + _OVERHEAD * len(thread.tools.defined) if thread.tools else 0
    return tools + 2 * _OVERHEAD + sum(_OVERHEAD + sys.getsizeof(message.text) for message in thread.messages)
