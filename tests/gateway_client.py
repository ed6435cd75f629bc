"""What a model does through the MCP gateway."""

import json

import anyio


async def call(client, name, /, **arguments):
    return await client.call_tool("call_tool", {"name": name, "arguments": arguments})


async def answer(client, name, **arguments):
    result = await call(client, name, **arguments)
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


def error(result):
    assert result.is_error
    return result.content[0].text


async def search(client, query, **options):
    result = await client.call_tool("search_tools", {"query": query, **options})
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def names(client, query, **options):
    return [tool["name"] for tool in (await search(client, query, **options))["tools"]]


async def listed(client):
    return [tool.name for tool in (await client.list_tools(cache_mode="refresh")).tools]


async def until(check):
    with anyio.fail_after(50):  # less than the gateway's own polling
        while not await check():
            await anyio.sleep(0.1)
