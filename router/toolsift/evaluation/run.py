"""Runs a retriever over sets."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from time import perf_counter
from typing import Any

from toolsift.catalog import parse_tool
from toolsift.errors import ConversationError, SelectionError
from toolsift.evaluation.metrics import Outcome
from toolsift.evaluation.report import Report, SetReport
from toolsift.evaluation.retriever import Retriever, ToolsiftRetriever
from toolsift.evaluation.rows import LabelError
from toolsift.evaluation.sets import EvalSet
from toolsift.evaluation.turns import Messages, Turn

CAPS = (1, 3, 5, 10, 15)
DEEP_CAP = 100


def evaluate(
    sets: Iterable[EvalSet],
    retriever: Callable[[Any], Retriever] = ToolsiftRetriever,
    *,
    max_tools: int = 15,
    count_changes: bool = True,
    on_turn: Callable[[], object] = lambda: None,
) -> Report:
    """Build `retriever(tools)` for each set and score what it binds.

    `count_changes` also routes each turn's previous user turn. `on_turn` is called after each, for progress.
    """
    sets = list(sets)
    if max_tools < 1:
        raise SelectionError(f"max_tools must be at least 1, not {max_tools}.")
    if not sets:
        raise LabelError("There is no set to measure.")
    for eval_set in sets:
        _check(eval_set)
    reports = []
    catalog = None
    for eval_set in sets:
        if eval_set.tools != catalog:
            catalog = eval_set.tools
            started = perf_counter()
            built = retriever(catalog)
            index_seconds = perf_counter() - started
        outcomes = []
        for turn in eval_set.turns:
            try:
                outcomes.append(_run(built, turn, max_tools, count_changes))
            except ConversationError as error:
                raise LabelError(f"{turn.source or eval_set.name}: {error}") from error
            on_turn()
        specs = {spec.name: spec for spec in map(parse_tool, catalog)}
        reports.append(SetReport(eval_set.name, specs, outcomes, index_seconds))
    return Report(reports, max_tools)


def _check(eval_set: EvalSet) -> None:
    if not any(turn.tools for turn in eval_set.turns):
        raise LabelError(f"No turn in {eval_set.name!r} needs a tool, so it has no recall.")
    names = {parse_tool(tool).name for tool in eval_set.tools}
    for turn in eval_set.turns:
        if unknown := [tool for tool in turn.tools if tool not in names]:
            raise LabelError(f"{turn.source or eval_set.name}: the catalog has no tool named {unknown[0]!r}.")


def _run(retriever: Retriever, turn: Turn, max_tools: int, count_changes: bool) -> Outcome:
    def bind(messages: Messages, k: int) -> list[str]:
        return list(dict.fromkeys(retriever.retrieve(messages, k)))[:k]

    if clear_cache := getattr(retriever, "clear_cache", None):
        clear_cache()
    started = perf_counter()
    bound = bind(turn.messages, max_tools)
    seconds = perf_counter() - started

    caps = sorted({*CAPS, max_tools})
    bound_at = {k: bound if k == max_tools else bind(turn.messages, k) for k in caps}
    previous = _up_to_previous_request(turn.messages)
    changed = set(bind(previous, max_tools)) != set(bound) if count_changes and previous else None
    outcome = Outcome(turn, bound_at, max_tools, seconds, changed)
    if outcome.missed:
        return replace(outcome, deep_ranking=bind(turn.messages, max(DEEP_CAP, 2 * max_tools)))
    return outcome


def _up_to_previous_request(messages: Messages) -> Messages:
    requests = [place for place, message in enumerate(messages[:-1]) if message.get("role") == "user"]
    return messages[: requests[-1] + 1] if requests else ()
