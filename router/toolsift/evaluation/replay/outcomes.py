"""What was bound for each call of a run, and the figures of many runs."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self

from toolsift.evaluation.logs.run import RunStep
from toolsift.evaluation.metrics import Estimate

_SAID_CHARACTERS = 300


class CallOutcome(NamedTuple):
    tool: str
    is_first_use: bool
    was_bound: bool | None
    """None for a tool that the catalog lacks."""


class StepOutcome(NamedTuple):
    calls: list[CallOutcome]
    said: str
    """The start of what the user had just said, if the step follows that."""

    @classmethod
    def of(cls, step: RunStep, bound: Collection[str], known: Collection[str]) -> Self:
        calls = [CallOutcome(n, n in step.first_uses, n in bound if n in known else None) for n in step.called]
        last = step.messages[-1]
        return cls(calls, last["content"].strip()[:_SAID_CHARACTERS] if last["role"] == "user" else "")


@dataclass(frozen=True)
class RunOutcome:
    source: str
    steps: list[StepOutcome]
    searches: int = 0
    steps_lost: int = 0
    """Steps whose tools no search could bind."""
    cost: float | None = None
    """In plain input tokens, with the prompt cache counted."""
    cost_of_all: float | None = None
    """The same with every tool bound."""

    @property
    def calls(self) -> list[CallOutcome]:
        """To known tools."""
        return [call for step in self.steps for call in step.calls if call.was_bound is not None]

    @property
    def missed(self) -> list[str]:
        return [call.tool for call in self.calls if not call.was_bound]


@dataclass(frozen=True)
class RunScores:
    """Recall is pooled over calls. The rest is over the runs that call a known tool, except cost, which is over all."""

    first_use_recall: Estimate
    call_recall: Estimate
    runs_with_no_miss: Estimate
    searches_a_run: float
    steps_lost_a_run: float
    cost_against_all: float | None
    """1 is binding every tool, cached."""
    tokens_a_run: float | None
    tokens_a_run_with_all: float | None

    @classmethod
    def of(cls, outcomes: Sequence[RunOutcome]) -> Self:
        tasks = [outcome for outcome in outcomes if outcome.calls]
        calls = [call for task in tasks for call in task.calls]
        cost = _mean([outcome.cost for outcome in outcomes])
        cost_of_all = _mean([outcome.cost_of_all for outcome in outcomes])
        return cls(
            Estimate.of(bool(call.was_bound) for call in calls if call.is_first_use),
            Estimate.of(bool(call.was_bound) for call in calls),
            Estimate.of(not task.missed for task in tasks),
            fmean(task.searches for task in tasks),
            fmean(task.steps_lost for task in tasks),
            cost / cost_of_all if cost is not None and cost_of_all else None,
            cost,
            cost_of_all,
        )

    @classmethod
    def across(cls, sets: Sequence[Self]) -> Self:
        """Each set weighs the same."""
        columns = zip(*(vars(each).values() for each in sets), strict=True)
        means: list[Any] = [Estimate.across(c) if isinstance(c[0], Estimate) else _mean(c) for c in columns]
        return cls(*means)

    def to_dict(self) -> dict[str, Any]:
        figures = {key: value.value if isinstance(value, Estimate) else value for key, value in vars(self).items()}
        return figures | {"first_use_interval": list(self.first_use_recall.interval)}


def runs_missing(outcomes: Sequence[RunOutcome]) -> Counter[str]:
    """For each tool, in how many runs it was called while not bound."""
    return Counter(tool for outcome in outcomes for tool in dict.fromkeys(outcome.missed))


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
