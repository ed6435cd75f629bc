"""`toolsift mcp`"""

import os
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from toolsift.cli.options import index_option, model_option, overlay_option
from toolsift.errors import CatalogError
from toolsift.runtime.cache import digest

if TYPE_CHECKING:
    from toolsift.catalog.mcp_servers import ServerConfig

_SERVING = "TOOLSIFT_MCP_SERVING"


@click.command()
@click.argument("config", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--http", is_flag=True, help="Serve over streamable HTTP, not stdio. --host or --port implies it.")
@click.option("--host", help="Beyond loopback, TOOLSIFT_MCP_TOKEN must be set.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="0 takes any free port.  [default: 8765]")
@click.option("--allow", metavar="GLOB", multiple=True, help="Serve only these tools: 'github__get_*'. Repeatable.")
@click.option("--deny", metavar="GLOB", multiple=True, help="Neither show nor run these tools. Repeatable.")
@click.option("--always-include", metavar="GLOB", multiple=True, help="Also list these tools directly. Repeatable.")
@click.option("--login", is_flag=True, help="Sign in to the remote servers that ask for it, and exit.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    default=300,
    show_default=True,
    help="Cancel a call that gives no result or progress for this long.",
)
@overlay_option
@model_option
@index_option
def command(
    config: Path,
    http: bool,
    host: str | None,
    port: int | None,
    allow: tuple[str, ...],
    deny: tuple[str, ...],
    always_include: tuple[str, ...],
    login: bool,
    timeout: float,
    overlay: Path | None,
    model: str | None,
    index: str | None,
) -> None:
    """Start the servers in the MCP config CONFIG, and serve them all behind search_tools and call_tool."""
    from toolsift.catalog.mcp_servers import read_config  # first: it names the extra, if that is missing

    if not (servers := read_config(config, skip_broken=True)):
        raise CatalogError(f"{config} has no enabled server.")
    if login:
        return _sign_in(servers)
    import anyio
    from mcp.server import Server

    from toolsift.catalog.overlay import Overlay
    from toolsift.router import ToolRouter
    from toolsift.servers.gateway import serving
    from toolsift.servers.gateway.rules import Rules
    from toolsift.servers.gateway.server import open_gateway
    from toolsift.servers.listening import listen, url_of

    # People add the gateway to the very config that it serves. That copy must not start the next one.
    marks, mark = os.environ.get(_SERVING, ""), digest(str(config.expanduser().resolve()))
    if mark in marks:
        return anyio.run(serving.serve_stdio, nullcontext(Server("toolsift")))
    servers = [server.model_copy(update={"env": server.env | {_SERVING: f"{marks} {mark}"}}) for server in servers]

    make_router = cache(lambda: ToolRouter(model=model, index=index, overlay=overlay))
    shared = http or host is not None or port is not None
    rules = Rules(allow=allow, deny=(*deny, *Overlay(overlay).hidden), always_include=always_include)
    gateway = open_gateway(servers, rules, make_router, timeout=timeout, shared=shared)
    if not shared:
        return anyio.run(serving.serve_stdio, gateway)
    token = os.environ.get(serving.TOKEN_VARIABLE, "").strip()
    check = partial(serving.check_exposure, token)
    with listen(host or "127.0.0.1", 8765 if port is None else port, check) as listener:
        make_router()  # no client is waiting yet, so a wrong model or index can stop the start
        ready = f"Serving {', '.join(server.name for server in servers)} at {url_of(listener)}/mcp"
        return anyio.run(serving.serve_http, gateway, listener, token, lambda: click.echo(ready, err=True))


def _sign_in(servers: "list[ServerConfig]") -> None:
    from toolsift.catalog.mcp.oauth import SIGN_IN_SECONDS
    from toolsift.catalog.mcp_servers import list_servers

    remote = [server for server in servers if server.is_remote]
    for server, tools in zip(remote, list_servers(remote, SIGN_IN_SECONDS), strict=True):
        click.echo(f"{server.name}: connected, with {len(tools)} tool{'s' * (len(tools) != 1)}.")
    if not remote:
        click.echo("There is no remote server to sign in to.")
