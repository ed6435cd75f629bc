"""What was learned from runs, as inputs to the network that corrects the step model by it."""

import math

import numpy as np

from toolsift.ranking import context as tracks
from toolsift.ranking.context import Context
from toolsift.ranking.lessons import NEXT, USED, WITH
from toolsift.ranking.scores import LOG_RANGE, Ranker, Rows
from toolsift_indexes import Vectors

USAGE_SIGNALS = (
    "untaught guess", "ever used", "runs that used it", "used, against the most used", "group used",
    "share of what came next", "times it came next",
    "used with the last tools", "used with the tools called", "least used with one of them", "used only with them",
    "used with likely tools",
    "request", "any request", "any request meaning", "called", "just called",
    "runs learned", "first step", "user just spoke",
)  # fmt: skip
_TRACKS = [tracks.REQUEST, tracks.ANY_REQUEST, tracks.ANY_REQUEST + 1, tracks.CALLED, tracks.JUST_CALLED]


def usage_signals(context: Context, ranker: Ranker, rows: Rows | slice, log_probs: Vectors) -> Vectors:
    """A row for each of `USAGE_SIGNALS`, and a column for each of `rows`. `log_probs` are the step model's."""
    all_used = ranker.counts(USED)
    used, most, groups = all_used[rows], float(all_used.max()), context.catalog.groups[rows]
    nothing = np.zeros_like(used)

    def together(others: list[int]) -> Vectors:
        return np.array([ranker.counts(WITH, other)[rows] for other in others] or [nothing])

    def given(others: list[int]) -> Vectors:
        """For each of the others, the share of its runs that used each tool."""
        shares: Vectors = together(others) / (all_used[others, None] + 1 if others else 1)
        return shares

    called = context.called[:8]
    last = [row for row in called if context.tracks[tracks.JUST_CALLED, row] == 1]
    earlier = [None, *last] if context.awaits_first_move else last
    came_next = sum((ranker.counts(NEXT, row)[rows] for row in earlier), nothing)
    asked_for = np.arange(len(all_used))[rows][np.argsort(-context.tracks[tracks.REQUEST, rows], kind="stable")[:4]]
    with_called = given(called)
    signals = [
        1 + log_probs.clip(-1.5 * LOG_RANGE) / LOG_RANGE,
        used > 0,
        np.log1p(used) / 4,
        np.log((used + 0.2) / (most + 0.2)) / 5,
        np.sqrt(np.bincount(groups, used)[groups] / (used.sum() + 1)),
        np.sqrt(came_next / (came_next.sum() + 1)),
        np.log1p(came_next) / 3,
        np.sqrt(given(last).mean(axis=0)),
        np.sqrt(with_called.mean(axis=0)),
        np.sqrt(with_called.min(axis=0)),
        together(called).mean(axis=0) / (used + 1),
        np.sqrt(given(asked_for.tolist()).mean(axis=0)),
        *context.tracks[_TRACKS][:, rows],
        *(nothing + value for value in (math.log1p(most) / 4, context.steps == 0, context.awaits_first_move)),
    ]
    return np.array(signals, np.float32)
