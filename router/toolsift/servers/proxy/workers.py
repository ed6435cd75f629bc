"""The proxy's work in threads, arranged so that what is slow for one caller never holds up another."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import anyio.to_thread
from cachetools import LRUCache

from toolsift.integrations.values import Json, dumps, without
from toolsift.runtime.cache import digest

T = TypeVar("T")

logger = logging.getLogger("toolsift")

_KNOWN_TOOL_BYTES = 16 * 2**20
_ENTRY_BYTES = 500
_THREADS_FOR_NEW_LISTS = 32
_WAITING_LESSON_BYTES = 32 * 2**20


class _KnownTools(NamedTuple):
    tools: list[Any]
    size: int


class ToolLists:
    """Embedding a new list of tools can take seconds. Requests with the same list wait for that without a thread."""

    def __init__(self) -> None:
        self._known: LRUCache[str, _KnownTools] = LRUCache(_KNOWN_TOOL_BYTES, lambda known: known.size)
        self._embedding: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._new_list_threads = anyio.CapacityLimiter(_THREADS_FOR_NEW_LISTS)

    async def route(self, body: Json, start: Callable[[Json], T]) -> T:
        tools = body.get("tools")
        if not (tools and isinstance(tools, list)):
            return await anyio.to_thread.run_sync(start, body)
        text = dumps(tools)
        key = digest(text)
        if (known := self._known.get(key)) is None:
            async with self._embedding.setdefault(key, asyncio.Lock()):
                if (known := self._known.get(key)) is None:
                    body["tools"] = [*map(_without_own_name, tools)]
                    started = await anyio.to_thread.run_sync(start, body, limiter=self._new_list_threads)
                    with suppress(ValueError):  # raised for a list larger than the whole cache
                        self._known[key] = _KnownTools(body["tools"], len(text) + _ENTRY_BYTES)
                    return started
        body["tools"] = known.tools  # open streams share one copy
        del tools, text  # and so does a burst of requests that wait for a thread
        return await anyio.to_thread.run_sync(start, body)


def _without_own_name(tool: Any) -> Any:
    """Permissions judge a tool by its `original_name`, so a client cannot be let to give one."""
    if not isinstance(tool, dict):
        return tool
    inner = {key: without(value, "original_name") for key, value in tool.items() if isinstance(value, dict)}
    return without(tool | inner, "original_name")


class LessonQueue:
    """Learns in one thread of its own. While the index is stuck, lessons past a limit are dropped."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "toolsift-learning")
        self._waiting_bytes = 0

    def add(self, lesson: Callable[[], None], size: int) -> bool:
        """`size` is that of the request, which the lesson keeps alive. Whether it was taken."""
        if self._waiting_bytes > _WAITING_LESSON_BYTES:
            return False
        size += 20 * _ENTRY_BYTES
        self._waiting_bytes += size

        def done(learning: asyncio.Future[None]) -> None:
            self._waiting_bytes -= size
            if not learning.cancelled() and (error := learning.exception()):
                logger.warning("Learning failed (%s).", type(error).__name__)

        asyncio.get_running_loop().run_in_executor(self._thread, lesson).add_done_callback(done)
        return True

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
