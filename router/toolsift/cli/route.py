"""`toolsift route`: the tools that one request would bind."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import click

from toolsift.cli.options import catalog_options, load_tools


@click.command()
@click.argument("request")
@catalog_options
@click.option("--max-tools", "-k", type=click.IntRange(1), default=15, show_default=True)
@click.option("--always-include", metavar="NAME", multiple=True, help="A tool to bind on every turn. Repeatable.")
@click.option("--tool-choice", metavar="CHOICE", help="auto, none, required, any or the name of a tool.")
@click.option("--skip-small-talk/--no-skip-small-talk", default=True, help="Whether small talk binds no tools.")
@click.option("--model", help="A hub name or a folder, in place of the default model.")
@click.option("--index", help="A stored index: a file or a postgresql:// URL.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
def command(
    request: str,
    catalogs: tuple[str, ...],
    mcp_config: Path | None,
    max_tools: int,
    always_include: tuple[str, ...],
    tool_choice: str | None,
    skip_small_talk: bool,
    model: str | None,
    index: str | None,
    as_json: bool,
) -> None:
    """Show the tools that REQUEST would bind, and why. Give - to read it from standard input.

    With no catalog, it uses a bundled one of about 100 tools.
    """
    from toolsift.catalog import BUNDLED
    from toolsift.router import ToolRouter

    router = ToolRouter(
        load_tools(catalogs if catalogs or mcp_config else [BUNDLED], mcp_config),
        max_tools,
        always_include=always_include,
        skip_small_talk=skip_small_talk,
        model=model,
        index=index,
    )
    if request == "-":
        request = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    selection = router.select(request, tool_choice=tool_choice)
    total = sum(spec.tokens for spec in router.specs)
    if as_json:
        report = {
            "tools": selection.names,
            "hits": [asdict(hit) for hit in selection.hits],
            "small_talk": selection.small_talk,
            "catalog_size": len(router.specs),
            "tokens_total": total,
            "tokens_saved": selection.tokens_saved,
        }
        click.echo(json.dumps(report, indent=2))
        return
    if selection.small_talk:
        click.echo("Small talk: no tool is needed.")
    width = max((len(hit.name) for hit in selection.hits), default=0)
    for hit in selection.hits:
        line = f"{hit.name:{width}}  {hit.score:.3f}  {hit.reason}"
        click.echo("".join(filter(str.isprintable, line)))  # a catalog's names must not drive the terminal
    click.echo(
        f"\nBound {len(selection.hits)} of {len(router.specs):,} tools. "
        f"Schema tokens saved: about {selection.tokens_saved:,} of {total:,}."
    )
