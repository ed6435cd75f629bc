import asyncio
import json
import runpy
import socket
import sys
import threading
from pathlib import Path

import pytest
import uvicorn
from mcp.server import MCPServer
from starlette.responses import Response

from toolsift.catalog.mcp_servers import load_mcp_servers, read_config
from toolsift.cli.options import load_tools
from toolsift.errors import CatalogError

SCRIPT = str(Path(__file__).with_name("paged_server.py"))
STDIO = {"command": sys.executable, "args": [SCRIPT]}


@pytest.fixture
def config(tmp_path):
    def config(**servers):
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        return tmp_path / "mcp.json"

    return config


@pytest.fixture
def serve():
    """Serve an ASGI app on loopback, to requests that carry the key."""
    running = []

    def serve(app):
        async def guarded(scope, receive, send):
            allowed = scope["type"] != "http" or (b"x-key", b"s3cret") in scope["headers"]
            await (app if allowed else Response(status_code=401))(scope, receive, send)

        listener = socket.create_server(("127.0.0.1", 0))
        server = uvicorn.Server(uvicorn.Config(guarded, log_level="critical", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        running.append((server, thread))
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    yield serve
    for server, thread in running:
        server.should_exit = True
        thread.join()


def test_stdio_and_http_servers_are_listed_page_by_page(config, serve, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret")
    url = serve(runpy.run_path(SCRIPT)["server"].streamable_http_app())
    path = config(
        local={**STDIO, "env": {"NOTE": "Uses ${KEY}"}},
        remote={"url": f"{url}/mcp", "headers": {"X-Key": "${env:KEY}"}},
        off={"command": "${UNSET}", "disabled": True},
    )
    tools = load_tools([], path)
    assert [tool["name"] for tool in tools] == [
        f"{server}__{name}" for server in ("local", "remote") for name in ("search", "notes_read", "write_note")
    ]
    assert tools[1] == {
        "name": "local__notes_read",
        "original_name": "notes.read",
        "group": "local",
        "description": "Uses s3cret",
        "inputSchema": {"type": "object"},
    }


def test_an_sse_server_is_listed_from_inside_an_event_loop(config, serve):
    server = MCPServer("old")
    server.add_tool(lambda: "pong", name="ping")
    path = config(old={"url": f"{serve(server.sse_app())}/sse", "headers": {"X-Key": "s3cret"}})

    async def main():
        return load_mcp_servers(path)

    assert [tool["name"] for tool in asyncio.run(main())] == ["ping"]


def test_every_failed_server_is_named_and_no_key_is_shown(config, serve):
    url = serve(MCPServer("locked").sse_app())
    path = config(
        absent={"command": "no-such-command-here"},
        unset={**STDIO, "env": {"NOTE": "${TOOLSIFT_UNSET}"}},
        quits={"command": sys.executable, "args": ["-c", "pass"]},
        endless={**STDIO, "env": {"ENDLESS": 1}},
        locked={"url": f"{url}/sse?key=hunter2"},
        locked_too={"url": f"{url}/mcp?key=hunter2"},
        mistyped={"url": f"{url}/mcp", "headers": {"X-Key": "hunter2\nx"}},
    )
    with pytest.raises(CatalogError) as error:
        load_mcp_servers(path)
    causes = [
        "no-such-command",
        "variable TOOLSIFT_UNSET",
        "'quits'",
        "never ends",
        "401",
        "too'",
        "mistyped",
    ]
    for line, cause in zip(str(error.value).splitlines(), causes, strict=True):
        assert cause in line
    assert "hunter2" not in str(error.value)


def test_a_silent_server_is_given_up_on(config):
    path = config(silent={"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]})
    with pytest.raises(CatalogError, match="'silent' failed: it did not answer in time"):
        load_mcp_servers(path, timeout=0.3)


def test_a_vs_code_config(tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "${not-expanded-again}")
    (tmp_path / ".env").write_text("FROM_FILE=1\r\nKEY=overridden", encoding="utf-8-sig")
    (tmp_path / ".vscode").mkdir()
    text = """{
      // Editors allow comments.
      "inputs": [{"id": "api-key", "type": "promptString"}],
      "servers": {"notes": {
        "type": "stdio", "command": "${workspaceFolder}/run", "envFile": "${workspaceFolder}/.env",
        "env": {"KEY": "${input:api-key}", "MODE": "${TOOLSIFT_UNSET:-fast}", "PORT": 80, "DEBUG": true,},
      }},
    }"""
    (tmp_path / ".vscode/mcp.json").write_text(text, encoding="utf-8-sig")
    [server] = read_config(tmp_path / ".vscode/mcp.json")
    assert server.expand(server.command) == f"{tmp_path}/run"
    assert server.environment() == {
        "FROM_FILE": "1",
        "KEY": "${not-expanded-again}",
        "MODE": "fast",
        "PORT": "80",
        "DEBUG": "true",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mcpServers": {"a": {}}}', "server 'a': give either a command or a url"),
        ('{"mcpServers": {"a": {"command": "x", "args": "y"}}}', "server 'a': args: "),
        ('{"mcpServers": {"a": "x"}}', "server 'a' must be an object"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "Duplicate key"),
        ('{"tools": []}', "not an MCP config"),
        ('{\n"mcpServers" {}}', "line 2"),
        ("[" * 5000, "not valid JSON"),
    ],
    ids=range(7),
)
def test_a_broken_config(tmp_path, text, message):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(CatalogError, match=message):
        read_config(tmp_path / "mcp.json")
