"""The options that name a catalog or build a router, shared by the commands that take them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from toolsift.runtime.garbage import collector_paused

if TYPE_CHECKING:
    from toolsift.catalog.load import Entry

Command = TypeVar("Command", bound=Callable[..., Any])


def catalog_options(command: Command) -> Command:
    """Add `--catalog` and `--mcp-config`, passed to the command as `catalogs` and `mcp_config`."""
    catalog = click.option(
        "--catalog",
        "-c",
        "catalogs",
        metavar="SOURCE",
        multiple=True,
        help="A JSON, JSON lines, YAML or OpenAPI file, a folder of them, or module:attribute. Repeatable.",
    )
    mcp_config = click.option(
        "--mcp-config",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Start the servers in this MCP config and use their tools.",
    )
    return catalog(mcp_config(command))


model_option = click.option("--model", metavar="NAME", help="The embedding model: a hub name or a folder.")
index_option = click.option("--index", metavar="LOCATION", help="A stored index: a file or a postgresql:// URL.")
overlay_option = click.option(
    "--overlay",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file that adds examples, groups or descriptions to tools, and hides others.",
)


def router_options(command: Command) -> Command:
    """Add the options that build a router, each passed to the command under `ToolRouter`'s name for it."""
    limit = partial(click.option, type=click.IntRange(min=1), metavar="N", show_default=True)
    options = [
        limit("--max-tools", "-k", default=15, help="The most tools to bind."),
        limit("--max-tokens", default=20_000, help="The budget for the bound tools' schemas."),
        click.option("--always-include", metavar="PATTERN", multiple=True, help="Always bind these. Repeatable."),
        click.option("--skip-small-talk/--no-skip-small-talk", default=True, help="Whether small talk binds no tools."),
        overlay_option,
        model_option,
        index_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@collector_paused()
def load_entries(catalogs: Sequence[str | Path], mcp_config: str | Path | None) -> "list[Entry]":
    from toolsift.catalog.load import read_entries, settle_names

    entries = read_entries(*catalogs)
    if mcp_config is not None:
        from toolsift.catalog.mcp_servers import server_entries

        entries += server_entries(mcp_config)
    return settle_names(entries)
