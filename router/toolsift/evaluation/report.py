"""The results of a run: per set, and the mean over sets."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, Self

import numpy as np

from toolsift.catalog import ToolSpec
from toolsift.evaluation.metrics import Outcome, Scores

Facet = Literal["lang", "kind"]
FACETS: tuple[Facet, ...] = ("lang", "kind")


@dataclass(frozen=True)
class Behaviour:
    """What the retriever does to requests at `max_tools`. None where no turn of the set can tell."""

    small_talk_skipped: float | None
    tasks_left_empty: float | None
    tools_bound: float | None
    tokens_saved: float | None
    tokens_saved_share: float | None
    list_changes: float | None
    p50_ms: float | None
    p95_ms: float | None
    index_seconds: float | None

    @classmethod
    def across(cls, sets: Sequence[Self]) -> Self:
        return cls(*(_mean(getattr(each, field.name) for each in sets) for field in fields(cls)))


@dataclass(frozen=True, repr=False)
class SetReport:
    name: str
    specs: Mapping[str, ToolSpec]
    outcomes: Sequence[Outcome]
    index_seconds: float

    @cached_property
    def tasks(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.turn.tools]

    @cached_property
    def misses(self) -> list[Outcome]:
        return [task for task in self.tasks if task.missed]

    @cached_property
    def scores(self) -> Scores:
        return Scores.of(self.tasks)

    @cached_property
    def behaviour(self) -> Behaviour:
        catalog_tokens = sum(spec.tokens for spec in self.specs.values())
        saved = catalog_tokens - fmean(sum(self.specs[n].tokens for n in o.bound) for o in self.outcomes)
        p50, p95 = np.percentile([1000 * outcome.seconds for outcome in self.outcomes], [50, 95])
        return Behaviour(
            small_talk_skipped=_mean(not o.bound for o in self.outcomes if not o.turn.tools),
            tasks_left_empty=_mean(not task.bound for task in self.tasks),
            tools_bound=_mean(len(outcome.bound) for outcome in self.outcomes),
            tokens_saved=saved,
            tokens_saved_share=saved / catalog_tokens,
            list_changes=_mean(outcome.changed for outcome in self.outcomes),
            p50_ms=float(p50),
            p95_ms=float(p95),
            index_seconds=self.index_seconds,
        )

    def by(self, facet: Facet) -> dict[str, Scores]:
        """Scores for each `lang` or `kind`; empty if the turns carry none."""
        groups: defaultdict[str, list[Outcome]] = defaultdict(list)
        for task in self.tasks:
            groups[getattr(task.turn, facet)].append(task)
        if not any(groups):
            return {}
        return {value or "(none)": Scores.of(groups[value]) for value in sorted(groups)}

    def confusions(self) -> Counter[tuple[str, str]]:
        """How often, for a needed tool, each unneeded tool was the best of those ranked above it."""
        return Counter(
            (tool, rival) for task in self.tasks for tool in task.turn.tools for rival in task.outranking(tool)[:1]
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "tools": len(self.specs),
            **_figures(self.scores),
            **vars(self.behaviour),
            **{f"by_{f}": {value: _figures(scores) for value, scores in self.by(f).items()} for f in FACETS},
            "misses": [
                {"source": miss.turn.source, "missed": miss.missed, "bound": list(miss.bound)} for miss in self.misses
            ],
        }


@dataclass(frozen=True)
class Report:
    """`scores` and `behaviour` are means in which every set weighs the same."""

    sets: Sequence[SetReport]
    max_tools: int

    @cached_property
    def scores(self) -> Scores:
        return Scores.across([each.scores for each in self.sets])

    @cached_property
    def behaviour(self) -> Behaviour:
        return Behaviour.across([each.behaviour for each in self.sets])

    @property
    def recall(self) -> float:
        """Mean recall at `max_tools`."""
        return self.scores.recall[self.max_tools].value

    @property
    def sufficient_cap(self) -> int:
        """The smallest cap tried whose recall is within one point of the best."""
        recall = {k: estimate.value for k, estimate in self.scores.recall.items()}
        return min(k for k, value in recall.items() if value >= max(recall.values()) - 0.01)

    def to_dict(self) -> dict[str, Any]:
        return {
            "max_tools": self.max_tools,
            "sets": [each.to_dict() for each in self.sets],
            "mean": _figures(self.scores) | vars(self.behaviour),
        }


def _figures(scores: Scores) -> dict[str, Any]:
    others = {"complete": scores.complete, "ndcg": scores.ndcg, "mrr": scores.mrr}
    return {
        "turns": scores.turns,
        "recall": {str(k): estimate.value for k, estimate in scores.recall.items()},
        **{name: estimate.value for name, estimate in others.items()},
        "intervals": {
            "recall": {str(k): list(estimate.interval) for k, estimate in scores.recall.items()},
            **{name: list(estimate.interval) for name, estimate in others.items()},
        },
    }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
