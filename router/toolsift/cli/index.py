"""`toolsift index`"""

from pathlib import Path
from typing import Any

import click
import orjson

from toolsift.cli.options import catalog_options, load_tools
from toolsift.errors import StorageError


@click.command()
@click.argument("location")
@click.argument("sources", nargs=-1)
@catalog_options
@click.option("--model", metavar="NAME", help="The embedding model: a hub name or a folder.")
@click.option("--keep-unused", is_flag=True, help="Keep the vectors of other tools, for catalogs that share the index.")
@click.option("--forget", metavar="TOOL", multiple=True, help="Drop what was learned about this tool. Repeatable.")
@click.option("--forget-all", is_flag=True, help="Drop all that was learned.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
def command(
    location: str,
    sources: tuple[str, ...],
    catalogs: tuple[str, ...],
    mcp_config: Path | None,
    model: str | None,
    keep_unused: bool,
    forget: tuple[str, ...],
    forget_all: bool,
    as_json: bool,
) -> None:
    """Build, update or describe the stored index at LOCATION, a file or a postgresql:// URL.

    SOURCES are catalogs, as for --catalog. Given some, it embeds the tools that are new or changed, and then
    deletes the vectors that no tool uses. What was learned stays.
    """
    from toolsift.storage.vectors import open_stored, storage_errors

    changes = {}
    if sources or catalogs or mcp_config:
        changes = _update(location, load_tools([*sources, *catalogs], mcp_config), model, prune=not keep_unused)
    index = open_stored(location, None if changes or model is None else _model_id(model))
    with storage_errors():
        if forget and (unknown := set(forget) - {*index.sums(), *(name for key in index.counts() for name in key[1:])}):
            raise StorageError(f"Nothing was learned about {min(unknown)!r}, so nothing was forgotten.")
        if forget or forget_all:
            index.clear_lessons(None if forget_all else forget)
        info = index.describe()
    facts = {
        "location": info.location,
        "format": info.version,
        "model": info.model,
        "vectors": info.vectors,
        "learned_tools": info.sums,
        **changes,
    }
    if as_json:
        click.echo(orjson.dumps(facts, option=orjson.OPT_INDENT_2))
    else:
        click.echo("\n".join(f"{key.replace('_', ' '):<15}{value}" for key, value in facts.items()))


def _update(location: str, tools: list[Any], model: str | None, *, prune: bool) -> dict[str, int]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from toolsift.router import ToolRouter

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Embedding", total=None)
        router = ToolRouter(
            tools,
            model=model,
            index=location,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    embedded = int(bar.tasks[0].completed)
    return {"tools": len(router.specs), "embedded": embedded, "deleted": router.prune() if prune else 0}


def _model_id(model: str) -> str:
    from toolsift.encoders.loading import load_encoder

    return load_encoder(model).id
