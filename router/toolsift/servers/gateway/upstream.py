"""One server behind the gateway: kept connected, its list of tools kept current."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import anyio
from mcp import Client
from mcp.client import MCPMessage, SendNext
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import CLIENT_CAPABILITIES_META_KEY, Tool, ToolListChangedNotification
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolsift.catalog.mcp_servers import TIMEOUT, ServerConfig, connect, list_tools, server_failure
from toolsift.errors import ToolsiftError

logger = logging.getLogger("toolsift")

Result = TypeVar("Result")

POLL_SECONDS = 60.0  # not every server announces a change, or its own death
ON_BEHALF = "toolsift/capabilities"
"""In a request's `_meta`: the capabilities to declare in place of the gateway's own."""


class UpstreamError(ToolsiftError):
    """A server is down, silent, or refused a request."""


class Upstream:
    def __init__(self, server: ServerConfig, on_change: Callable[[], None]) -> None:
        self.name = server.name
        self.tools: list[Tool] = []
        """As last listed. They stay while the server is down, and a call to one tries to reach it."""
        self.problem: str | None = f"MCP server {server.name!r} is still starting"
        self.checked = asyncio.Event()
        """Clear while it is not known whether the server is up."""
        self._server, self._on_change = server, on_change
        self._client: Client | None = None
        self._due = asyncio.Event()
        self._requests = 0

    async def run(self) -> None:
        delay = 1.0
        while True:
            try:
                await self._follow()
            except Exception as error:
                delay = min(delay * 2, POLL_SECONDS) if self.problem else 1.0
                if (problem := str(server_failure(self._server, error))) != self.problem:
                    logger.warning("%s", problem)
                self.problem = problem
            self.checked.set()
            await self._until_due(delay)

    async def request(self, send: Callable[[Client], Awaitable[Result]]) -> Result:
        """Await `send(client)`. It is sent again only if the server says that it did not run."""
        try:
            with suppress(SessionNotFoundError):  # the server has restarted
                return await self._send(send)
            return await self._send(send)
        except ConnectionClosedError as error:
            raise UpstreamError(f"MCP server {self.name!r} went away. The call may or may not have run.") from error
        except MCPError as error:
            raise UpstreamError(f"MCP server {self.name!r} answered: {error}") from error
        except ValueError as error:
            raise UpstreamError(f"MCP server {self.name!r} sent a malformed result.") from error

    async def _send(self, send: Callable[[Client], Awaitable[Result]]) -> Result:
        await self.checked.wait()
        if self._client is None:
            self._check_now()
            await self.checked.wait()
        if self._client is None:
            raise UpstreamError(f"{self.problem}. Nothing was run.")
        self._requests += 1
        try:
            return await send(self._client)
        except (ConnectionClosedError, SessionNotFoundError):
            self._check_now()
            raise
        finally:
            self._requests -= 1

    async def _follow(self) -> None:
        # Whether a result fits its tool's schema is not for a go-between to judge.
        options: dict[str, Any] = {"validate_tool_results": False, "middleware": [_on_behalf]}
        async with (
            connect(self._server, message_handler=self._notified, **options) as client,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(self._listen, client)
            try:
                while True:
                    await self._list(client)
                    self._client, self.problem = client, None
                    self.checked.set()
                    await self._until_due(POLL_SECONDS)
            finally:
                self._client = None
                self.checked.clear()

    async def _list(self, client: Client) -> None:
        try:
            with anyio.fail_after(TIMEOUT):
                tools = await list_tools(client)
        except Exception:
            if self._requests:  # it may only be busy, and reconnecting would cut their work short
                return
            raise
        if tools != self.tools:
            self.tools = tools
            self._on_change()

    async def _listen(self, client: Client) -> None:
        """Since the protocol of 2026-07-28, a server announces changes only to those who ask."""
        tools = client.server_capabilities.tools
        while client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            with suppress(MCPError, SubscriptionLost):
                async with client.listen(tools_list_changed=True) as changes:
                    self._due.set()
                    async for _ in changes:
                        self._due.set()
            self._due.set()
            await anyio.sleep(POLL_SECONDS)

    async def _notified(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._due.set()

    def _check_now(self) -> None:
        self.checked.clear()
        self._due.set()

    async def _until_due(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._due.wait()
        self._due.clear()


async def _on_behalf(message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    if ON_BEHALF in message.meta:
        declared = message.meta[ON_BEHALF] if CLIENT_CAPABILITIES_META_KEY in message.meta else None
        message = message.with_meta({ON_BEHALF: None, CLIENT_CAPABILITIES_META_KEY: declared})
    return await call_next(message)
