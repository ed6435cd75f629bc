"""The results of replaying runs: per set, and the mean over sets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from toolsift.evaluation.logs.reader import Progress
from toolsift.evaluation.logs.run import LogError
from toolsift.evaluation.logs.sets import RunSet
from toolsift.evaluation.replay.advice import advise
from toolsift.evaluation.replay.outcomes import RunScores, runs_missing
from toolsift.evaluation.replay.scoring import Prices
from toolsift.evaluation.replay.trials import WAYS, SetTrials, Way, run_trials


@dataclass(frozen=True)
class RunsReport:
    sets: Sequence[SetTrials]
    prices: Prices

    @property
    def max_tools(self) -> int:
        return self.sets[0].given.max_tools

    @cached_property
    def means(self) -> dict[str, dict[Way, RunScores]]:
        """By label, for the trials that every set had. Each set weighs the same."""
        sets = [{trial.label: trial.scores for trial in each.trials} for each in self.sets]
        shared = [label for label in sets[0] if all(label in each for each in sets)]
        return {label: {way: RunScores.across([each[label][way] for each in sets]) for way in WAYS} for label in shared}

    @property
    def scores(self) -> dict[Way, RunScores]:
        """With the settings that were given."""
        return self.means[self.sets[0].given.label]

    @property
    def recall(self) -> float:
        """Mean first-use recall, as `select` binds."""
        return self.scores["select"].first_use_recall.value

    def to_dict(self) -> dict[str, Any]:
        trials = [{"label": label, **_figures(scores)} for label, scores in self.means.items()]
        return {
            "max_tools": self.max_tools,
            "prices": vars(self.prices),
            "sets": [_set_figures(each) for each in self.sets],
            "mean": {"first_use_recall": self.recall, **_figures(self.scores), "trials": trials[1:]},
        }


def evaluate_runs(
    sets: Iterable[RunSet],
    *,
    prices: Prices = Prices(),  # noqa: B008
    compare: bool = True,
    progress: Progress = lambda *_: None,
    **options: Any,
) -> RunsReport:
    """Replay each set through `ToolRouter(tools, **options)`. `compare` also tries larger caps, pins and learning."""
    if not (results := [run_trials(each, prices, progress, compare=compare, **options) for each in sets]):
        raise LogError("There is no set to measure.")
    return RunsReport(results, prices)


def _set_figures(each: SetTrials) -> dict[str, Any]:
    run_set, outcomes = each.run_set, each.given.outcomes["select"]
    return {
        "name": run_set.name,
        "tools": each.tools,
        "runs": len(outcomes),
        "runs_in_log": run_set.runs_in_log or len(outcomes),
        "steps": sum(len(outcome.steps) for outcome in outcomes),
        "calls": sum(len(outcome.calls) for outcome in outcomes),
        "first_uses": sum(call.is_first_use for outcome in outcomes for call in outcome.calls),
        "first_use_recall": each.given.scores["select"].first_use_recall.value,
        **_figures(each.given.scores),
        "trials": [
            {"label": t.label, "max_tools": t.max_tools, "pins": list(t.pins), "taught": t.taught, **_figures(t.scores)}
            for t in each.trials[1:]
        ],
        "missed_tools": dict(runs_missing(outcomes).most_common()),
        "misses": [{"source": outcome.source, "missed": outcome.missed} for outcome in outcomes if outcome.missed],
        "unknown_tools": dict(run_set.unknown_calls.most_common()),
        "skipped_lines": run_set.skipped_lines,
        "advice": advise(each),
    }


def _figures(scores: dict[Way, RunScores]) -> dict[str, Any]:
    return {way: each.to_dict() for way, each in scores.items()}
