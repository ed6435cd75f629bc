"""The step model: for each tool, the probability that the LLM calls it next."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from toolsift.ranking import context as tracks
from toolsift.ranking.context import Context
from toolsift.ranking.lessons import USED
from toolsift.ranking.scores import LOG_RANGE, SHORTLIST, Mask, Ranker, Rows, log_softmax
from toolsift.ranking.signals import SIGNALS, step_signals, tool_signals
from toolsift.ranking.usage import usage_signals
from toolsift.ranking.weights import weights
from toolsift_indexes import Vectors

_SAID = [tracks.REQUEST, tracks.REPLY, tracks.SYSTEM, tracks.CONTEXT]
_GROUP_MATCH, _GROUP_NEEDS_IDS = SIGNALS.index("group's mean match"), SIGNALS.index("group needs ids")
_LEAST_FOR_CONTEXT = 0.05
_BLOCK = 96  # tools in one product: BLAS hands a larger one to threads, which then spin

_tool_biases: WeakKeyDictionary[object, tuple[object, Vectors]] = WeakKeyDictionary()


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
    values = tool_signals(context, rows)
    log_probs, fitted = step_log_probs(context, ranker, rows, values), weights()
    request, reply = _said(context, rows, values)
    best = int(request.argmax())
    if not context.awaits_first_move:
        request = request * (1 - values[tracks.CALLED_FOR_REQUEST])
    mixture = fitted["mixture"][int(context.awaits_first_move)]
    if ranker.knows_usage:
        hidden = _product(fitted["usage"], usage_signals(context, ranker, rows, log_probs))
        log_probs = _log_probs(hidden + fitted["usage_bias"][:, None], fitted["usage_output"])
        mixture = fitted["usage_mixture"][int(context.awaits_first_move)]
    mentioned = values[tracks.RESULT_NAMED] / max(values[tracks.RESULT_NAMED].sum(), 1)
    # What was said in so many words keeps a share, whatever the network has come to expect of agents.
    mixed = mixture @ np.array([np.exp(log_probs), request, reply, mentioned])
    probabilities[rows] = mixed / mixed.sum()
    order = np.argsort(-mixed, kind="stable")
    numbers = np.arange(len(probabilities))[rows]
    return Prediction(probabilities, numbers[order], int(numbers[best]) if request[best] > 0.2 else None)


def _said(context: Context, rows: Rows | slice, values: Vectors) -> tuple[Vectors, Vectors]:
    """The probability of each tool by the request alone, and by the assistant's last words alone."""
    odds = np.expm1(LOG_RANGE * values[_SAID])
    # A request also speaks for its tool's siblings, and most for those that find the ids which it lacks.
    group, lookup = weights()["siblings"].tolist()
    odds[0] *= np.exp(group * values[_GROUP_MATCH] + lookup * values[_GROUP_NEEDS_IDS] * context.catalog.lookups[rows])
    request, reply, system, around = odds / (odds.sum(axis=1, keepdims=True) + 1e-9)
    # After a bare "go" or "do what it says", the task is in the system prompt or the text around the request.
    if context.has_system_prompt:
        request += (1 - context.clarity) ** 3 * (system - request)
    if context.has_context:
        request += max(1 - context.substance, _LEAST_FOR_CONTEXT) * (around - request)
    return request, reply


def candidates(context: Context, ranker: Ranker, permitted: Mask | None) -> Rows | slice:
    """Of a large catalog, the tools with the most in their favour."""
    if not ranker.is_large:
        return slice(None) if permitted is None else np.flatnonzero(permitted)
    catalog, values = context.catalog, context.tracks
    favour = values[[tracks.ANY_REQUEST, tracks.REQUEST, tracks.SYSTEM, tracks.ANY_REPLY, tracks.CONTEXT]].max(axis=0)
    favour += 0.01 * _tool_bias(ranker)[0] + 0.1 * values[tracks.REQUEST + 1]
    if ranker.knows_usage:
        favour += 0.5 * (ranker.counts(USED) > 0)
    if context.called:
        favour += values[tracks.CALLED] + values[tracks.RESULT_NAMED] + values[tracks.RESULT]
        favour += 0.2 * np.isin(catalog.groups, catalog.groups[context.called[:8]])
    rows = np.arange(len(favour)) if permitted is None else np.flatnonzero(permitted)
    return rows if len(rows) <= SHORTLIST else np.sort(rows[np.argpartition(-favour[rows], SHORTLIST)[:SHORTLIST]])


def step_log_probs(context: Context, ranker: Ranker, rows: Rows | slice, signals: Vectors) -> Vectors:
    fitted = weights()
    hidden = _product(fitted["signals"], signals)
    hidden += _tool_bias(ranker)[:, rows]
    hidden += (fitted["step"] @ step_signals(context))[:, None]
    return _log_probs(hidden, fitted["output"])


def _product(matrix: Vectors, signals: Vectors) -> Vectors:
    blocks = [matrix @ signals[:, start : start + _BLOCK] for start in range(0, signals.shape[1], _BLOCK)]
    return np.concatenate(blocks, axis=1)


def _log_probs(hidden: Vectors, output: Vectors) -> Vectors:
    """The first hidden unit is not rectified: it is the network's linear part."""
    np.maximum(hidden[1:], 0, out=hidden[1:])
    return log_softmax(output @ hidden)


def _tool_bias(ranker: Ranker) -> Vectors:
    """What a tool brings to every step. Its vector and its name's words tell a shell or an editor from the rest."""
    catalog, fitted = ranker.catalog, weights()
    made_with, bias = _tool_biases.get(catalog, (None, fitted["bias"]))
    if made_with is not fitted:
        kind = fitted["name_words"][catalog.vocabulary.name_buckets(len(fitted["name_words"]))].sum(axis=0)
        if ranker.tuned:
            kind += np.vecdot(catalog.vectors[:, None], fitted["vector"]) - fitted["vector"] @ fitted["centre"]
        inputs = np.concatenate([catalog.traits, kind.T])
        bias = np.einsum("hi,it->ht", fitted["tool"], inputs) + fitted["bias"][:, None]
        _tool_biases[catalog] = fitted, bias
    return bias
