"""Retrieval metrics: for one turn, for many turns, and across sets."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist, fmean
from typing import Self

from toolsift.evaluation.turns import Turn

Z95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """The mean of a score between 0 and 1."""

    value: float
    turns: float

    @classmethod
    def of(cls, scores: Iterable[float]) -> Self:
        values = list(scores)
        return cls(fmean(values), len(values))

    @classmethod
    def across(cls, estimates: Iterable[Self]) -> Self:
        """Each set weighs the same, so the small ones limit how sure the mean is."""
        parts = list(estimates)
        return cls(fmean(part.value for part in parts), len(parts) ** 2 / sum(1 / p.turns for p in parts))

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval. Unlike a bootstrap, it stays wide when a few turns all score 1."""
        prior = Z95**2 / self.turns
        centre = (self.value + prior / 2) / (1 + prior)
        margin = math.sqrt(prior * self.value * (1 - self.value) + prior**2 / 4) / (1 + prior)
        return max(0.0, min(centre - margin, self.value)), min(1.0, max(centre + margin, self.value))


@dataclass(frozen=True)
class Outcome:
    """What a retriever bound for one turn."""

    turn: Turn
    bound_at: Mapping[int, Sequence[str]]
    """For each cap tried, the names, best first."""
    max_tools: int
    seconds: float = 0.0
    changed: bool | None = None
    """Whether the previous user turn got other tools; None if there was no such turn."""
    deep_ranking: Sequence[str] = field(default=(), repr=False)
    """After a miss, what a much larger cap binds."""

    @property
    def bound(self) -> Sequence[str]:
        return self.bound_at[self.max_tools]

    @property
    def missed(self) -> list[str]:
        return [tool for tool in self.turn.tools if self.rank(tool, self.bound) is None]

    def rank(self, tool: str, names: Sequence[str]) -> int | None:
        """The first place, from 1, that the tool or one of its alternatives holds."""
        serving = self.turn.serving(tool)
        return next((place for place, name in enumerate(names, start=1) if name in serving), None)

    def outranking(self, tool: str) -> list[str]:
        """The bound tools that the turn doesn't need, and that came before this one."""
        wanted = {name for needed in self.turn.tools for name in self.turn.serving(needed)}
        rank = self.rank(tool, self.bound)
        return [name for name in self.bound[:rank] if name not in wanted]

    def recall(self, k: int) -> float:
        return len(self._ranks(k)) / len(self.turn.tools)

    def ndcg(self) -> float:
        ideal = range(1, min(len(self.turn.tools), self.max_tools) + 1)
        return _dcg(set(self._ranks(self.max_tools))) / _dcg(ideal)

    def reciprocal_rank(self) -> float:
        return 1 / min(self._ranks(self.max_tools), default=math.inf)

    def _ranks(self, k: int) -> list[int]:
        return [rank for tool in self.turn.tools if (rank := self.rank(tool, self.bound_at[k]))]


@dataclass(frozen=True)
class Scores:
    """Means over turns that need tools. All but `recall` are taken at `max_tools`."""

    turns: int
    recall: Mapping[int, Estimate]
    complete: Estimate
    """The share of turns that got every tool they need."""
    ndcg: Estimate
    mrr: Estimate

    @classmethod
    def of(cls, tasks: Sequence[Outcome]) -> Self:
        return cls(
            turns=len(tasks),
            recall={k: Estimate.of(task.recall(k) for task in tasks) for k in tasks[0].bound_at},
            complete=Estimate.of(not task.missed for task in tasks),
            ndcg=Estimate.of(task.ndcg() for task in tasks),
            mrr=Estimate.of(task.reciprocal_rank() for task in tasks),
        )

    @classmethod
    def across(cls, sets: Sequence[Self]) -> Self:
        return cls(
            turns=sum(scores.turns for scores in sets),
            recall={k: Estimate.across(scores.recall[k] for scores in sets) for k in sets[0].recall},
            complete=Estimate.across(scores.complete for scores in sets),
            ndcg=Estimate.across(scores.ndcg for scores in sets),
            mrr=Estimate.across(scores.mrr for scores in sets),
        )


def _dcg(ranks: Iterable[int]) -> float:
    return sum(1 / math.log2(rank + 1) for rank in sorted(ranks))
