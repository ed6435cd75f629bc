"""The options that name a catalog, shared by the commands that read one."""

from collections.abc import Callable, Sequence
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


@collector_paused()
def load_entries(catalogs: Sequence[str | Path], mcp_config: str | Path | None) -> "list[Entry]":
    from toolsift.catalog.load import read_entries, settle_names

    entries = read_entries(*catalogs)
    if mcp_config is not None:
        from toolsift.catalog.mcp_servers import server_entries

        entries += server_entries(mcp_config)
    return settle_names(entries)


def load_tools(catalogs: Sequence[str | Path], mcp_config: str | Path | None) -> list[Any]:
    """The tools that the options name: none, if neither was given."""
    return [entry.tool for entry in load_entries(catalogs, mcp_config)]
