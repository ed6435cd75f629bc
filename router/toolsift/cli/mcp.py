"""`toolsift mcp`"""

import os
from functools import cache, partial
from pathlib import Path

import click

from toolsift.errors import CatalogError
from toolsift.runtime.cache import digest

_SERVING = "TOOLSIFT_MCP_SERVING"


@click.command()
@click.argument("config", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--http", is_flag=True, help="Serve over streamable HTTP, not stdio. --host or --port implies it.")
@click.option("--host", help="Beyond loopback, TOOLSIFT_MCP_TOKEN must be set.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="0 takes any free port.  [default: 8765]")
@click.option("--allow", metavar="GLOB", multiple=True, help="Serve only these tools: 'github__get_*'. Repeatable.")
@click.option("--deny", metavar="GLOB", multiple=True, help="Neither show nor run these tools. Repeatable.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    default=300,
    show_default=True,
    help="Cancel a call that gives no result or progress for this long.",
)
@click.option("--model", metavar="NAME", help="The embedding model: a hub name or a folder.")
@click.option("--index", metavar="LOCATION", help="A stored index: a file or a postgresql:// URL.")
def command(
    config: Path,
    http: bool,
    host: str | None,
    port: int | None,
    allow: tuple[str, ...],
    deny: tuple[str, ...],
    timeout: float,
    model: str | None,
    index: str | None,
) -> None:
    """Start the servers in the MCP config CONFIG, and serve them all behind search_tools and call_tool."""
    from toolsift.catalog.mcp_servers import read_config  # first: it names the extra, if that is missing

    if not (servers := read_config(config)):
        raise CatalogError(f"{config} has no enabled server.")
    import anyio
    from mcp.server import Server

    from toolsift.router import ToolRouter
    from toolsift.servers.gateway import serving
    from toolsift.servers.gateway.server import create_gateway
    from toolsift.servers.listening import listen, url_of

    # People add the gateway to the very config that it serves. That copy must not start the next one.
    marks, mark = os.environ.get(_SERVING, ""), digest(str(config.expanduser().resolve()))
    if mark in marks:
        return anyio.run(serving.serve_stdio, Server("toolsift"))
    servers = [server.model_copy(update={"env": server.env | {_SERVING: f"{marks} {mark}"}}) for server in servers]

    make_router = cache(lambda: ToolRouter(model=model, index=index))
    gateway = create_gateway(servers, make_router, allow=allow, deny=deny, timeout=timeout)
    if not http and host is None and port is None:
        return anyio.run(serving.serve_stdio, gateway)
    token = os.environ.get(serving.TOKEN_VARIABLE, "").strip()
    check = partial(serving.check_exposure, token)
    with listen(host or "127.0.0.1", 8765 if port is None else port, check) as listener:
        make_router()  # no client is waiting yet, so a wrong model or index can stop the start
        click.echo(f"Serving {', '.join(server.name for server in servers)} at {url_of(listener)}/mcp", err=True)
        return serving.serve_http(gateway, listener, token)
