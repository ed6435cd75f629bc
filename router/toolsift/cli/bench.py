"""`toolsift bench`: recall and cost on logged runs, or recall on labelled turns."""

import json
import math
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from toolsift.cli.options import router_options
from toolsift.cli.terminal import print_lines, print_tables, progress_bar

if TYPE_CHECKING:
    from toolsift.evaluation import Prices, Report, RunsReport

DEFAULT_RUNS = 500


def _check_share(_context: click.Context, _option: click.Parameter, share: float | None) -> float | None:
    if share is not None and not 0 <= share <= 1:
        raise click.BadParameter("give a share from 0 to 1, such as 0.9 for 90%.")
    return share


def _parse_prices(_context: click.Context, _option: click.Parameter, text: str | None) -> "Prices":
    from toolsift.evaluation import Prices

    if text is None:
        return Prices()
    try:
        given = {key.strip(): float(price) for key, price in (part.split("=") for part in text.split(","))}
        valid = all(0 <= price < math.inf for price in given.values())
        plain = given.pop("input")
        if valid and plain:
            return Prices(**{key.replace("-", "_"): price / plain for key, price in given.items()}, per_million=plain)
    except (ValueError, KeyError, TypeError):
        pass
    raise click.BadParameter(
        "give the input's, and any others, as in input=3,cache-read=0.3,cache-write=3.75,output=15"
    )


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@router_options
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Use a fixed sample of this many turns or runs a set.  [default: every turn, {DEFAULT_RUNS} runs]",
)
@click.option(
    "--prices",
    metavar="PRICES",
    callback=_parse_prices,
    help="For runs, of a million tokens: input=3,cache-read=0.3,cache-write=3.75,output=15.",
)
@click.option("--quick", is_flag=True, help="For runs: do not try larger caps, pins or learning.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON, shares from 0 to 1.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write a report of every miss.")
@click.option(
    "--min-recall",
    type=float,
    callback=_check_share,
    help="Exit with status 1 if mean recall at --max-tools (of first uses, for runs) is below this share, such as 0.9.",
)
def command(
    paths: tuple[Path, ...],
    limit: int | None,
    prices: "Prices",
    quick: bool,
    as_json: bool,
    html: Path | None,
    min_recall: float | None,
    **options: Any,
) -> None:
    """Measure how many of the tools that your traffic needs get bound, and at what cost.

    \b
    toolsift bench tools.json runs.jsonl  a catalog, then logs of conversations
    toolsift bench record.jsonl           a log that holds its tools
    toolsift bench tools.json turns.csv   a catalog, then labelled turns as CSV or JSON lines
    toolsift bench FOLDER...              sets (tools.jsonl, and runs.jsonl or queries.jsonl)
    toolsift bench                        the bundled, model-labelled sample

    A log holds messages or request bodies of OpenAI, Anthropic or LangChain, OpenTelemetry GenAI spans, or
    Claude Code transcripts. Turns have the columns or keys `query` and `tools`; empty `tools` marks small talk.
    """
    from toolsift.evaluation import RunsReport, evaluate_runs, load_runs, render_html
    from toolsift.evaluation.logs.sets import holds_runs

    # `--html tools.json turns.csv`, with the report's name forgotten, must not overwrite the catalog.
    if html and (html.suffix.lower() not in (".html", ".htm") or not html.parent.is_dir()):
        raise click.BadParameter("name an .html file in a folder that exists.", param_hint="--html")
    if (
        (index := options["index"])
        and "://" not in index
        and "=" not in index
        and not Path(index).expanduser().exists()
    ):
        raise click.BadParameter(f"{index} does not exist.", param_hint="--index")
    report: Report | RunsReport
    if paths and holds_runs(paths[-1]):
        with progress_bar() as progress:
            sets = load_runs(*paths, limit=limit or DEFAULT_RUNS, progress=progress)
        click.echo(f"Indexing tools and replaying {sum(len(each.runs) for each in sets):,} runs...", err=True)
        with progress_bar() as progress:
            report = evaluate_runs(sets, prices=prices, compare=not quick, progress=progress, **options)
    else:
        report = _evaluate_turns(paths, limit, options)
    if as_json:
        click.echo(json.dumps(report.to_dict(), indent=2))
    elif isinstance(report, RunsReport):
        _print_runs(report)
    else:
        _print_turns(report)
    if html:
        try:
            html.write_text(render_html(report), encoding="utf-8", errors="replace")
        except OSError as error:
            raise click.BadParameter(f"cannot write it: {error.strerror}.", param_hint="--html") from error
        click.echo(f"Wrote {html}", err=True)
    if min_recall is not None and round(report.recall, 9) < min_recall:
        raise click.ClickException(f"Recall at {report.max_tools} is {report.recall:.4f}, below {min_recall}.")


def _evaluate_turns(paths: Sequence[Path], limit: int | None, options: dict[str, Any]) -> "Report":
    from toolsift.evaluation import ToolsiftRetriever, evaluate, load_sets

    sets = [each.sample(limit) if limit else each for each in load_sets(*paths)]
    turns, done = sum(len(each.turns) for each in sets), count(1)
    click.echo(f"Indexing tools and routing {turns:,} turns...", err=True)
    retriever = partial(ToolsiftRetriever, **options)
    with progress_bar() as progress:
        return evaluate(
            sets, retriever, max_tools=options["max_tools"], on_turn=lambda: progress("Routing", next(done), turns)
        )


def _print_turns(report: "Report") -> None:
    from toolsift.evaluation import tables

    facets = [table for each in report.sets for table in tables.facet_tables(report, each)]
    print_tables([*facets, tables.behaviour_table(report), tables.recall_table(report)])
    click.echo(f"\n{tables.verdict(report)}")


def _print_runs(report: "RunsReport") -> None:
    from toolsift.evaluation.replay import tables
    from toolsift.evaluation.replay.advice import advise

    for each in report.sets:
        print_tables(tables.set_tables(each, report.prices))
        notes = tables.notes(each)
        print_lines(["", *notes, *([""] if notes else []), *advise(each)])
    print_tables(tables.mean_tables(report))
