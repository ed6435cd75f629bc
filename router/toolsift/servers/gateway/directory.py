"""The permitted tools of all the gateway's servers, under one set of names."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import anyio
from mcp import types
from mcp.shared.subscriptions import ServerEvent, ToolsListChanged

from toolsift.catalog.mcp.listing import is_offered
from toolsift.catalog.mcp.server import ServerConfig
from toolsift.errors import SelectionError
from toolsift.servers.gateway.rules import Rules, ServedNames, may_be_for
from toolsift.servers.gateway.upstream import Upstream
from toolsift.tools.names import unique_names

logger = logging.getLogger("toolsift")

STARTUP_SECONDS = 20.0  # how long the first requests wait for slow servers: less than clients wait for an answer
HANDSHAKE_SECONDS = 5.0  # some clients give up on a handshake after ten
_SHOWN = {"description", "input_schema", "annotations"}


class Listing(NamedTuple):
    name: str
    upstream: Upstream
    tool: types.Tool

    @property
    def definition(self) -> dict[str, Any]:
        return {"name": self.name} | self.tool.model_dump(mode="json", by_alias=True, exclude_none=True, include=_SHOWN)

    @property
    def is_read_only(self) -> bool:
        hints = self.tool.annotations
        return bool(hints and hints.read_only_hint)


class Directory:
    def __init__(
        self, servers: Sequence[ServerConfig], rules: Rules, on_change: Callable[[ServerEvent], object]
    ) -> None:
        """`on_change` hears of what changes the gateway's own lists."""
        self.upstreams = [Upstream(server, self._changed) for server in servers]
        self.listings: dict[str, Listing] = {}
        """Replaced, and never changed in place."""
        self.names = ServedNames([])
        self.pinned: list[Listing] = []
        self.serving: list[Upstream] = []
        """Those whose instructions, prompts and resources are served: not the ones that the rules shut out."""
        self.relisted = asyncio.Event()
        self._rules, self._on_change = rules, on_change
        self._every_name = ServedNames([])
        self._started_at = anyio.current_time()
        self._warned: set[str] | None = None  # None until the rules have been checked

    @property
    def problems(self) -> list[str]:
        return [upstream.problem for upstream in self.upstreams if upstream.problem]

    async def settle(self, *, briefly: bool = False) -> None:
        """Wait for servers that are starting, but only during the gateway's first seconds."""
        with anyio.CancelScope(deadline=self._started_at + (HANDSHAKE_SECONDS if briefly else STARTUP_SECONDS)):
            for upstream in self.upstreams:
                await upstream.checked.wait()

    async def find(self, name: str) -> Listing | None:
        if name not in self.listings:
            await self.settle()
        return self.listings.get(name)

    async def check_rules(self) -> None:
        """Raises SelectionError for a deny rule or a pin that surely names nothing."""
        starting = {asyncio.ensure_future(upstream.checked.wait()) for upstream in self.upstreams}
        with anyio.CancelScope(deadline=self._started_at + STARTUP_SECONDS):
            while starting and self._misses():
                _, starting = await asyncio.wait(starting, return_when=asyncio.FIRST_COMPLETED)
        for waiting in starting:
            waiting.cancel()
        if misses := self._sure_misses():
            raise SelectionError("\n".join(misses))
        for pattern in self._misses():
            logger.warning("%r matches no tool so far. It is checked again as the other servers come up.", pattern)
        self._warned = set()
        self._warn_of_rules()

    def _misses(self) -> dict[str, str]:
        return self._rules.misses(self._every_name, self.names)

    def _sure_misses(self) -> list[str]:
        listed = [upstream.name for upstream in self.upstreams if upstream.tools is not None]
        unlisted = [upstream.name for upstream in self.upstreams if upstream.tools is None]
        misses = self._misses().items()
        return [why for pattern, why in misses if not any(may_be_for(pattern, name, listed) for name in unlisted)]

    def _warn_of_rules(self) -> None:
        if self._warned is None:
            return
        warnings = self._sure_misses()
        if all(upstream.tools is not None or upstream.checked.is_set() for upstream in self.upstreams):
            warnings += self._rules.unmatched_grants(self._every_name)
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                logger.warning("%s", warning)

    def _changed(self, event: ServerEvent | None) -> None:
        pinned = self.pinned
        if isinstance(event, ToolsListChanged):
            self._relist()
        self._warn_of_rules()
        if event and (self.pinned != pinned or not isinstance(event, ToolsListChanged)):
            self._on_change(event)

    def _relist(self) -> None:
        # A server with no tools is judged as `server__`, which `server__*` names.
        stand_ins = [types.Tool(name="", input_schema={"type": "object"})]
        tools = [(up, tool) for up in self.upstreams if up.tools is not None for tool in up.tools or stand_ins]
        # Always prefixed, so that a name never moves to another server as lists change.
        names = unique_names([(up.name, f"{up.name}__{tool.name}") for up, tool in tools])
        every = [Listing(name, *pair) for name, pair in zip(names, tools, strict=True)]
        self._every_name = _names_of(every)
        permitted = [
            listing
            for listing, verdict in zip(every, self._rules.permitted(self._every_name), strict=True)
            if verdict and is_offered(listing.upstream.server, listing.tool)
        ]
        self.serving = list(dict.fromkeys(listing.upstream for listing in permitted))
        self.listings = {listing.name: listing for listing in permitted if listing.tool.name}
        self.names = _names_of(list(self.listings.values()))
        pinned = {name for pattern in self._rules.always_include for name in self.names.served(pattern)}
        self.pinned = [listing for name, listing in self.listings.items() if name in pinned]
        self.relisted.set()


def _names_of(listings: Sequence[Listing]) -> ServedNames:
    return ServedNames([(name, upstream.name, tool.name) for name, upstream, tool in listings])
