"""A context as the step model's inputs."""

import math

import numpy as np

from toolsift.ranking import context as tracks
from toolsift.ranking.context import Context
from toolsift.ranking.entries import NEEDS_ID
from toolsift.ranking.scores import LOG_RANGE, Rows
from toolsift.ranking.vocabulary import IDS, NAME, REQUIRED
from toolsift_indexes import Vectors

_GROUP_SIGNALS = (
    "group's share of the request", "group's share of any request", "group's share of the system prompt",
    "group's share of the replies", "group's mean match", "group needs ids", "group's size",
)  # fmt: skip
_REQUEST_SIGNALS = ("behind the best match", "name in recent messages", "finds ids that likely tools lack")
_CALL_SIGNALS = (
    "group called", "group just called", "group lately called", "name like called tools'", "ids like called tools'",
    "required parameters in results", "ids in results", "meaning like the last call", "meaning like the calls",
)  # fmt: skip
SIGNALS = (*tracks.TRACKS, *_GROUP_SIGNALS, *_REQUEST_SIGNALS, *_CALL_SIGNALS)

_TEXT_TRACKS = np.array([tracks.REQUEST, tracks.ANY_REQUEST, tracks.SYSTEM, tracks.ANY_REPLY])


def tool_signals(context: Context, rows: Rows | slice) -> Vectors:
    """A row for each of `SIGNALS`, and a column for each of `rows`."""
    catalog, values = context.catalog, context.tracks[:, rows]
    groups, sizes = catalog.groups[rows], catalog.group_sizes[rows]
    words, rarity = catalog.vocabulary.words[..., rows], catalog.vocabulary.weights[..., rows]

    def by_group(each: Vectors) -> Vectors:
        return np.bincount(groups, each).astype(np.float32)[groups]

    def share_of_words(field: int, by_word: Vectors) -> Vectors:
        share: Vectors = np.einsum("wt,wt->t", by_word.take(words[field]), rarity[field])
        return share

    shares = np.expm1(LOG_RANGE * values[_TEXT_TRACKS])
    shares /= shares.sum(axis=1, keepdims=True) + 1
    likely, of_group = shares[0], [by_group(share) for share in shares]
    # A tool whose name holds `order` probably finds the `order_id` that a likely tool takes.
    places, takers = words[IDS].nonzero()
    wanted = np.bincount(words[IDS][places, takers], likely[takers], len(catalog.vocabulary))
    wanted = wanted * (1 - context.seen[tracks.FROM_CALLS])
    computed = [
        *np.sqrt(of_group),
        1 + np.log(of_group[0] / sizes + 1e-4) / LOG_RANGE,
        by_group(likely * (catalog.traits[NEEDS_ID, rows] > 0)),
        np.log(sizes) / 4,
        values[tracks.REQUEST] - values[tracks.REQUEST].max(),
        share_of_words(NAME, context.seen[tracks.FROM_RECENT]),
        np.sqrt(share_of_words(NAME, wanted.astype(np.float32))),
    ]
    if context.called:
        called = catalog.vectors[context.called[:8]]
        cosines = np.vecdot(np.array([called[0], called.mean(axis=0)])[:, None], catalog.vectors[rows])
        computed += [
            *np.minimum([by_group(calls) for calls in values[tracks.CALLED : tracks.LATELY_CALLED + 1]], 3) / 2,
            *(share_of_words(field, context.seen[tracks.FROM_CALLS]) for field in (NAME, IDS)),
            *(share_of_words(field, context.seen[tracks.FROM_RESULTS]) for field in (REQUIRED, IDS)),
            *(cosines - cosines.mean(axis=1, keepdims=True)) * 2,
        ]
    signals = np.zeros((len(SIGNALS), len(groups)), np.float32)
    signals[: len(values)], signals[len(values) : len(values) + len(computed)] = values, computed
    return signals


def step_signals(context: Context) -> Vectors:
    """What is the same for every tool: how far the run has come, and how clear the request is."""
    scaled_counts = (
        (context.steps, 3), (context.steps_since_user, 3), (context.turns, 2), (len(context.called), 2),
        (context.request_length, 6), (min(len(context.catalog.names), 700), 6),
    )  # fmt: skip
    flags = (context.steps == 0, context.user_spoke, context.last_role == "user", context.has_system_prompt)
    best = context.tracks[[tracks.REQUEST, tracks.REPLY, tracks.CONTEXT]].max(axis=1).tolist()
    counts = [math.log1p(count) / scale for count, scale in scaled_counts]
    return np.array([*counts, *flags, context.substance, 2 * context.peak, *best], np.float32)
