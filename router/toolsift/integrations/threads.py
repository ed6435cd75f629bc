"""What was seen of the conversations that the provider holds, whose requests carry only the newest items."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cachetools import LRUCache

from toolsift.integrations.values import Call, dumps
from toolsift.messages.conversation import Message, parse_conversation
from toolsift.runtime.locks import Lock

_REMEMBERED_BYTES = 32 * 2**20
_OVERHEAD = 200


class SentTools(NamedTuple):
    """The routed tools of a conversation, by name."""

    opening: tuple[str, ...]
    """In the top-level list."""
    callable: tuple[str, ...]
    defined: frozenset[str]
    """At the top or inline, callable or not."""
    given: Sequence[Any] = ()
    """The caller's own tools, if the provider takes them only with the first request."""

    @classmethod
    def opening_with(cls, names: Sequence[str]) -> "SentTools":
        return cls(tuple(names), tuple(names), frozenset(names))


class Thread(NamedTuple):
    messages: list[Message]
    latest: str
    """The id to continue from. A stream may have begun under the id of a round that searched."""
    unanswered: Sequence[Call]
    """Calls that the caller never saw, whose results the provider still expects."""
    tools: SentTools | None = None


class Threads:
    def __init__(self) -> None:
        self._threads: LRUCache[str, Thread] = LRUCache(_REMEMBERED_BYTES, _size)
        self._lock = Lock()

    def get(self, key: str) -> Thread | None:
        with self._lock:
            return self._threads.get(key)

    def put(
        self, key: str, conversation: list[Any], latest: str, unanswered: Sequence[Call], tools: SentTools | None = None
    ) -> None:
        thread = Thread(
            parse_conversation(conversation), latest, [call._replace(arguments=None) for call in unanswered], tools
        )
        with self._lock, suppress(ValueError):  # raised for a thread larger than the whole cache
            self._threads[key] = thread


def _size(thread: Thread) -> int:
    tools = len(dumps(thread.tools.given, repr)) + _OVERHEAD * len(thread.tools.defined) if thread.tools else 0
    return tools + 2 * _OVERHEAD + sum(_OVERHEAD + sys.getsizeof(message.text) for message in thread.messages)
