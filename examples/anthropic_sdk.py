"""Route the tools that an Anthropic request carries. Needs the anthropic extra and ANTHROPIC_API_KEY."""

import asyncio

from anthropic import AsyncAnthropic

from toolsift import ToolRouter
from toolsift.catalog import BUNDLED, load_catalog

TOOLS = [
    {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
    for tool in load_catalog(BUNDLED)
]


async def main() -> None:
    messages = [{"role": "user", "content": "What's the weather in Hanoi?"}]
    async with (
        ToolRouter().wrap(AsyncAnthropic()) as client,
        client.messages.stream(model="claude-sonnet-5-6", max_tokens=1024, messages=messages, tools=TOOLS) as stream,
    ):
        reply = await stream.get_final_message()
    print([(block.name, block.input) for block in reply.content if block.type == "tool_use"])


asyncio.run(main())
