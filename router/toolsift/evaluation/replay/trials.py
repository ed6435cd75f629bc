"""Replays runs through a router as it is set, and with each change that might help."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby
from typing import Any, Literal

from toolsift.errors import SelectionError
from toolsift.evaluation.logs.reader import Progress
from toolsift.evaluation.logs.run import LogError, Run
from toolsift.evaluation.logs.sets import RunSet
from toolsift.evaluation.replay.outcomes import RunOutcome, RunScores, runs_missing
from toolsift.evaluation.replay.scoring import Prices, replay_retrieved, replay_wrapped
from toolsift.evaluation.turns import Messages
from toolsift.router import ToolRouter
from toolsift.tools.patterns import ToolNames

Way = Literal["select", "list", "inline"]
"""How tools are bound: by `select`, or by a wrapper that rewrites the list, or by one that changes it inline."""
WAYS: tuple[Way, ...] = ("select", "list", "inline")

_CAP_FACTORS = (2, 4)
_FOLDS = 2
_MISSED_SHARE = 0.2  # of runs, for a tool to be tried as a pin


@dataclass
class Trial:
    max_tools: int
    pins: Sequence[str] = ()
    """Beside the router's own."""
    taught: bool = False
    """Each run is replayed after learning from half of the tasks, which lacks its own."""
    outcomes: dict[Way, list[RunOutcome]] = field(default_factory=lambda: {way: [] for way in WAYS}, repr=False)

    @cached_property
    def scores(self) -> dict[Way, RunScores]:
        return {way: RunScores.of(outcomes) for way, outcomes in self.outcomes.items()}

    @property
    def label(self) -> str:
        return f"max_tools={self.max_tools}{', with pins' * bool(self.pins)}{', taught' * self.taught}"


@dataclass(frozen=True)
class SetTrials:
    run_set: RunSet
    tools: int
    """The most that a run could call."""
    trials: list[Trial]
    """The first has the settings that were given."""

    @property
    def given(self) -> Trial:
        return self.trials[0]


def run_trials(run_set: RunSet, prices: Prices, progress: Progress, *, compare: bool, **options: Any) -> SetTrials:
    router = ToolRouter(run_set.tools, progress=partial(progress, "Embedding"), **options)
    size = _check(run_set, router)

    def replay(router: ToolRouter, runs: Iterable[Run], trials: Sequence[Trial], doing: str) -> None:
        for run in runs:
            for trial in trials:
                _replay(router, run, trial, prices)
            progress(f"{run_set.name}: {doing}", len(trials[0].outcomes["select"]), len(run_set.runs))

    cap = router.max_tools
    larger = [cap * factor for factor in _CAP_FACTORS if compare and cap * factor < size]
    trials = [Trial(each) for each in (cap, *larger)]
    replay(router, run_set.runs, trials, "replaying")
    if compare and (pins := _worth_pinning(trials[0], router)):
        trials.append(Trial(cap, pins))
        replay(router, run_set.runs, trials[-1:], "trying pins")
    folds = _folds(run_set.runs)
    if compare and size > cap and len(set(folds)) == _FOLDS:
        # Never the stored index: it must not be written to, and may know these very runs.
        options["index"] = None
        pupil = ToolRouter(run_set.tools, **options) if router.index else router
        trials.append(Trial(cap, taught=True))
        for fold in range(_FOLDS):
            pupil.forget()
            pupil.clear_cache()
            others = (run for run, its in zip(run_set.runs, folds, strict=True) if its != fold)
            for tools, runs in groupby(others, lambda run: run.tools):
                pupil.learn_from((run.messages for run in runs), tools=tools)
            held_out = (run for run, its in zip(run_set.runs, folds, strict=True) if its == fold)
            replay(pupil, held_out, trials[-1:], "cross-validating")
    return SetTrials(run_set, size, trials)


def _replay(router: ToolRouter, run: Run, trial: Trial, prices: Prices) -> None:
    def retrieve(messages: Messages, _cap: int) -> list[str]:
        return router.select(messages, tools=run.tools).names

    given = router.max_tools, router.always_include
    router.max_tools, router.always_include = trial.max_tools, (*router.always_include, *trial.pins)
    try:
        known = router.step((), tools=run.tools).catalog.rows
        trial.outcomes["select"].append(replay_retrieved(run, retrieve, trial.max_tools, known))
        trial.outcomes["list"].append(replay_wrapped(run, router, known, prices, inline=False))
        trial.outcomes["inline"].append(replay_wrapped(run, router, known, prices, inline=True))
    finally:
        router.max_tools, router.always_include = given


def _check(run_set: RunSet, router: ToolRouter) -> int:
    """Returns the size of the largest catalog."""
    size, unmatched, has_calls = 0, list(router.always_include), False
    names = ToolNames(())
    for tools, runs in groupby(run_set.runs, lambda run: run.tools):
        catalog = router.step((), tools=tools).catalog
        size, names = max(size, len(catalog.names)), catalog.tool_names
        unmatched = [pin for pin in unmatched if not names.find(pin)]
        has_calls = has_calls or any(name in catalog.rows for name in _called(runs))
    if unmatched:
        raise SelectionError(names.explain_miss(unmatched[0], "always_include"))
    if not has_calls:
        raise LogError(f"None of the {len(run_set.runs):,} runs drawn from {run_set.name!r} calls a known tool.")
    return size


def _called(runs: Iterable[Run]) -> Iterator[str]:
    return (name for run in runs for step in run.steps() for name in step.called)


def _worth_pinning(given: Trial, router: ToolRouter) -> list[str]:
    outcomes = [outcome for outcome in given.outcomes["select"] if outcome.calls]
    room = given.max_tools // 3 - len(router.step(()).pins or router.always_include)
    missed = [
        name for name, runs in runs_missing(outcomes).most_common() if runs >= max(2, _MISSED_SHARE * len(outcomes))
    ]
    return [name for name in missed if router.step(()).permissions.permits(name)][: max(room, 0)]


def _folds(runs: Iterable[Run]) -> list[int]:
    """For each run. Tasks are dealt out in turn."""
    tasks: dict[object, int] = {}
    return [tasks.setdefault(run.task or number, len(tasks)) % _FOLDS for number, run in enumerate(runs)]
