from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from toolsift.evaluation import evaluate, load_sets

from . import figures
from .lineup import PEERS, PeerRetriever

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False))
@click.option("--limit", default=400, show_default=True, help="Turns that need tools to sample from a set.")
@click.option("--skip", multiple=True, help="Leave out the peers whose names hold this text.")
@click.option("--write-docs", is_flag=True, help="Replace the tables and the plot of docs/benchmarks.md.")
def main(paths: tuple[str, ...], limit: int, skip: tuple[str, ...], write_docs: bool) -> None:
    """Score toolsift and its peers on the same turns. PATHS are set folders, or folders of them."""
    sets = [replace(each, turns=[t for t in each.turns if t.tools]).sample(limit) for each in load_sets(*paths)]
    peers = [peer for peer in PEERS if not any(text.lower() in peer.name.lower() for text in skip)]
    # Sets with the same catalog go side by side, so that it is indexed once.
    catalogs = [each.tools for each in sets]
    sets.sort(key=lambda each: catalogs.index(each.tools))

    reports = {}
    for peer in peers:
        click.echo(peer.name, err=True)
        reports[peer] = evaluate(sets, partial(PeerRetriever, peer), count_changes=False)
    click.echo("toolsift", err=True)
    ours = evaluate(sets, count_changes=False)

    tables = figures.markdown(ours, reports)
    click.echo(tables)
    if write_docs:
        figures.replace_section(PAGE, tables)
        figures.plot(ours, reports, PAGE.with_name("recall.svg"))


if __name__ == "__main__":
    main()
