"""One server behind the gateway: kept connected, its list of tools kept current."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import anyio
from mcp import Client, types
from mcp.client import MCPMessage, SendNext
from mcp.client.oauth import OAuthError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.subscriptions import PromptsListChanged, ResourcesListChanged, ServerEvent, ToolsListChanged
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolsift.catalog.mcp.connection import TIMEOUT, cause_of, connect, describe_failure
from toolsift.catalog.mcp.listing import list_tools
from toolsift.catalog.mcp.oauth import SignIn
from toolsift.catalog.mcp.server import ServerConfig
from toolsift.errors import ToolsiftError
from toolsift.servers.gateway.questions import Questions

logger = logging.getLogger("toolsift")

Result = TypeVar("Result")

POLL_SECONDS = 60.0  # not every server announces a change, or its own death
ON_BEHALF = "toolsift/capabilities"
"""In a request's `_meta`: the capabilities to declare in place of the gateway's own."""


class UpstreamError(ToolsiftError):
    """A server is down, silent, or refused a request."""

    def __init__(self, message: str, code: int = types.INTERNAL_ERROR) -> None:
        super().__init__(message)
        self.code = code


class Upstream:
    def __init__(self, server: ServerConfig, on_change: Callable[[ServerEvent | None], None]) -> None:
        """`on_change` is told which list changed, or None when the server fails."""
        self.name, self.server = server.name, server
        self.tools: list[types.Tool] | None = None
        """As last listed. They stay while the server is down, and a call to one tries to reach it."""
        self.instructions: str | None = None
        self.capabilities = types.ServerCapabilities()
        self.questions = Questions(server.name)
        self.checked = asyncio.Event()
        """Clear while it is not known whether the server is up."""
        self._on_change = on_change
        self._failure: str | None = f"MCP server {server.name!r} is still starting"
        self._sign_in = SignIn(server)
        self._client: Client | None = None
        self._due = asyncio.Event()
        self._requests = 0
        self._abilities: dict[str, Any] = {}
        self._declared: dict[str, Any] | None = None
        """What the handshake said that we can answer. None if there was no handshake."""

    @property
    def problem(self) -> str | None:
        waiting = self._failure and self._sign_in.waiting
        return f"MCP server {self.name!r} waits for the user to sign in, in a browser" if waiting else self._failure

    def declare(self, abilities: dict[str, Any]) -> None:
        """Say which questions the gateway's clients answer. A server that was told otherwise is started again."""
        self._abilities = abilities
        if self._client and self._is_misinformed():
            self._check_now()
        elif self._client:
            self._due.set()  # its list may depend on them

    async def run(self) -> None:
        delay = 1.0
        while True:
            try:
                await self._follow()
            except Exception as error:
                delay = min(delay * 2, POLL_SECONDS) if self._failure else 1.0
                if (failure := describe_failure(self.server, error)) != self._failure:
                    logger.warning("%s", failure)
                self._failure = failure
                self.checked.set()
                self._on_change(None)
                await self._until_due(delay)

    async def request(self, send: Callable[[Client], Awaitable[Result]]) -> Result:
        """Await `send(client)`. It is sent again only if the server says that it did not run."""
        try:
            with suppress(SessionNotFoundError):  # the server has restarted
                return await self._send(send)
            return await self._send(send)
        except ConnectionClosedError as error:
            raise UpstreamError(
                f"MCP server {self.name!r} went away ({cause_of(self.server, error)}). "
                "The call may or may not have run."
            ) from None
        except OAuthError as error:
            raise UpstreamError(describe_failure(self.server, error)) from None
        except MCPError as error:
            answer = self.server.secrets.hide(error.message)
            raise UpstreamError(f"MCP server {self.name!r} answered: {answer}", error.code) from None
        except ValueError:
            raise UpstreamError(f"MCP server {self.name!r} sent a malformed result.") from None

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
        """Returns when the server must be told of other abilities."""
        self._declared = None
        async with (
            connect(
                self.server,
                self._sign_in,
                middleware=[self._on_behalf],
                message_handler=self._notified,
                sampling_callback=self.questions.sample,
                elicitation_callback=self.questions.elicit,
                validate_tool_results=False,  # whether a result fits its schema is not for a go-between to judge
            ) as client,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(self._listen, client)
            try:
                while True:
                    tools = await self._list(client)
                    if self._is_misinformed() and not self._requests:
                        break
                    self._publish(client, tools)
                    await self._until_due(POLL_SECONDS)
            finally:
                self._client = None
                self.checked.clear()
            tasks.cancel_scope.cancel()

    def _is_misinformed(self) -> bool:
        return self._declared is not None and self._declared.keys() != self._abilities.keys()

    async def _list(self, client: Client) -> list[types.Tool] | None:
        try:
            with anyio.fail_after(TIMEOUT):
                return await list_tools(client)
        except Exception:
            if self._requests:  # it may only be busy, and reconnecting would cut their work short
                return self.tools
            raise

    def _publish(self, client: Client, tools: list[types.Tool] | None) -> None:
        events: list[ServerEvent] = [ToolsListChanged()] if tools != self.tools else []
        if self._failure:  # it has just come up
            events += [PromptsListChanged()] if client.server_capabilities.prompts else []
            events += [ResourcesListChanged()] if client.server_capabilities.resources else []
        self.tools, self.instructions, self.capabilities = tools, client.instructions, client.server_capabilities
        self._client, self._failure = client, None
        self.checked.set()
        for event in events:
            self._on_change(event)

    async def _listen(self, client: Client) -> None:
        """Since the protocol of 2026-07-28, a server announces changes only to those who ask."""
        offers = {kind: getattr(client.server_capabilities, kind) for kind in ("tools", "prompts", "resources")}
        wanted: dict[str, Any] = {f"{kind}_list_changed": True for kind, on in offers.items() if on and on.list_changed}
        while client.protocol_version in MODERN_PROTOCOL_VERSIONS and wanted:
            with suppress(MCPError, SubscriptionLost):
                async with client.listen(**wanted) as changes:
                    self._due.set()
                    async for _ in changes:
                        pass  # each also reaches `_notified`
            self._due.set()
            await anyio.sleep(POLL_SECONDS)

    async def _notified(self, message: object) -> None:
        match message:
            case types.ToolListChangedNotification():
                self._due.set()
            case types.PromptListChangedNotification():
                self._on_change(PromptsListChanged())
            case types.ResourceListChangedNotification():
                self._on_change(ResourcesListChanged())

    async def _on_behalf(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        """Middleware. Servers offer some tools only to a client that can answer their questions."""
        if message.method == "initialize":
            self._declared = self._abilities
            message = replace(message, params={**message.params, "capabilities": self._declared})
        elif types.CLIENT_CAPABILITIES_META_KEY in message.meta:
            message = message.with_meta(
                {types.CLIENT_CAPABILITIES_META_KEY: message.meta.get(ON_BEHALF, self._abilities)}
            )
        return await call_next(message.with_meta({ON_BEHALF: None}) if ON_BEHALF in message.meta else message)

    def _check_now(self) -> None:
        self.checked.clear()
        self._due.set()

    async def _until_due(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._due.wait()
        self._due.clear()
