"""Retrievers on the same labelled turns, or on the same steps of recorded runs."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import click

from toolsift.evaluation import (
    Retriever,
    Run,
    RunScores,
    Scores,
    ToolsiftRetriever,
    evaluate,
    load_runs,
    load_sets,
    score_runs,
)
from toolsift.ranking import weights

from .lineup import PEERS, PeerRetriever
from .results import OURS, Comparison, Figures, Row, Size

RUNS_A_SET = 100


class Entrant(NamedTuple):
    name: str
    package: str
    build: Callable[[Any], Retriever]

    @property
    def release(self) -> str:
        return "this checkout" if self.name == OURS else f"{self.package} {version(self.package)}"


ENTRANTS = (
    Entrant(OURS, "toolsift", ToolsiftRetriever),
    *(Entrant(peer.name, peer.package, partial(PeerRetriever, peer)) for peer in PEERS),
)


def on_turns(earlier: Comparison, entrants: Sequence[Entrant], paths: Sequence[Path], limit: int) -> Comparison:
    sets = [replace(each, turns=[t for t in each.turns if t.tools]).sample(limit) for each in load_sets(*paths)]
    # Sets with the same catalog go side by side, so that it is indexed once.
    catalogs = [each.tools for each in sets]
    sets.sort(key=lambda each: catalogs.index(each.tools))
    measured = {}
    for entrant in _announced(entrants, "turns"):
        report = evaluate(sets, entrant.build, count_changes=False)
        by_set = {each.name: _recalls(each.scores) for each in report.sets}
        measured[entrant.name] = Figures(release=entrant.release, mean=_turns_row(report.scores), sets=by_set)
    return earlier.updated({each.name: Size(tools=len(each.tools), cases=len(each.turns)) for each in sets}, measured)


def on_runs(earlier: Comparison, entrants: Sequence[Entrant], path: Path, folds: Path | None) -> Comparison:
    sets = [replace(each, runs=_one_a_task(list(each.runs))[:RUNS_A_SET]) for each in load_runs(path)]
    held_out = {file.stem: file for file in folds.glob("*.npz")} if folds else {}
    measured = {}
    for entrant in _announced(entrants, "runs"):
        scores = {}
        for each in sets:
            weights.use(held_out.get(each.name, weights.WEIGHTS))
            scores[each.name] = RunScores.of(score_runs(each, entrant.build))
        weights.use()
        mean, by_set = RunScores.across([*scores.values()]), {name: _runs_row(each) for name, each in scores.items()}
        measured[entrant.name] = Figures(release=entrant.release, mean=_runs_row(mean), sets=by_set)
    return earlier.updated({each.name: Size(tools=len(each.tools), cases=len(each.runs)) for each in sets}, measured)


def _one_a_task(runs: list[Run]) -> list[Run]:
    """A successful one where there is a choice, in a fixed random order."""
    random.Random(0).shuffle(runs)
    by_task: dict[str, Run] = {}
    for run in sorted(runs, key=lambda run: not run.success):
        by_task.setdefault(run.task or run.source, run)
    chosen = list(by_task.values())
    random.Random(1).shuffle(chosen)
    return chosen


def _announced(entrants: Sequence[Entrant], cases: str) -> Iterator[Entrant]:
    for entrant in entrants:
        click.echo(f"{entrant.name}, on {cases}", err=True)
        yield entrant


def _recalls(scores: Scores) -> Row:
    return _percent({f"@{k}": estimate.value for k, estimate in scores.recall.items()})


def _turns_row(scores: Scores) -> Row:
    low, high = scores.recall[15].interval
    others = {"all found": scores.complete.value, "nDCG": scores.ndcg.value, "MRR": scores.mrr.value}
    return _recalls(scores) | _percent({"low": low, "high": high, **others})


def _runs_row(scores: RunScores) -> Row:
    return _percent(
        {
            "first use": scores.first_use_recall.value,
            "all calls": scores.call_recall.value,
            "no miss": scores.runs_with_no_miss.value,
        }
    )


def _percent(shares: dict[str, float]) -> Row:
    return {column: round(100 * share, 1) for column, share in shares.items()}
