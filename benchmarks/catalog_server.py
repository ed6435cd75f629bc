"""An MCP server, over stdio, that lists the tools in a file of JSON lines and runs none."""

import json
import sys
from pathlib import Path

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.types import ListToolsResult, Tool

PAGE = 1000


async def serve(tools: list[dict]) -> None:
    async def list_tools(context, params) -> ListToolsResult:
        start = int(params.cursor or 0) if params else 0
        page = [
            Tool(name=tool["name"], description=tool["description"], input_schema=tool["parameters"])
            for tool in tools[start : start + PAGE]
        ]
        return ListToolsResult(tools=page, next_cursor=str(start + PAGE) if start + PAGE < len(tools) else None)

    server = Server("catalog", on_list_tools=list_tools)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(serve, list(map(json.loads, Path(sys.argv[1]).read_text().splitlines())))
