"""The search over the gateway's directory."""

import asyncio
import logging
import re
from collections.abc import Callable
from typing import TypeVar

import anyio

from toolsift.errors import ToolsiftError
from toolsift.router import ToolRouter
from toolsift.selection.result import Hit
from toolsift.selection.search import fits
from toolsift.servers.gateway.directory import Directory, Listing
from toolsift.tools.patterns import is_glob

logger = logging.getLogger("toolsift")

Result = TypeVar("Result")

_EXIT_SECONDS = 10.0
_WORD = re.compile(r"[\w-]+(?:[./:][\w-]+)*")
_IDENTIFIER = re.compile(r"\w[_./:-]\w|[a-z][A-Z]")


class DirectorySearch:
    def __init__(self, directory: Directory, make_router: Callable[[], ToolRouter]) -> None:
        self._directory, self._make_router = directory, make_router
        self._router: ToolRouter | None = None
        self._indexed: dict[str, Listing] = {}
        self._indexing = asyncio.Lock()

    async def search(self, query: str, limit: int) -> tuple[list[Listing], bool]:
        """The tools that the query names, however many, and then the closest. Also whether any clearly fits."""
        await self._directory.settle()
        listings, words = self._directory.listings, _WORD.findall(query)
        if words and all(word in listings for word in words):  # this needs no model, so it cannot wait or fail
            return [listings[word] for word in dict.fromkeys(words)], True
        found = {name: listings[name] for name in self._named(query, words)[: max(limit, len(words))]}
        any_fits = bool(found)
        if len(found) < limit:
            async with self._indexing:
                hits, best_fits = await asyncio.to_thread(_closest, await self._current_router(), query, limit)
                ranked = {hit.name: self._indexed[hit.name] for hit in hits}
            found, any_fits = dict(list((found | ranked).items())[:limit]), any_fits or best_fits
        return list(found.values()), any_fits

    def _named(self, query: str, words: list[str]) -> list[str]:
        """In a sentence, a plain word such as "search" is not taken for the tool of that name."""
        names = self._directory.names
        if not all(map(names.find, words)):
            words = [word for word in words if _IDENTIFIER.search(word)]
        whole = [] if is_glob(query) else [query.strip()]
        return list(dict.fromkeys(name for word in whole + words for name in names.served(word)))

    async def keep_indexed(self) -> None:
        """Ahead of the next search, which is where a failure shows."""
        while True:
            self._directory.relisted.clear()
            async with self._indexing:
                try:
                    await self._current_router()
                except ToolsiftError as error:
                    logger.warning("Cannot index the tools. %s", error)
            await self._directory.relisted.wait()

    async def _current_router(self) -> ToolRouter:
        router = self._router = self._router or await _in_background(self._make_router)
        if (listings := self._directory.listings) is not self._indexed:
            tools = [listing.definition | {"group": listing.upstream.name} for listing in listings.values()]
            await _in_background(lambda: router.sync(tools))
            self._indexed = listings
        return router


def _closest(router: ToolRouter, query: str, limit: int) -> tuple[list[Hit], bool]:
    step = router.step(())
    return step.search(query, limit), step.available > 0 and fits(query, step.reader)


async def _in_background(work: Callable[[], Result]) -> Result:
    """In a daemon thread: the first run compiles the model, which must not hold up an exit for long."""
    running = asyncio.ensure_future(anyio.to_thread.run_sync(work, abandon_on_cancel=True))
    try:
        return await asyncio.shield(running)
    finally:
        # Python aborts if it exits while a thread is inside ONNX Runtime, so short work is left to finish.
        with anyio.CancelScope(shield=True):
            await asyncio.wait([running], timeout=_EXIT_SECONDS)
        running.cancel()
