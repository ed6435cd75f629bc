"""`toolsift index`"""

from pathlib import Path
from typing import Any

import click
import orjson

from toolsift.cli.options import catalog_options, load_entries, model_option, overlay_option
from toolsift.cli.terminal import progress_bar
from toolsift.errors import StorageError


@click.command()
@click.argument("location")
@click.argument("sources", nargs=-1)
@catalog_options
@overlay_option
@model_option
@click.option("--keep-unused", is_flag=True, help="Keep the vectors of other tools, for catalogs that share the index.")
@click.option("--forget", metavar="TOOL", multiple=True, help="Drop what was learned about this tool. Repeatable.")
@click.option("--forget-all", is_flag=True, help="Drop all that was learned.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
def command(
    location: str,
    sources: tuple[str, ...],
    catalogs: tuple[str, ...],
    mcp_config: Path | None,
    overlay: Path | None,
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
        changes = _update(
            location, load_entries([*sources, *catalogs], mcp_config), model, overlay, prune=not keep_unused
        )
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


def _update(location: str, tools: list[Any], model: str | None, overlay: Path | None, *, prune: bool) -> dict[str, int]:
    from toolsift.router import ToolRouter

    embedded = 0

    def note(done: int, total: int) -> None:
        nonlocal embedded
        embedded = done
        progress("Embedding", done, total)

    with progress_bar() as progress:
        router = ToolRouter(tools, model=model, index=location, overlay=overlay, progress=note)
    return {"tools": len(router.specs), "embedded": embedded, "deleted": router.prune() if prune else 0}


def _model_id(model: str) -> str:
    from toolsift.encoders.loading import load_encoder

    return load_encoder(model).id
