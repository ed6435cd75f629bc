"""`toolsift route`: the tools that one request would bind."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from toolsift.cli.options import catalog_options, load_entries, router_options
from toolsift.cli.terminal import print_lines


@click.command()
@click.argument("request")
@catalog_options
@router_options
@click.option("--tool-choice", metavar="CHOICE", help="auto, none, required, any or the name of a tool.")
@click.option("--allow", metavar="PATTERN", multiple=True, help="Permit only these tools. Repeatable.")
@click.option("--why", metavar="TOOL", help="Show this tool's rank and signals, and what would get it bound.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
def command(
    request: str,
    catalogs: tuple[str, ...],
    mcp_config: Path | None,
    tool_choice: str | None,
    allow: tuple[str, ...],
    why: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show the tools that REQUEST would bind, and why. Give - to read it from standard input.

    With no catalog, it uses a bundled one of about 100 tools.
    """
    from toolsift.catalog import BUNDLED
    from toolsift.router import ToolRouter

    router = ToolRouter(load_entries(catalogs if catalogs or mcp_config else [BUNDLED], mcp_config), **options)
    if request == "-":
        request = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    if why is not None:
        found = router.explain(request, why, tool_choice=tool_choice, allow=allow or None)
        text = json.dumps({"bound": found.bound, **asdict(found)}, indent=2) if as_json else str(found)
        print_lines(text.split("\n"))
        return
    selection = router.select(request, tool_choice=tool_choice, allow=allow or None)
    total = router.catalog.tokens
    if as_json:
        report = {
            "tools": selection.names,
            "hits": [asdict(hit) for hit in selection.hits],
            "small_talk": selection.small_talk,
            "catalog_size": len(router.specs),
            "tokens_total": total,
            "tokens_sent": selection.tokens_sent,
            "tokens_saved": selection.tokens_saved,
        }
        click.echo(json.dumps(report, indent=2))
        return
    if selection.small_talk:
        click.echo("Small talk: no tool is needed.")
    width = max((len(hit.name) for hit in selection.hits), default=0)
    print_lines(f"{hit.name:{width}}  {hit.score:.3f}  {hit.reason}" for hit in selection.hits)
    click.echo(
        f"\nBound {len(selection.hits)} of {len(router.specs):,} tools. "
        f"Schema tokens sent: about {selection.tokens_sent:,} of {total:,}."
    )
