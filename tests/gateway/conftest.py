import json
import sys
from pathlib import Path

import pytest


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
