"""`toolsift learn`"""

import json
from collections import Counter
from itertools import groupby
from pathlib import Path

import click

from toolsift.cli.options import catalog_options, load_entries, model_option
from toolsift.cli.terminal import print_lines, progress_bar


@click.command()
@click.argument("index")
@click.argument("logs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@catalog_options
@model_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
def command(
    index: str,
    logs: tuple[Path, ...],
    catalogs: tuple[str, ...],
    mcp_config: Path | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Teach the stored INDEX, a file or a postgresql:// URL, from the tool calls in LOGS. It keeps no text.

    LOGS are files or folders, as for bench. The tools are those of --catalog, or else those of a folder's
    tools.jsonl, or else the log's own.
    """
    from toolsift.evaluation.logs.sets import open_logs
    from toolsift.evaluation.replay.tables import skipped_note, unknown_note
    from toolsift.router import ToolRouter

    learned, unknown = 0, Counter[str]()
    with progress_bar() as progress:
        opened = list(open_logs(logs, load_entries(catalogs, mcp_config), progress))
        router = None
        for log in opened:
            for tools, runs in groupby(
                (run for run in log if set(run.calls) - log.unknown_calls.keys()), lambda run: run.tools
            ):
                # As the catalog, so that lessons go by name: they then serve these tools in a request or a catalog.
                router = router or ToolRouter(model=model, index=index)
                router.sync(tools or log.tools)
                learned += router.learn_from(run.messages for run in runs)
            unknown += log.unknown_calls
    total, skipped = sum(len(each.log) for each in opened), sum(each.log.skipped_lines for each in opened)
    if as_json:
        facts = {"runs": total, "learned": learned, "unknown_tools": dict(unknown), "skipped_lines": skipped}
        click.echo(json.dumps(facts, indent=2))
        return
    click.echo(f"Learned from {learned:,} of {total:,} runs.")
    if unknown:
        print_lines([unknown_note(unknown)])
    print_lines(
        skipped_note(each.log.skipped_lines, each.log.first_skipped) for each in opened if each.log.skipped_lines
    )
