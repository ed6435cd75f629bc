import asyncio
import json
import runpy
import shutil
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from mcp.server import MCPServer
from starlette.responses import Response

from loopback import serving
from toolsift.catalog.mcp import oauth
from toolsift.catalog.mcp_servers import load_mcp_servers
from toolsift.cli.options import load_entries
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
def serve(tmp_path, monkeypatch):
    """Serve an ASGI app on loopback, to requests that carry the key."""
    monkeypatch.setattr(oauth, "token_folder", lambda: tmp_path / "oauth")

    def serve(app, listener=None):
        async def guarded(scope, receive, send):
            allowed = scope["type"] != "http" or (b"x-key", b"s3cret") in scope["headers"]
            await (app if allowed else Response("No such key", 401))(scope, receive, send)

        return stack.enter_context(serving(lambda url: guarded, listener))

    with ExitStack() as stack:
        yield serve


def test_stdio_and_http_servers_are_listed_page_by_page(config, serve, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret")
    url = serve(runpy.run_path(SCRIPT)["server"].streamable_http_app())
    path = config(
        local={**STDIO, "env": {"NOTE": "Uses ${KEY}"}},
        remote={"url": f"{url}/mcp", "headers": {"X-Key": "${env:KEY}"}},
        off={"command": "${UNSET}", "disabled": True},
    )
    tools = [entry.tool for entry in load_entries([], path)]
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
    expired = serve(Response("Key hunter2 has expired", 403))
    unlistening = socket.socket()
    unlistening.bind(("127.0.0.1", 0))
    path = config(
        absent={"command": "no-such-command-here"},
        unset={**STDIO, "env": {"NOTE": "${TOOLSIFT_UNSET}"}},
        quits={"command": sys.executable, "args": ["-c", "pass"]},
        endless={**STDIO, "env": {"ENDLESS": 1}},
        locked={"url": f"{url}/sse?key=hunter2"},
        locked_too={"url": f"{url}/mcp?key=hunter2"},
        mistyped={"url": f"{url}/mcp", "headers": {"X-Key": "hunter2\nx"}},
        expired={"url": expired, "headers": {"X-Key": "s3cret", "Authorization": "Bearer hunter2"}},
        misplaced={"url": f"{url}/nowhere", "headers": {"X-Key": "s3cret"}},
        closed={"url": f"http://127.0.0.1:{unlistening.getsockname()[1]}/hunter2"},
    )
    with unlistening, pytest.raises(CatalogError) as error:
        load_mcp_servers(path)
    causes = [
        "no-such-command",
        "variable TOOLSIFT_UNSET",
        "'quits'",
        "never ends",
        "401",
        "'locked_too' failed: HTTP 401 Unauthorized: No such key",
        "header X-Key holds a line break",
        "HTTP 403 Forbidden: Key <hidden> has expired",
        "HTTP 404 Not Found",
        "ConnectError",
    ]
    for line, cause in zip(str(error.value).splitlines(), causes, strict=True):
        assert cause in line
    assert "hunter2" not in str(error.value)


def test_a_silent_server_is_given_up_on(config):
    path = config(silent={"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]})
    with pytest.raises(CatalogError, match="'silent' failed: it did not answer in time"):
        load_mcp_servers(path, timeout=0.3)


def test_the_other_transport_is_tried(config, serve, tmp_path):
    server, key = MCPServer("either"), {"headers": {"X-Key": "s3cret"}}
    server.add_tool(lambda: "pong", name="ping")
    path = config(
        old={"type": "http", "url": f"{serve(server.sse_app())}/sse", **key},
        new={"type": "sse", "url": f"{serve(server.streamable_http_app())}/mcp", **key},
    )
    assert [tool["name"] for tool in load_mcp_servers(path)] == ["old__ping", "new__ping"]
    assert not (tmp_path / "oauth").exists()


def test_a_unix_socket_and_a_headers_helper(config, serve):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        app = runpy.run_path(SCRIPT)["server"].streamable_http_app(host="localhost.socket")
        serve(app, socket.create_server(f"{folder}/s", family=socket.AF_UNIX))
        path = config(local={"url": f"unix://{folder}/s#/mcp", "headersHelper": """echo '{"X-Key": "s3cret"}'"""})
        assert len(load_mcp_servers(path)) == 3


def test_a_command_line_runs_beside_its_config_and_lists_only_what_is_on(config, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHON", sys.executable)
    shutil.copy(SCRIPT, tmp_path / "my server.py")
    path = config(notes={"command": "${PYTHON} 'my server.py'", "excludeTools": ["notes.read"]})
    assert [tool["name"] for tool in load_mcp_servers(path)] == ["search", "write_note"]
