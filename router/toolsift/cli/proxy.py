"""`toolsift proxy`."""

import logging
from pathlib import Path
from typing import Any

import click

from toolsift.cli.options import catalog_options, load_tools
from toolsift.errors import missing_extra


@click.command()
@click.option("--upstream", required=True, metavar="URL", help="The provider, such as https://api.openai.com.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8484, show_default=True, help="0 takes a free one.")
@catalog_options
@click.option("--max-tools", type=click.IntRange(min=1), default=15, show_default=True, help="The most to bind.")
@click.option("--always-include", metavar="NAME", multiple=True, help="Bind this tool on every turn. Repeatable.")
@click.option("--allow", metavar="NAME", multiple=True, help="Permit only the tools so named. Repeatable.")
@click.option("--model", help="An embedding model's hub name or folder.")
@click.option("--index", metavar="PATH_OR_URL", help="Keep the catalog's vectors, and what is learned, here.")
@click.option("--recover/--no-recover", default=True, show_default=True, help="Let the model search after a miss.")
@click.option("--learn", is_flag=True, help="Learn from the calls that the model makes.")
@click.option("--max-body-mb", type=click.IntRange(min=1), default=32, show_default=True, help="Refuse larger bodies.")
@click.option("--verbose", "-v", is_flag=True, help="Log the tools that each request binds, and why.")
def command(
    upstream: str,
    host: str,
    port: int,
    catalogs: tuple[str, ...],
    mcp_config: Path | None,
    allow: tuple[str, ...],
    recover: bool,
    learn: bool,
    max_body_mb: int,
    verbose: bool,
    **router_options: Any,
) -> None:
    """Route the tools of OpenAI and Anthropic requests over HTTP.

    Point a client's base URL at the proxy. The tools in each request are routed, along with any catalog given here.
    """
    try:
        from aiohttp import web

        from toolsift.servers.proxy.app import create_app, upstream_url
    except ModuleNotFoundError as error:
        raise missing_extra("proxy") from error
    from toolsift.integrations.routing import Routing
    from toolsift.router import ToolRouter
    from toolsift.servers.listening import listen, url_of

    url = upstream_url(upstream)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("toolsift").setLevel(logging.INFO if verbose else logging.WARNING)
    logging.getLogger("aiohttp.server").addFilter(_without_request_text)
    router = ToolRouter(load_tools(catalogs, mcp_config), **router_options)
    listener = listen(host, port)
    web.run_app(
        create_app(Routing(router, allow or None, recover, learn), url, max_body_mb * 2**20),
        sock=listener,
        backlog=1024,
        access_log=None,  # a query string can hold a key
        handler_cancellation=True,  # a caller who hangs up stops the model too
        print=lambda _: click.echo(f"Listening on {url_of(listener)} in front of {url.origin()}", err=True),
    )


def _without_request_text(record: logging.LogRecord) -> bool:
    """aiohttp's error about a malformed request quotes it."""
    if record.exc_info and record.exc_info[0]:
        record.msg, record.args = "A request failed (%s).", (record.exc_info[0].__name__,)
        record.exc_info = None
    return True
