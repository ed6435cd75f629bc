"""Connect to one server of a config, and say why that failed."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import anyio
import httpx2
from mcp import Client
from mcp.client.oauth import OAuthError
from mcp.client.stdio import stdio_client
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from toolsift.catalog.mcp.listing import ListMender
from toolsift.catalog.mcp.oauth import SignIn
from toolsift.catalog.mcp.remote import WRONG_TRANSPORT, Remote, headers_of, status_line
from toolsift.catalog.mcp.server import ServerConfig
from toolsift.errors import CatalogError

TIMEOUT = 120.0  # seconds; npx and uvx download a server the first time that they run it


@asynccontextmanager
async def connect(
    server: ServerConfig, sign_in: SignIn, *, timeout: float = TIMEOUT, middleware: Sequence[Any] = (), **options: Any
) -> AsyncIterator[Client]:
    """A client of the server, made with `options`. Raises TimeoutError if it is not up within `timeout`."""
    middleware = [*middleware, ListMender(server.name)]
    with server.secrets.hidden_from_logs(), anyio.fail_after(timeout) as scope:
        async with AsyncExitStack() as stack:
            if server.is_remote:
                remote = Remote(server, await headers_of(server), sign_in)
                client = await _enter_remote(remote, stack, middleware=[*middleware, remote.with_status], **options)
            else:
                client = await _enter_process(server, stack, middleware=middleware, **options)
            scope.deadline = math.inf
            yield client


async def _enter_process(server: ServerConfig, stack: AsyncExitStack, **options: Any) -> Client:
    transport = stdio_client(server.process(), errlog=stack.enter_context(server.secrets.child_stderr()))
    try:
        return await stack.enter_async_context(Client(transport, **options))
    except OSError as error:  # its own message quotes the command as it was filled in
        raise CatalogError(f"cannot run {server.program!r}: {error.strerror}") from None


async def _enter_remote(remote: Remote, stack: AsyncExitStack, **options: Any) -> Client:
    """As editors do, try the other transport if the server refuses the first."""
    failures = []
    for sse in (remote.prefers_sse, not remote.prefers_sse):
        try:
            return await stack.enter_async_context(Client(remote.transport(sse=sse), **options))
        except Exception as error:
            if remote.status not in WRONG_TRANSPORT:
                raise
            failures.append(error)
    raise failures[0]


def describe_failure(server: ServerConfig, error: BaseException) -> str:
    return f"MCP server {server.name!r} failed: {cause_of(server, error)}"


def cause_of(server: ServerConfig, error: BaseException) -> str:
    """One line, with no secret in it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case TimeoutError():
            return "it did not answer in time"
        case ValidationError():  # its message quotes a part of the input, and a part of a secret is not recognised
            return "it sent a malformed answer"
        case httpx2.HTTPStatusError():
            return status_line(error.response.status_code)
        case ConnectionClosedError() if error.__cause__:
            return cause_of(server, error.__cause__)
        case ConnectionClosedError() if not server.is_remote:
            return "it exited. What it printed is on stderr"
        case OAuthError():
            refusal = getattr(error, "__notes__", [status_line(401)])[-1]
            text = f"{refusal} (OAuth: {error})"
        case httpx2.RequestError():
            text = f"{type(error).__name__}: {error}".removesuffix(": ")
        case CatalogError():
            return server.secrets.hide(str(error))
        case _:
            text = str(error)
    return server.secrets.hide_with_urls(text).partition("\n")[0] or type(error).__name__
