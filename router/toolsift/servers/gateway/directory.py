"""The tools of all the gateway's servers, under one set of names, and the search over them."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import anyio

from toolsift.catalog import parse_tool
from toolsift.catalog.mcp_servers import ServerConfig
from toolsift.errors import CatalogError, ToolsiftError
from toolsift.router import ToolRouter
from toolsift.servers.gateway.upstream import Upstream
from toolsift.tools.names import unique_names

logger = logging.getLogger("toolsift")

STARTUP_SECONDS = 20.0  # how long the first requests wait for slow servers: less than clients wait for an answer
_SHOWN = {"description", "input_schema", "annotations"}


class Listing(NamedTuple):
    upstream: Upstream
    own_name: str
    definition: dict[str, Any]


class Directory:
    def __init__(
        self,
        servers: Sequence[ServerConfig],
        make_router: Callable[[], ToolRouter],
        allow: Sequence[str],
        deny: Sequence[str],
    ) -> None:
        self.upstreams = [Upstream(server, self._relist) for server in servers]
        self._listings: dict[str, Listing] = {}
        self._make_router, self._allow, self._deny = make_router, allow, deny
        self._router: ToolRouter | None = None
        self._indexed: dict[str, Listing] = {}
        self._indexing = asyncio.Lock()
        self._changed, self._started = asyncio.Event(), asyncio.Event()

    @property
    def problems(self) -> list[str]:
        return [upstream.problem for upstream in self.upstreams if upstream.problem]

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            for upstream in self.upstreams:
                tasks.start_soon(upstream.run)
            tasks.start_soon(self._keep_indexed)
            with anyio.move_on_after(STARTUP_SECONDS):
                for upstream in self.upstreams:
                    await upstream.checked.wait()
            self._started.set()

    async def find(self, name: str) -> Listing | None:
        if name not in self._listings:
            await self._started.wait()
        return self._listings.get(name)

    async def search(self, query: str, limit: int) -> list[dict[str, Any]]:
        await self._started.wait()
        async with self._indexing:
            hits = await asyncio.to_thread((await self._current_router()).search, query, limit)
            return [self._indexed[hit.name].definition for hit in hits]

    async def _keep_indexed(self) -> None:
        """Ahead of the next search, which is where a failure shows."""
        while True:
            self._changed.clear()
            async with self._indexing:
                try:
                    await self._current_router()
                except ToolsiftError as error:
                    logger.warning("Cannot index the tools. %s", error)
            await self._changed.wait()

    async def _current_router(self) -> ToolRouter:
        # In a daemon thread: the first run compiles the model, which must delay neither a handshake nor an exit.
        router = self._router = self._router or await anyio.to_thread.run_sync(
            self._make_router, abandon_on_cancel=True
        )
        if (listings := self._listings) is not self._indexed:
            tools = [listing.definition | {"group": listing.upstream.name} for listing in listings.values()]
            await anyio.to_thread.run_sync(router.sync, tools, abandon_on_cancel=True)
            self._indexed = listings
        return router

    def _relist(self) -> None:
        # Always prefixed, so that a name never moves to another server as lists change.
        tools = {(up.name, f"{up.name}__{tool.name}"): (up, tool) for up in self.upstreams for tool in up.tools}
        self._listings = {}
        for name, ((_, real_name), (upstream, tool)) in zip(unique_names(list(tools)), tools.items(), strict=True):
            definition = {"name": name} | tool.model_dump(mode="json", by_alias=True, exclude_none=True, include=_SHOWN)
            if self._permits(name, real_name, tool.name) and _is_sound(definition):
                self._listings[name] = Listing(upstream, tool.name, definition)
        self._changed.set()

    def _permits(self, *spellings: str) -> bool:
        def matches(patterns: Sequence[str]) -> bool:
            return any(fnmatchcase(name.lower(), pattern.lower()) for name in spellings for pattern in patterns)

        return matches(self._allow or ["*"]) and not matches(self._deny)


def _is_sound(definition: dict[str, Any]) -> bool:
    try:
        parse_tool(definition)
    except CatalogError as error:
        logger.warning("Leaving out a tool. %s", error)
        return False
    return True
