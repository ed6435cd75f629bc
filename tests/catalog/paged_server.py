"""An MCP server that lists one tool a page: over stdio, or over HTTP when a test imports it."""

import os

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.types import ListToolsResult, Tool

NAMES = ["search", "notes.read", "write_note"]


async def list_tools(context, params):
    page = int(params.cursor or 0) if params else 0
    tool = Tool(name=NAMES[page], description=os.environ.get("NOTE", ""), input_schema={"type": "object"})
    after = "1" if "ENDLESS" in os.environ else str(page + 1) if page + 1 < len(NAMES) else None
    return ListToolsResult(tools=[tool], next_cursor=after)


server = Server("paged", on_list_tools=list_tools)


async def main():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)
