"""Connect to the servers of an MCP config and list their tools."""

import asyncio
import math
import re
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from toolsift.catalog.load import Entry, entry_of, settle_names
from toolsift.catalog.mcp_config import ServerConfig, read_config
from toolsift.errors import CatalogError, missing_extra

try:
    import anyio
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.sse import sse_client
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client
    from mcp.types import Tool
except ImportError as error:
    raise missing_extra("mcp") from error

__all__ = ["ServerConfig", "connect", "list_tools", "load_mcp_servers", "read_config", "server_entries"]

TIMEOUT = 120.0  # seconds; npx and uvx download a server the first time that they run it
MAX_PAGES = 10_000
MAX_EVENT_BYTES = 64 * 2**20  # the SDK's 1 MB is less than a long list of tools, or a screenshot


def load_mcp_servers(config_path: str | Path, *, timeout: float = TIMEOUT) -> list[dict[str, Any]]:
    """Start every server in the config, list its tools as MCP dicts grouped by server, and stop it."""
    return [entry.tool for entry in settle_names(server_entries(config_path, timeout=timeout))]


def server_entries(config_path: str | Path, *, timeout: float = TIMEOUT) -> list[Entry]:
    servers = read_config(config_path)

    async def list_one(server: ServerConfig) -> list[Tool] | CatalogError:
        try:
            async with connect(server, timeout=timeout) as client:
                with anyio.fail_after(timeout):
                    return await list_tools(client)
        except Exception as error:
            return server_failure(server, error)

    async def list_all() -> list[list[Tool] | CatalogError]:
        return await asyncio.gather(*map(list_one, servers))

    with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop, as in a notebook
        listings = thread.submit(asyncio.run, list_all()).result()
    if failures := [str(listing) for listing in listings if isinstance(listing, CatalogError)]:
        raise CatalogError(f"{config_path}: " + "\n".join(failures))
    return [
        entry_of(
            tool.model_dump(mode="json", by_alias=True, exclude_none=True),
            f"{config_path}, {server.name}[{index}]",
            server.name,
        )
        for server, listing in zip(servers, listings, strict=True)
        if isinstance(listing, list)
        for index, tool in enumerate(listing)
    ]


@asynccontextmanager
async def connect(server: ServerConfig, *, timeout: float = TIMEOUT, **options: Any) -> AsyncIterator[Client]:
    """A client of the server, made with `options`. Raises CatalogError if it is not up within `timeout`."""
    connected = False
    try:
        with anyio.fail_after(timeout) as scope:
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(Client(await _transport(server, stack), **options))
                connected, scope.deadline = True, math.inf
                yield client
    except Exception as error:
        if connected:
            raise
        raise server_failure(server, error) from None


async def list_tools(client: Client) -> list[Tool]:
    """Every page of the server's tools, as they are now."""
    tools: list[Tool] = []
    if client.server_capabilities.tools is None:  # it serves only prompts or resources
        return tools
    cursor = None
    seen: set[str | None] = set()
    while cursor not in seen and len(seen) < MAX_PAGES:
        seen.add(cursor)
        page = await client.list_tools(cursor=cursor, cache_mode="refresh")
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise CatalogError(f"its list of tools never ends (stopped after {len(seen)} pages)")


async def _transport(server: ServerConfig, stack: AsyncExitStack) -> Any:
    if server.url is None:
        process = StdioServerParameters(
            command=server.expand(server.command or ""),
            args=[server.expand(arg) for arg in server.args],
            env=server.environment(),
            cwd=server.cwd and server.workspace / server.expand(server.cwd),
        )
        # A notebook's sys.stderr is not a file that a child process can write to.
        return stdio_client(process, errlog=sys.__stderr__ or sys.stderr)
    url = server.expand(server.url)
    headers = {key: server.expand(value).strip() for key, value in server.headers.items()}
    if server.type == "sse" or (server.type is None and urlsplit(url).path.rstrip("/").endswith("/sse")):
        return sse_client(url, headers, max_sse_event_size=MAX_EVENT_BYTES)
    http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=300))
    return streamable_http_client(
        url,
        http_client=await stack.enter_async_context(http),
        max_sse_event_size=MAX_EVENT_BYTES,
        keep_open_on_network_error=True,
    )


def server_failure(server: ServerConfig, error: BaseException) -> CatalogError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    prefix = f"MCP server {server.name!r} failed: "
    cause = "it did not answer in time" if isinstance(error, TimeoutError) else str(error).partition("\n")[0]
    cause = re.sub(r"\w+://[^\s'\"]+", "<url>", cause)  # a URL may hold a key
    return CatalogError(prefix + (cause.removeprefix(prefix) or type(error).__name__))
