"""`toolsift mcp`, run as a client or an operator runs it."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from toolsift.cli import main

TOOLSIFT_MCP = ["-c", "from toolsift.cli import main; main()", "mcp"]
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


async def use(client):
    """Search, call what was found, and return the state of the server's process."""
    found = (await client.call_tool("search_tools", {"query": "What's the weather in Hanoi?"})).structured_content
    assert found["tools"][0]["name"] == "shop__get_weather"
    result = await client.call_tool("call_tool", {"name": "shop__status"})
    return json.loads(result.content[0].text)


def assert_gone(pid):
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@contextmanager
def serving(path, token=""):
    command = [sys.executable, *TOOLSIFT_MCP, path, "--port", "0"]
    with subprocess.Popen(command, env=os.environ | {"TOOLSIFT_MCP_TOKEN": token}, stderr=subprocess.PIPE) as process:
        try:
            yield next(line for line in process.stderr if line.startswith(b"Serving")).split()[-1].decode()
        finally:
            process.terminate()


@pytest.mark.anyio
async def test_stdio_even_from_the_config_that_it_serves(config, stdio):
    path = config()
    gateway = {"command": sys.executable, "args": [*TOOLSIFT_MCP, str(path)]}
    path.write_text(json.dumps({"mcpServers": {"shop": stdio(), "toolsift": gateway}}))
    async with Client(StdioServerParameters(**gateway, env=dict(os.environ)), mode="legacy") as client:
        state = await use(client)
        found = await client.call_tool("search_tools", {"query": "search tools", "limit": 50})
        assert all(tool["name"].startswith("shop__") for tool in found.structured_content["tools"])
    assert_gone(state["pid"])


@pytest.mark.anyio
async def test_http_clients_share_the_servers_and_web_pages_are_refused(config, stdio):
    with serving(config(shop=stdio())) as url:
        assert url.startswith("http://127.0.0.1:")
        async with Client(url) as modern, Client(url, mode="legacy") as legacy:
            state = await use(modern)
            assert await use(legacy) == state
        assert httpx2.post(url, json=LIST, headers={"Origin": "https://page.example"}).status_code == 403
        assert httpx2.post(url, json=LIST, headers={"Host": "page.example"}).status_code == 421
    assert_gone(state["pid"])


@pytest.mark.anyio
async def test_a_token_is_required_once_set_and_reaches_no_server(config, stdio):
    with serving(config(shop=stdio()), token="s3cret") as url:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "s3cret"}):
            assert httpx2.post(url, json=LIST, headers=headers).status_code == 401
        async with (
            httpx2.AsyncClient(headers={"Authorization": "Bearer s3cret"}, timeout=120) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            assert (await use(client))["token"] is None


def test_a_client_that_leaves_at_once_gets_a_clean_exit(config, stdio):
    command = [sys.executable, *TOOLSIFT_MCP, config(shop=stdio())]
    assert subprocess.run(command, stdin=subprocess.DEVNULL).returncode == 0


def test_bad_input_gets_one_clear_error(config, stdio, tmp_path):
    path = str(config(shop=stdio()))
    (tmp_path / "notes.txt").write_text("not an index")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            ([path, "--host", "0.0.0.0"], "Set TOOLSIFT_MCP_TOKEN"),
            ([path, "--port", str(taken.getsockname()[1])], "Cannot listen on 127.0.0.1"),
            ([path, "--port", "0", "--index", str(tmp_path / "notes.txt")], "notes.txt"),
            ([str(config(off=stdio() | {"disabled": True}))], "no enabled server"),
            ([str(tmp_path / "absent.json")], "absent.json"),
            ([path, "--deny", "shop"], "Did you mean 'shop__*'?"),
            ([path, "--port", "0", "--deny", "shop__crahs"], "Did you mean 'shop__crash'?"),
        ]:
            result = CliRunner().invoke(main, ["mcp", *arguments], env={"TOOLSIFT_MCP_TOKEN": " "})
            assert result.exit_code == 2 and cause in result.stderr
