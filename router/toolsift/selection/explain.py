"""Why one tool was or was not bound, and what to change."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from toolsift.catalog.overlay import Overlay
from toolsift.ranking.scores import Rows
from toolsift.ranking.signals import SIGNALS, tool_signals
from toolsift.selection.lists import LEAST_SHARE
from toolsift.selection.reasons import reasons_for
from toolsift.selection.replay import Replay
from toolsift.selection.result import Hit, Selection
from toolsift.selection.step import Step

Cause = Literal["bound", "hidden", "forbidden", "tool choice", "small talk", "budget", "cap", "unlikely", "kept list"]

_RIVALS = 10
_TEACH = "Give it examples like this request in an overlay, or teach the router with `toolsift learn`."


@dataclass(frozen=True, kw_only=True)
class Explanation:
    tool: str
    cause: Cause
    advice: str
    rank: int | None
    """From 1, among the permitted tools. None if it is out of the running."""
    score: float
    signals: dict[str, float]
    """What the step model read of this tool."""
    best_signals: dict[str, float]
    """The same of the first tool, to compare with."""
    outranked_by: list[Hit]
    """The best ten of those above it."""

    @property
    def bound(self) -> bool:
        return self.cause == "bound"

    def __str__(self) -> str:
        place = f": rank {self.rank}, score {self.score:.4f}" if self.rank else ""
        lines = [f"{self.tool} is {'bound' if self.bound else 'not bound'}{place}."]
        if self.outranked_by:
            width = max(len(hit.name) for hit in self.outranked_by)
            lines += ["", "Outranked by"]
            lines += [f"  {hit.name:{width}}  {hit.score:.3f}  {hit.reason}" for hit in self.outranked_by]
        if shown := [name for name, value in self.signals.items() if value or self.best_signals[name]]:
            width = max(map(len, shown))
            lines += ["", f"{'Signals':{width + 2}}   this  first"]
            lines += [f"  {name:{width}}  {self.signals[name]:5.2f}  {self.best_signals[name]:5.2f}" for name in shown]
        return "\n".join([*lines, "", self.advice])


def explain(step: Step, tool: str, overlay: Overlay, max_tools: int, max_tokens: int) -> Explanation:
    name = step.catalog.resolve(tool, "explain")
    row, selection = step.catalog.rows[name], step.select(max_tools, max_tokens)
    replay = step.replay("plain", max_tools, max_tokens, stands_by_lists=False) if step.permits(name) else None
    order = replay.prediction.order if replay else np.empty(0, np.intp)
    rank = order.tolist().index(row) + 1 if row in order else None
    rivals = order[: min(_RIVALS, rank - 1) if rank else _RIVALS].tolist()
    signals, best_signals, score, hits = {}, {}, 0.0, []
    if replay and len(order):
        signals, best_signals = _signals(replay, np.union1d(order, [row]), [row, int(order[0])])
        score, reasons = (
            replay.prediction.probabilities.item(row),
            reasons_for(replay.context, rivals) if rivals else [],
        )
        hits = [
            Hit(step.catalog.names[rival], replay.prediction.probabilities.item(rival), reason)
            for rival, reason in zip(rivals, reasons, strict=True)
        ]

    cause: Cause
    if overlay.hides([step.catalog.specs[row]]):
        cause, advice = "hidden", "The overlay hides it. Take it out of `hide`."
    elif not step.permits(name):
        cause, advice = "forbidden", "It is not permitted, so it is never ranked or sent. Add it to `allow`."
    elif name in selection.names:
        reason = next((hit.reason for hit in selection.hits if hit.name == name), "a call is required")
        cause, advice = "bound", f"Nothing to change. It is bound for this reason: {reason}."
    elif step.choice.mode == "none":
        cause, advice = "tool choice", "tool_choice is none, which binds no tool."
    elif selection.small_talk:
        cause = "small talk"
        advice = f"The message was taken for small talk, which binds only pins. Turn off skip_small_talk. {_TEACH}"
    else:
        is_likely = bool(score) and (not hits or score >= LEAST_SHARE * hits[0].score)
        cause, advice = _why_left_out(step, row, rank if is_likely else None, selection, max_tools, max_tokens)
    return Explanation(
        tool=name,
        cause=cause,
        advice=advice,
        rank=rank,
        score=score,
        signals=signals,
        best_signals=best_signals,
        outranked_by=hits,
    )


def _why_left_out(
    step: Step, row: int, rank: int | None, selection: Selection, max_tools: int, max_tokens: int
) -> tuple[Cause, str]:
    """`rank` is None for a tool too unlikely for any list. Each limit that is advised has been tried."""
    name, size = step.catalog.names[row], step.catalog.sizes[row]
    if name in (unlimited := step.select(max_tools, step.catalog.tokens)).names:
        return "budget", (
            f"Its {size:,} tokens do not fit: {selection.tokens_sent:,} of max_tokens={max_tokens:,} are taken. "
            f"Raise max_tokens to {unlimited.tokens_sent:,}, shorten its schema, or pin it with always_include."
        )
    if rank is None:
        return "unlikely", f"Too little in the conversation points to it. {_TEACH} Or pin it with always_include."
    first = max(rank, max_tools + 1)
    for cap in (*range(first, first + len(step.pins) + 4), 2 * first):
        if rank + len(step.pins) + 3 > max_tools and name in (larger := step.select(cap, step.catalog.tokens)).names:
            tokens = f" and max_tokens to {larger.tokens_sent:,}" if larger.tokens_sent > max_tokens else ""
            return "cap", f"The list is full. {_TEACH} Or raise max_tools to {cap}{tokens}, or pin it."
    return "kept list", f"The last step's list was kept, since a new one would gain too little. {_TEACH} Or pin it."


def _signals(replay: Replay, candidates: Rows, rows: list[int]) -> list[dict[str, float]]:
    columns = tool_signals(replay.context, candidates)[:, candidates.searchsorted(rows)]
    return [dict(zip(SIGNALS, column, strict=True)) for column in columns.T.tolist()]
