"""Recall, cost and learning on recorded agent runs: python benchmarks/agents.py DATA_FOLDER FOLDS_FOLDER [PART...]

FOLDS_FOLDER is written by `training/rebuild.py`. It holds a fit without each set that the shipped weights have seen.
"""

import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import click
from measuring import data_argument
from quality import table

from toolsift import ToolRouter
from toolsift.evaluation import Prices, Run, RunScores, RunSet, load_runs
from toolsift.evaluation.replay.scoring import replay_retrieved, replay_wrapped
from toolsift.ranking import weights

PRICED_RUNS = 30
SYSTEM_PROMPT = {"role": "system", "content": " " * 8000}  # 2,000 tokens that say nothing: most recordings have none


def each_set(data: Path, folds: Path) -> Iterator[tuple[RunSet, ToolRouter]]:
    """One run a task, successful where there is a choice."""
    for run_set in load_runs(data / "runs" / "eval"):
        by_task: dict[str, Run] = {}
        for run in sorted(run_set.runs, key=lambda run: not run.success):
            by_task.setdefault(run.task, run)
        fold = folds / f"{run_set.name}.npz"
        weights.use(fold if fold.exists() else weights.WEIGHTS)
        runs = random.Random(0).sample(list(by_task.values()), len(by_task))
        yield replace(run_set, runs=runs), ToolRouter(run_set.tools)


def wrapped(router: ToolRouter, runs: list[Run], *, inline: bool) -> RunScores:
    runs = [replace(run, messages=[SYSTEM_PROMPT, *run.messages]) for run in runs[:PRICED_RUNS]]
    return RunScores.of([replay_wrapped(run, router, router.catalog.rows, Prices(), inline=inline) for run in runs])


def with_mean(header: list[str], rows: list[list], digits: int) -> None:
    rows = [*rows, ["mean", *map(fmean, list(zip(*rows, strict=True))[1:])]]
    table(header, ([name, *(f"{value:.{digits}f}" for value in values)] for name, *values in rows))


def cost(data: Path, folds: Path) -> None:
    rows = []
    for run_set, router in each_set(data, folds):
        ways = [wrapped(router, list(run_set.runs), inline=inline) for inline in (True, False)]
        rows.append([run_set.name, *(value for way in ways for value in (way.cost_against_all, way.searches_a_run))])
    with_mean(["set", "inline: cost", "searches a run", "list: cost", "searches a run"], rows, 2)


def first_uses(router: ToolRouter, runs: list[Run]) -> list[tuple[str, bool]]:
    def retrieve(messages: list[dict], _: int) -> list[str]:
        return router.select(messages).names

    outcomes = (replay_retrieved(run, retrieve, router.max_tools, router.catalog.rows) for run in runs)
    return [(call.tool, call.was_bound) for outcome in outcomes for call in outcome.calls if call.is_first_use]


def learning(data: Path, folds: Path) -> None:
    rows, never_called = [], [[], []]
    for run_set, router in each_set(data, folds):
        taught, tested = list(run_set.runs[::2]), list(run_set.runs[1::2])
        called, before = {name for run in taught for name in run.calls}, first_uses(router, tested)
        router.learn_from(run.messages for run in taught)
        results = (before, first_uses(router, tested))
        for flags, result in zip(never_called, results, strict=True):
            flags += [bound for name, bound in result if name not in called]
        recalls = [100 * fmean(bound for _, bound in result) for result in results]
        rows.append([run_set.name, len(taught), *recalls, wrapped(router, tested, inline=True).searches_a_run])
    with_mean(["set", "runs taught", "first-use recall before", "after", "searches a run after"], rows, 1)
    before, after = (100 * fmean(flags) for flags in never_called)
    print(f"\nOf {len(never_called[0])} first calls to tools that no taught run used: {before:.1f}, then {after:.1f}.")


PARTS = {part.__name__: part for part in (cost, learning)}


@click.command(help=__doc__)
@data_argument
@click.argument("folds", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(data: Path, folds: Path, parts: tuple[str, ...]) -> None:
    for part in parts or PARTS:
        PARTS[part](data, folds)


if __name__ == "__main__":
    main()
