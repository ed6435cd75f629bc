"""Read a server's lists. One malformed item costs only itself."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client
from mcp.client import MCPMessage, SendNext
from mcp.types import INVALID_REQUEST, ErrorData, Tool
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from toolsift.catalog.mcp.server import ServerConfig
from toolsift.errors import CatalogError
from toolsift.tools.spec import parse_tool

logger = logging.getLogger("toolsift")

MAX_PAGES = 10_000
ITEMS_KEY = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


async def all_pages(list_page: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    items: list[Any] = []
    cursor = None
    seen: set[str | None] = set()
    while cursor not in seen and len(seen) < MAX_PAGES:
        seen.add(cursor)
        page = await list_page(cursor=cursor, cache_mode="refresh")
        items += getattr(page, field)
        if not (cursor := page.next_cursor):
            return items
    raise CatalogError(f"its list of {field} never ends (stopped after {len(seen)} pages)")


async def list_tools(client: Client) -> list[Tool]:
    """The server's tools as they are now, each name once."""
    if client.server_capabilities.tools is None:  # it serves only prompts or resources
        return []
    by_name: dict[str, Tool] = {}
    for tool in await all_pages(client.list_tools, "tools"):
        by_name.setdefault(tool.name, tool)
    return list(by_name.values())


def is_offered(server: ServerConfig, tool: Tool) -> bool:
    """Whether a model may see it: the config has not switched it off, and it is not just for an MCP App's page."""
    match tool.meta:
        case {"ui": {"visibility": list(audience) | str(audience)}} if "model" not in audience:
            return False
        case {"openai/visibility": "private"}:
            return False
    return server.tool_filter.keeps(server.name, tool.name)


async def refuse_question(*_: object) -> ErrorData:
    return ErrorData(code=INVALID_REQUEST, message="There is no client to put this request to.")


class ListMender:
    """Middleware. The SDK refuses a whole page for one malformed item."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._reported: set[str] = set()

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        page = await call_next(message)
        key = ITEMS_KEY.get(message.method)
        if key is None or not isinstance(page.get(key), list):
            return page
        sound = []
        for item in page[key]:
            try:
                item = _mended_tool(item) if key == "tools" and isinstance(item, dict) else item
                _check_item(message, page | {key: [item]}, key)
                sound.append(item)
            except CatalogError as error:
                self._report(item, str(error))
        return page | {key: sound}

    def _report(self, item: Any, cause: str) -> None:
        name = item.get("name") if isinstance(item, dict) else item
        if (report := f"Leaving out {f'{self._server}__{name}'!r:.120}. {cause}") not in self._reported:
            self._reported.add(report)
            logger.warning("%s", report)


def _check_item(message: MCPMessage[Any], page: dict[str, Any], key: str) -> None:
    try:
        validate_server_result(message.method, message.context.protocol_version, page)
    except ValidationError as error:
        for problem in error.errors():
            if problem["loc"][:1] == (key,):  # a fault of the page itself is the SDK's to judge
                raise CatalogError(f"{'.'.join(map(str, problem['loc'][2:]))}: {problem['msg']}") from None


def _mended_tool(tool: dict[str, Any]) -> dict[str, Any]:
    """Servers write "no parameters" in many ways. An output schema that is not one is only a lost hint."""
    schema = parse_tool(tool).parameters | {"type": "object"}
    output = tool.get("outputSchema")
    usable = isinstance(output, dict) and output.get("type") == "object"
    return tool | {"inputSchema": schema, "outputSchema": output if usable else None}
