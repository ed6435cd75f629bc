"""What prompts and resources share: lists gathered from every server, and errors that the protocol carries."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio
from mcp.shared.exceptions import MCPError
from mcp.types import METHOD_NOT_FOUND

from toolsift.catalog.mcp.connection import describe_failure
from toolsift.catalog.mcp.listing import all_pages
from toolsift.errors import ToolsiftError
from toolsift.servers.gateway.directory import Directory
from toolsift.servers.gateway.upstream import Upstream, UpstreamError

logger = logging.getLogger("toolsift")

LIST_SECONDS = 20.0


async def collect(directory: Directory, capability: str, field: str) -> list[tuple[Upstream, Any]]:
    """The items of `list_<field>` from every server that is up. One that fails costs only its own."""

    async def items_of(upstream: Upstream) -> list[tuple[Upstream, Any]]:
        try:
            with anyio.fail_after(LIST_SECONDS):
                items = await upstream.request(lambda client: all_pages(getattr(client, f"list_{field}"), field))
        except (ToolsiftError, TimeoutError) as error:
            if getattr(error, "code", None) != METHOD_NOT_FOUND:  # many servers have resources but no templates
                logger.warning("Cannot list the %s. %s", capability, describe_failure(upstream.server, error))
            return []
        return [(upstream, item) for item in items]

    await directory.settle()
    offering = [up for up in directory.serving if getattr(up.capabilities, capability) and not up.problem]
    return [pair for pairs in await asyncio.gather(*map(items_of, offering)) for pair in pairs]


@contextmanager
def as_protocol_error() -> Iterator[None]:
    try:
        yield
    except UpstreamError as error:
        raise MCPError(error.code, str(error)) from None
