"""Replays one run against any retriever, or against what a wrapper really sends."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from toolsift.errors import ConversationError
from toolsift.evaluation.logs.run import LogError, Run
from toolsift.evaluation.logs.sets import RunSet
from toolsift.evaluation.replay.outcomes import RunOutcome, StepOutcome
from toolsift.evaluation.retriever import Retriever, ToolsiftRetriever
from toolsift.evaluation.turns import Messages
from toolsift.integrations.binding import MAX_SEARCHES, Binding
from toolsift.integrations.tally import Tally
from toolsift.ranking.entries import parse_tools
from toolsift.router import ToolRouter
from toolsift.selection.constraints import check_limit
from toolsift.selection.lists import CACHE_READ, CACHE_WRITE

SEARCH_OUTPUT_TOKENS = 40


@dataclass(frozen=True)
class Prices:
    """Of a token, against a plain input token."""

    cache_read: float = CACHE_READ
    cache_write: float = CACHE_WRITE
    output: float = 5.0
    per_million: float | None = None
    """What a million plain input tokens cost, in any currency."""


def score_runs(
    run_set: RunSet, retriever: Callable[[Any], Retriever] = ToolsiftRetriever, *, max_tools: int = 15
) -> list[RunOutcome]:
    """Build `retriever(tools)`, and ask it at each step of each run. `RunScores.of` sums up the result."""
    check_limit("max_tools", max_tools)
    outcomes, catalog = [], None
    for run in run_set.runs:
        if (tools := run.tools or run_set.tools) and tools != catalog:
            catalog, built, known = tools, retriever(tools), {spec.name for _, spec in parse_tools(tools)[0]}
        if tools:
            outcomes.append(replay_retrieved(run, built.retrieve, max_tools, known))
    return outcomes


def replay_retrieved(
    run: Run, retrieve: Callable[[Messages, int], Sequence[str]], max_tools: int, known: Collection[str]
) -> RunOutcome:
    try:
        steps = [
            StepOutcome.of(step, list(dict.fromkeys(retrieve(step.messages, max_tools)))[:max_tools], known)
            for step in run.steps()
        ]
    except ConversationError as error:
        raise LogError(f"{run.source}: {error}") from error
    return RunOutcome(run.source, steps)


def replay_wrapped(run: Run, router: ToolRouter, known: Collection[str], prices: Prices, *, inline: bool) -> RunOutcome:
    """After a miss, the model searches for the tools by name. The prompt cache is cold when the run begins."""
    tally = Tally(cache_read=prices.cache_read, cache_write=prices.cache_write)
    steps, searches, lost = [], 0, 0
    for step in run.steps():
        binding = Binding(router, step.messages, tools=run.tools, inline=inline)
        request = tally.begin(binding, step.messages, inline=inline)
        steps.append(StepOutcome.of(step, binding.selection.names, known))
        lost += not _recover(binding, [name for name in step.called if name in known])
        searches += binding.searches
        request.end(step.called)
    counts = tally.counts
    cost = counts.cost_routed + searches * SEARCH_OUTPUT_TOKENS * prices.output
    return RunOutcome(run.source, steps, searches, lost, cost, counts.cost_all)


def _recover(binding: Binding, needed: Sequence[str]) -> bool:
    """Search until all are bound, if that can be. What one search finds may push out another of them."""
    while missing := [name for name in needed if name not in binding.selection.names]:
        if not binding.offers_search or binding.searches == MAX_SEARCHES:
            return False
        binding.search({"query": ", ".join(map(binding.aliases.outward, missing))})
    return True
