import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client

from toolsift import ToolRouter
from toolsift.catalog.mcp_servers import read_config
from toolsift.servers.gateway import directory
from toolsift.servers.gateway.rules import Rules
from toolsift.servers.gateway.server import open_gateway


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def stdio():
    """The config entry of a real server."""
    script = str(Path(__file__).with_name("upstream_server.py"))
    return lambda era="modern": {"command": sys.executable, "args": [script, era]}


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    def config(**servers):
        path = tmp_path_factory.mktemp("gateway") / "mcp.json"
        path.write_text(json.dumps({"mcpServers": servers}))
        return path

    return config


@pytest.fixture(scope="module")
def gateway(config):
    """A client of a gateway. However slow the machine, it waits for the servers unless `startup` says otherwise."""

    @asynccontextmanager
    async def gateway(servers, client_options=None, *, startup=120, make_router=ToolRouter, timeout=300, **rules):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(directory, "STARTUP_SECONDS", startup)
            patch.setattr(directory, "HANDSHAKE_SECONDS", startup)
            async with (
                open_gateway(read_config(config(**servers)), Rules(**rules), make_router, timeout=timeout) as server,
                Client(server, **client_options or {}) as client,
            ):
                yield client

    return gateway
