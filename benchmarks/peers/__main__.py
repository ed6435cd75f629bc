from pathlib import Path

import click

from . import figures
from .measure import ENTRANTS, on_runs, on_turns
from .results import OURS, Results

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("paths", nargs=-1, type=FOLDER)
@click.option("--people", type=FOLDER, help="Sets of text that people typed, which get a table of their own.")
@click.option("--runs", type=FOLDER, help="Sets of recorded agent runs.")
@click.option("--folds", type=FOLDER, help="Holds SET.npz, toolsift's weights fitted without that set of runs.")
@click.option("--limit", default=400, show_default=True, help="Turns that need tools to sample from a set.")
@click.option("--only", multiple=True, metavar="NAME", help="Measure only the retriever of this name. Repeatable.")
@click.option("--skip", multiple=True, metavar="TEXT", help="Do not measure those whose names hold this text.")
@click.option("--write-docs", is_flag=True, help="Publish in results.json, docs/benchmarks.md and its plot.")
def main(
    paths: tuple[Path, ...],
    people: Path | None,
    runs: Path | None,
    folds: Path | None,
    limit: int,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    write_docs: bool,
) -> None:
    """Score toolsift and its peers on the same turns and steps. PATHS are set folders, or folders of them.

    A retriever that is not measured keeps its published figures, if the sets are the published ones.
    """
    names = [entrant.name for entrant in ENTRANTS]
    if unknown := set(only) - set(names):
        raise click.UsageError(f"No retriever is named {min(unknown)!r}. Choose from: {'; '.join(names)}.")
    if not (paths or people or runs):
        raise click.UsageError("Give PATHS, --people or --runs.")
    chosen = [name for name in only or names if not any(text.lower() in name.lower() for text in skip)]
    if write_docs and runs and OURS in chosen and not (folds and any(folds.glob("*.npz"))):
        raise click.UsageError("The shipped weights were fitted on some of the runs. To publish, give --folds.")
    entrants = [entrant for entrant in ENTRANTS if entrant.name in chosen]

    results, sections = Results.load(), {}
    if paths:
        results.suite = on_turns(results.suite, entrants, paths, limit)
        sections["suite"] = figures.suite_tables(results.suite)
    if people:
        results.people = on_turns(results.people, entrants, [people], limit)
        sections["people"] = figures.people_table(results.people)
    if runs:
        results.runs = on_runs(results.runs, entrants, runs, folds)
        sections["runs"] = figures.runs_table(results.runs)

    click.echo("\n\n".join(sections.values()))
    if write_docs:
        results.save()
        for name, text in sections.items():
            figures.replace_section(PAGE, name, text)
        if paths:
            figures.plot(results.suite, PAGE.with_name("recall.svg"))


if __name__ == "__main__":
    main()
