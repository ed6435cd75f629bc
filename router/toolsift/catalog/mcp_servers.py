"""Start the servers of an MCP config and list their tools."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from toolsift.catalog.load import Entry, entry_of, settle_names
from toolsift.catalog.mcp.config import read_config
from toolsift.catalog.mcp.connection import TIMEOUT, connect, describe_failure
from toolsift.catalog.mcp.listing import is_offered, list_tools, refuse_question
from toolsift.catalog.mcp.oauth import SignIn
from toolsift.catalog.mcp.server import ServerConfig
from toolsift.errors import CatalogError

if TYPE_CHECKING:
    from mcp.types import Tool

__all__ = ["ServerConfig", "list_servers", "load_mcp_servers", "read_config", "server_entries"]


def load_mcp_servers(config_path: str | Path, *, timeout: float = TIMEOUT) -> list[dict[str, Any]]:
    """Start every server in the config, list its tools as MCP dicts grouped by server, and stop it."""
    return [entry.tool for entry in settle_names(server_entries(config_path, timeout=timeout))]


def server_entries(config_path: str | Path, *, timeout: float = TIMEOUT) -> list[Entry]:
    servers = read_config(config_path)
    return [
        entry_of(
            tool.model_dump(mode="json", by_alias=True, exclude_none=True),
            f"{config_path}, {server.name}[{index}]",
            server.name,
        )
        for server, tools in zip(servers, list_servers(servers, timeout), strict=True)
        for index, tool in enumerate(tools)
        if is_offered(server, tool)
    ]


def list_servers(servers: Sequence[ServerConfig], timeout: float) -> "list[list[Tool]]":
    """The tools of each server. The error names every server that failed."""
    failures: dict[str, str] = {}
    # Some servers list the tools that ask questions only to a client that says it can answer.
    callbacks: dict[str, Any] = {"sampling_callback": refuse_question, "elicitation_callback": refuse_question}

    async def list_one(server: ServerConfig) -> "list[Tool]":
        try:
            async with connect(server, SignIn(server), timeout=timeout, **callbacks) as client:
                with anyio.fail_after(timeout):
                    return await list_tools(client)
        except Exception as error:
            failures[server.name] = describe_failure(server, error)
            return []

    async def list_all() -> "list[list[Tool]]":
        return await asyncio.gather(*map(list_one, servers))

    with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop, as in a notebook
        listings = thread.submit(asyncio.run, list_all()).result()
    if failures:
        raise CatalogError("\n".join(failures[server.name] for server in servers if server.name in failures))
    return listings
