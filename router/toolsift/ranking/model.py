"""The step model: for each tool, the probability that the LLM calls it next."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from toolsift.ranking import context as tracks
from toolsift.ranking.context import Context
from toolsift.ranking.scores import LOG_RANGE, SHORTLIST, Mask, Ranker, Rows
from toolsift.ranking.signals import step_signals, tool_signals
from toolsift.ranking.weights import weights
from toolsift_indexes import Vectors

_BLOCK = 96  # tools in one product: BLAS hands a larger one to threads, which then spin

_tool_biases: WeakKeyDictionary[object, Vectors] = WeakKeyDictionary()


class Prediction(NamedTuple):
    probabilities: Vectors
    """By row."""
    order: Rows
    """Likeliest first, without the tools that are out of the running."""
    requested: int | None
    """The tool that the request plainly asks for, if there is one."""


def predict(context: Context, ranker: Ranker, permitted: Mask | None) -> Prediction:
    probabilities = np.zeros(len(context.catalog.names), np.float32)
    if context.is_blank:
        return Prediction(probabilities, np.empty(0, np.intp), None)
    rows = candidates(context, ranker, permitted)
    values = context.tracks[:, rows]
    request, reply, system = _normalised(np.exp(LOG_RANGE * values[[tracks.REQUEST, tracks.REPLY, tracks.SYSTEM]]) - 1)
    if context.has_system_prompt:  # after a bare "go", the task is there
        request = context.clarity * request + (1 - context.clarity) * system
    best = int(request.argmax())
    if not context.awaits_first_move:
        request = request * (1 - values[tracks.CALLED_FOR_REQUEST])
    logits = network(context, ranker, rows)
    learned, mentioned = _normalised(np.stack([np.exp(logits - logits.max()), values[tracks.RESULT_NAMED]]))
    # What was said in so many words keeps a share, whatever the network has come to expect of agents.
    mixture = weights()["mixture"][int(context.awaits_first_move)]
    mixed = mixture @ np.stack([learned, request, reply, mentioned * values[tracks.RESULT_NAMED]])
    probabilities[rows] = mixed / mixed.sum()
    order = np.argsort(-mixed, kind="stable")
    numbers = np.arange(len(probabilities))[rows]
    return Prediction(probabilities, numbers[order], int(numbers[best]) if request[best] > 0.2 else None)


def candidates(context: Context, ranker: Ranker, permitted: Mask | None) -> Rows | slice:
    """Of a large catalog, the tools with the most in their favour."""
    if not ranker.is_large:
        return slice(None) if permitted is None else np.flatnonzero(permitted)
    catalog, values = context.catalog, context.tracks
    favour = values[[tracks.ANY_REQUEST, tracks.REQUEST, tracks.SYSTEM, tracks.ANY_REPLY, tracks.CONTEXT]].max(axis=0)
    favour += 0.01 * _tool_bias(ranker)[0] + 0.1 * values[tracks.REQUEST + 1]
    if context.called:
        favour += values[tracks.CALLED] + values[tracks.RESULT_NAMED] + values[tracks.RESULT]
        favour += 0.2 * np.isin(catalog.groups, catalog.groups[context.called[:8]])
    rows = np.arange(len(favour)) if permitted is None else np.flatnonzero(permitted)
    return rows if len(rows) <= SHORTLIST else np.sort(rows[np.argpartition(-favour[rows], SHORTLIST)[:SHORTLIST]])


def network(context: Context, ranker: Ranker, rows: Rows | slice) -> Vectors:
    """One hidden layer. Its first unit is not rectified: that is the linear part."""
    fitted, signals = weights(), tool_signals(context, rows)
    hidden = _tool_bias(ranker)[:, rows] + (fitted["step"] @ step_signals(context))[:, None]
    for start in range(0, signals.shape[1], _BLOCK):
        hidden[:, start : start + _BLOCK] += fitted["signals"] @ signals[:, start : start + _BLOCK]
    np.maximum(hidden[1:], 0, out=hidden[1:])
    logits: Vectors = fitted["output"] @ hidden
    return logits


def _tool_bias(ranker: Ranker) -> Vectors:
    """What a tool brings to every step. Its vector and its name's words tell a shell or an editor from the rest."""
    catalog, fitted = ranker.catalog, weights()
    if (bias := _tool_biases.get(catalog)) is None:
        kind = fitted["name_words"][catalog.vocabulary.name_buckets(len(fitted["name_words"]))].sum(axis=0)
        if ranker.tuned:
            kind += np.vecdot(catalog.vectors[:, None], fitted["vector"]) + fitted["vector_bias"]
        inputs = np.concatenate([catalog.traits, kind.T])
        bias = _tool_biases[catalog] = np.einsum("hi,it->ht", fitted["tool"], inputs) + fitted["bias"][:, None]
    return bias


def _normalised(values: Vectors) -> Vectors:
    shares: Vectors = values / (values.sum(axis=1, keepdims=True) + 1e-9)
    return shares
