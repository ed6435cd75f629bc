"""`toolsift bench`: recall on labelled turns."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from toolsift.evaluation import EvalSet, Report


def _check_share(_context: click.Context, _option: click.Parameter, share: float | None) -> float | None:
    if share is not None and not 0 <= share <= 1:
        raise click.BadParameter("give a share from 0 to 1, such as 0.9 for 90%.")
    return share


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--max-tools", "-k", default=15, show_default=True, type=click.IntRange(min=1), help="The cap.")
@click.option("--model", help="An embedding model's name or folder, in place of the default.")
@click.option("--limit", type=click.IntRange(min=1), help="Use a fixed sample of this many turns a set.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON, shares from 0 to 1.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write a report of every miss.")
@click.option(
    "--min-recall",
    type=float,
    callback=_check_share,
    help="Exit with status 1 if mean recall at --max-tools is below this share, such as 0.9.",
)
def command(
    paths: tuple[Path, ...],
    max_tools: int,
    model: str | None,
    limit: int | None,
    as_json: bool,
    html: Path | None,
    min_recall: float | None,
) -> None:
    """Measure how many of the tools that labelled turns need get bound.

    \b
    toolsift bench                        the bundled, model-labelled sample
    toolsift bench tools.json turns.csv   a catalog, then turns as CSV or JSON lines
    toolsift bench FOLDER...              sets (tools.jsonl, queries.jsonl), or folders of them

    Turns have the columns or keys `query` and `tools`; empty `tools` marks small talk.
    """
    from toolsift.evaluation import load_sets, render_html

    # `--html tools.json turns.csv`, with the report's name forgotten, must not overwrite the catalog.
    if html and (html.suffix.lower() not in (".html", ".htm") or not html.parent.is_dir()):
        raise click.BadParameter("name an .html file in a folder that exists.", param_hint="--html")
    sets = [each.sample(limit) if limit else each for each in load_sets(*paths)]
    report = _evaluate(sets, model, max_tools)
    if as_json:
        click.echo(json.dumps(report.to_dict(), indent=2))
    else:
        _print(report)
    if html:
        try:
            html.write_text(render_html(report), encoding="utf-8", errors="replace")
        except OSError as error:
            raise click.BadParameter(f"cannot write it: {error.strerror}.", param_hint="--html") from error
        click.echo(f"Wrote {html}", err=True)
    if min_recall is not None and round(report.recall, 9) < min_recall:
        raise click.ClickException(f"Recall at {max_tools} is {report.recall:.4f}, below {min_recall}.")


def _evaluate(sets: "list[EvalSet]", model: str | None, max_tools: int) -> "Report":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from toolsift.evaluation import ToolsiftRetriever, evaluate

    console = Console(stderr=True)
    turns = sum(len(each.turns) for each in sets)
    console.print(f"Indexing tools and routing {turns:,} turns...", highlight=False)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Routing", total=turns)
        retriever = partial(ToolsiftRetriever, model=model)
        return evaluate(sets, retriever, max_tools=max_tools, on_turn=partial(progress.advance, task))


def _print(report: "Report") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from toolsift.evaluation import tables

    # Told the terminal's real width, rich would cut figures short to fit it.
    console = Console(highlight=False, width=1000)
    facets = [table for each in report.sets for table in tables.facet_tables(report, each)]
    for table in [*facets, tables.behaviour_table(report), tables.recall_table(report)]:
        drawn = Table(
            title=Text(table.title),
            title_justify="left",
            box=box.SIMPLE_HEAD,
            padding=(0, 0, 0, 1),
            pad_edge=False,
            show_edge=False,
        )
        for place, (title, *cells) in enumerate(zip(table.header, *table.rows, strict=True)):
            width = max(Text(text).cell_len for text in [*title.split(), *cells])
            drawn.add_column(title, justify="right" if place else "left", width=width)
        for row in table.rows:
            drawn.add_row(*map(Text, row), style="bold" if table.ends_with_mean and row is table.rows[-1] else "")
        console.print()
        console.print(drawn)
    click.echo(f"\n{tables.verdict(report)}")
