"""Put an MCP server behind `toolsift mcp`, then search and call as a model would."""

import asyncio
import json
import os
import sys
import sysconfig
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.server import MCPServer

office = MCPServer("office")


@office.tool()
def get_weather(city: str) -> str:
    """Get today's weather in a city."""
    return f"31 °C and sunny in {city}"


@office.tool()
def send_email(to: str, body: str) -> str:
    """Send an email."""
    return f"Sent {len(body)} characters to {to}"


async def main(config: Path) -> None:
    config.write_text(json.dumps({"mcpServers": {"office": {"command": sys.executable, "args": [__file__, "serve"]}}}))
    toolsift = Path(sysconfig.get_path("scripts"), "toolsift")
    gateway = StdioServerParameters(command=str(toolsift), args=["mcp", str(config)], env=dict(os.environ))
    async with Client(gateway) as client:
        found = await client.call_tool("search_tools", {"query": "Thời tiết Hà Nội hôm nay thế nào?"})
        name = found.structured_content["tools"][0]["name"]
        result = await client.call_tool("call_tool", {"name": name, "arguments": {"city": "Hà Nội"}})
        print(name, "->", result.structured_content["result"])


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        office.run()
    else:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(main(Path(folder, "mcp.json")))
