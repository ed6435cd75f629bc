"""A context as the step model's inputs."""

import math

import numpy as np

from toolsift.ranking import context as tracks
from toolsift.ranking.context import Context
from toolsift.ranking.entries import NEEDS_ID
from toolsift.ranking.scores import LOG_RANGE, Rows
from toolsift.ranking.vocabulary import IDS, NAME, REQUIRED
from toolsift_indexes import Vectors

SIGNALS = (
    *tracks.TRACKS,
    "behind the best match",
    "group's share of the request", "group's share of any request", "group's share of the system prompt",
    "group's share of the replies", "group's mean match", "group needs ids", "group's size",
    "group called", "group just called", "group lately called",
    "name in the user's messages", "name in recent messages", "name like called tools'",
    "required parameters in the user's messages", "required parameters in results",
    "ids in results", "ids like called tools'",
    "name like likely tools'", "finds what likely tools require", "finds ids that likely tools lack",
    "meaning like the last tool called", "meaning like the tools called",
)  # fmt: skip
_TEXT_TRACKS = [tracks.REQUEST, tracks.ANY_REQUEST, tracks.SYSTEM, tracks.ANY_REPLY]
_WORDS_SEEN = (
    (NAME, tracks.FROM_USER), (NAME, tracks.FROM_RECENT), (NAME, tracks.FROM_CALLS),
    (REQUIRED, tracks.FROM_USER), (REQUIRED, tracks.FROM_RESULTS), (IDS, tracks.FROM_RESULTS), (IDS, tracks.FROM_CALLS),
)  # fmt: skip


def tool_signals(context: Context, rows: Rows | slice) -> Vectors:
    """A row for each of `SIGNALS`, and a column for each of `rows`."""
    catalog, values = context.catalog, context.tracks[:, rows]
    groups, size = catalog.groups[rows], values.shape[1]
    nothing = np.zeros(size, np.float32)

    def by_group(each: Vectors) -> Vectors:
        return np.bincount(groups, each).astype(np.float32)[groups] if each.any() else nothing

    shares = np.exp(LOG_RANGE * values[_TEXT_TRACKS]) - 1
    shares /= shares.sum(axis=1, keepdims=True) + 1
    likely, of_group = shares[0], [by_group(share) for share in shares]
    sizes = catalog.group_sizes[rows]
    signals = [
        values[tracks.REQUEST] - values[tracks.REQUEST].max(),
        *np.sqrt(of_group),
        1 + np.log(of_group[0] / sizes + 1e-4) / LOG_RANGE,
        by_group(likely * (catalog.traits[NEEDS_ID, rows] > 0)),
        np.log(sizes) / 4,
        *np.minimum([by_group(calls) for calls in values[tracks.CALLED : tracks.LATELY_CALLED + 1]], 3) / 2,
    ]

    words, rarity = catalog.vocabulary.words[..., rows], catalog.vocabulary.weights[..., rows]
    used = context.seen.max(axis=1).tolist()
    for field, source in _WORDS_SEEN:
        signals.append((context.seen[source][words[field]] * rarity[field]).sum(axis=0) if used[source] else nothing)
    # A tool whose name holds `order` probably finds the `order_id` that a likely tool takes.
    for field in (NAME, REQUIRED, IDS):
        wanted = np.bincount(words[field].ravel(), ((words[field] > 0) * likely).ravel(), len(catalog.vocabulary))
        if field == IDS:
            wanted *= 1 - context.seen[tracks.FROM_CALLS]
        signals.append(np.sqrt((wanted.astype(np.float32)[words[NAME]] * rarity[NAME]).sum(axis=0)))

    if context.called:
        called = catalog.vectors[context.called[:8]]
        cosines = np.vecdot(np.stack([called[0], called.mean(axis=0)])[:, None], catalog.vectors[rows])
        signals += [*(cosines - cosines.mean(axis=1, keepdims=True)) * 2]
    else:
        signals += [nothing, nothing]
    return np.concatenate([values, np.array(signals, np.float32)])


def step_signals(context: Context) -> Vectors:
    """What is the same for every tool: how far the run has come, and how clear the request is."""
    scaled_counts = (
        (context.steps, 3), (context.steps_since_user, 3), (context.turns, 2), (len(context.called), 2),
        (context.request_length, 6), (min(len(context.catalog.names), 700), 6),
    )  # fmt: skip
    flags = (context.steps == 0, context.user_spoke, context.last_role == "user", context.has_system_prompt)
    best = context.tracks[[tracks.REQUEST, tracks.REPLY, tracks.CONTEXT]].max(axis=1)
    counts = [math.log1p(count) / scale for count, scale in scaled_counts]
    return np.array([*counts, *flags, context.substance, 2 * context.peak, *best], np.float32)
