"""What was seen of the conversations that the provider holds, whose requests carry only the newest items."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cachetools import LRUCache

from toolsift.integrations.values import Call, Json
from toolsift.messages.conversation import parse_conversation

_REMEMBERED_CHARACTERS = 16_000_000
_OVERHEAD = 400


class Thread(NamedTuple):
    messages: list[Json]
    latest: str
    """The id to continue from. A stream keeps the id that it began with, though recovery made later replies."""
    unanswered: Sequence[Call]
    """Calls that the caller never saw, whose results the provider still expects."""


class Threads:
    def __init__(self) -> None:
        self._threads: LRUCache[str, Thread] = LRUCache(_REMEMBERED_CHARACTERS, _size)
        self._lock = threading.Lock()

    def get(self, key: str) -> Thread | None:
        with self._lock:
            return self._threads.get(key)

    def put(self, key: str, conversation: list[Any], latest: str, unanswered: Sequence[Call]) -> None:
        messages = [
            {"role": said.role, "content": said.text, "tool_calls": [{"name": name} for name in said.calls]}
            for said in parse_conversation(conversation)
        ]
        with self._lock, suppress(ValueError):  # raised for a thread larger than the whole cache
            self._threads[key] = Thread(messages, latest, unanswered)


def _size(thread: Thread) -> int:
    return _OVERHEAD + sum(_OVERHEAD + len(message["content"]) for message in thread.messages)
