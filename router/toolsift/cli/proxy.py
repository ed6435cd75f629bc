"""`toolsift proxy`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from toolsift.cli.options import catalog_options, load_entries, router_options
from toolsift.errors import SelectionError, missing_extra

if TYPE_CHECKING:
    from toolsift.integrations.providers.inline import ToolChanges
    from toolsift.router import ToolRouter
    from toolsift.selection.permissions import Permissions


@click.command()
@click.option("--upstream", required=True, metavar="URL", help="The provider, such as https://api.openai.com.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8484, show_default=True, help="0 takes a free one.")
@catalog_options
@router_options
@click.option("--allow", metavar="PATTERN", multiple=True, help="Permit only these tools. Repeatable.")
@click.option("--deny", metavar="PATTERN", multiple=True, help="Forbid these tools. Repeatable.")
@click.option("--recover/--no-recover", default=True, show_default=True, help="Let the model search after a miss.")
@click.option("--learn", is_flag=True, help="Learn from the calls that the model makes.")
@click.option(
    "--tool-changes",
    type=click.Choice(["auto", "inline", "list"]),
    default="auto",
    show_default=True,
    help="Change tools inside the history, which keeps the prompt cache, or by sending a new list.",
)
@click.option("--shadow", is_flag=True, help="Send requests as they are, and count what routing would have done.")
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Append conversations and their tools to this file.",
)
@click.option("--max-body-mb", type=click.IntRange(min=1), default=32, show_default=True, help="Refuse larger bodies.")
@click.option("--verbose", "-v", is_flag=True, help="Log the tools that each request binds, and why.")
def command(
    upstream: str,
    host: str,
    port: int,
    catalogs: tuple[str, ...],
    mcp_config: Path | None,
    allow: tuple[str, ...],
    deny: tuple[str, ...],
    recover: bool,
    learn: bool,
    tool_changes: "ToolChanges",
    shadow: bool,
    record: Path | None,
    max_body_mb: int,
    verbose: bool,
    **options: Any,
) -> None:
    """Route the tools of OpenAI and Anthropic requests over HTTP.

    Point a client's base URL at the proxy. The tools in each request are routed, along with any catalog given here.
    """
    try:
        from aiohttp import web

        from toolsift.servers.proxy.app import create_app
        from toolsift.servers.proxy.upstream import upstream_url
    except ModuleNotFoundError as error:
        raise missing_extra("proxy") from error
    from toolsift.integrations.routing import Routing
    from toolsift.router import ToolRouter
    from toolsift.selection.permissions import Permissions
    from toolsift.servers.listening import listen, url_of

    url = upstream_url(upstream)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("toolsift").setLevel(logging.INFO if verbose else logging.WARNING)
    logging.getLogger("aiohttp.server").addFilter(_without_request_text)
    for pattern in deny:
        if "," in pattern:
            raise SelectionError(f"--deny names {pattern!r}, which no tool is called. Give each pattern by itself.")
    router = ToolRouter(load_entries(catalogs, mcp_config), **options)
    permissions = Permissions(allow or None, deny)
    _check_patterns(permissions, router)
    routing = Routing(router, permissions, recover, learn, tool_changes, shadow=shadow, record=record)
    listener = listen(host, port)
    web.run_app(
        create_app(routing, url, max_body_mb * 2**20),
        sock=listener,
        backlog=1024,
        access_log=None,  # a query string can hold a key
        handler_cancellation=True,  # a caller who hangs up stops the model too
        print=lambda _: click.echo(f"Listening on {url_of(listener)} in front of {url.origin()}", err=True),
    )


def _check_patterns(permissions: "Permissions", router: "ToolRouter") -> None:
    """With no catalog, tools come only with requests, so any pattern may yet match."""
    from toolsift.tools.builtins import builtin_name
    from toolsift.tools.patterns import Spelling, ToolNames

    builtins = [Spelling(name, name) for name in filter(None, map(builtin_name, router.tools))]
    names = ToolNames([*router.catalog.tool_names.spellings, *builtins])
    if names.spellings:
        if errors := permissions.unmatched_denials(names):
            raise SelectionError("\n".join(errors))
        for warning in permissions.unmatched_grants(names):
            logging.getLogger("toolsift").warning("%s", warning)


def _without_request_text(record: logging.LogRecord) -> bool:
    """aiohttp's error about a malformed request quotes it."""
    if record.exc_info and record.exc_info[0]:
        record.msg, record.args = "A request failed (%s).", (record.exc_info[0].__name__,)
        record.exc_info = None
    return True
