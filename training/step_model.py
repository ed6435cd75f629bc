"""Fits the ranking: how a text's cosines and keywords add up, and the network that predicts the next call."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from network import NAME_BUCKETS, Choice, StepNetwork, ToolTable, fit, sample_choice
from runs import Run, varied
from scipy.optimize import minimize

from toolsift.encoders.protocol import Encoder
from toolsift.messages.conversation import split_steps
from toolsift.messages.features import read
from toolsift.ranking import context as tracks
from toolsift.ranking.catalog import IndexedCatalog
from toolsift.ranking.context import Context
from toolsift.ranking.entries import IndexedTool, make_entries
from toolsift.ranking.lessons import Lessons
from toolsift.ranking.reader import MessageCache, Reader
from toolsift.ranking.scores import Ranker, log_softmax, match_log_probs
from toolsift.ranking.signals import SIGNALS, step_signals, tool_signals
from toolsift.runtime.faults import Faults
from toolsift.storage.vectors import VectorStore
from toolsift.tools.spec import parse_tool

# The shares of the network, the request, the assistant's words and the tools that a result names: inside a tool
# loop, and when the user has just spoken.
MIXTURE = [[0.88, 0.04, 0.04, 0.04], [0.4, 0.6, 0.0, 0.0]]
SIBLINGS = [5.0, 3.0]  # within the request's share: the weights of a group's mean match, and of its lookups
SET_WEIGHTS = {"requests": 0.4, "software": 0.8, "backoffice": 0.8}  # so that the larger sets do not drown the rest
REPEAT = 0.5  # the weight of a call to a tool that was called before: those are easy
REPEATS_KEPT = 0.25
FIRST_GUESS = np.array([12.0, 5.0, 4.5, 25.0, 4.5, -0.8])
TRUST_IN_THE_GUESS = 0.3  # recall barely differs between fits, and the likeliest one slights keywords


class Readers:
    """Indexes each run's catalog, and numbers every tool that it meets."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self._store, self._cache = encoder, VectorStore(encoder, None), MessageCache()
        self._entries: dict[tuple[str, str, str], IndexedTool] = {}
        self._numbers: dict[tuple[str, ...], int] = {}
        self._rows: list[tuple[np.ndarray, ...]] = []
        self._last: tuple[object, IndexedCatalog] | None = None

    def reader(self, run: Run, lessons: Lessons | None = None) -> Reader:
        if self._last is None or self._last[0] is not run.tools:
            keys = [(tool["name"], tool.get("description"), tool.get("group")) for tool in run.tools]
            new = {key: parse_tool(tool) for key, tool in zip(keys, run.tools, strict=True) if key not in self._entries}
            made = make_entries(list(new.values()), self._store.vectors, drop_stopwords=True)
            self._entries |= dict(zip(new, made, strict=True))
            self._last = run.tools, IndexedCatalog([self._entries[key] for key in keys])
        ranker = Ranker(self._last[1], lessons or Lessons(), tuned=True)
        return Reader(ranker, None, self.encoder, self._cache, Faults())

    def numbers(self, catalog: IndexedCatalog) -> np.ndarray:
        buckets = catalog.vocabulary.name_buckets(NAME_BUCKETS).T.astype(np.int64)
        for row, entry in enumerate(catalog.entries):
            if self._numbers.setdefault(entry.texts, len(self._rows)) == len(self._rows):
                self._rows.append((entry.vector, catalog.traits[:, row], buckets[row]))
        return np.array([self._numbers[entry.texts] for entry in catalog.entries])

    def table(self) -> ToolTable:
        return ToolTable(*map(np.array, zip(*self._rows, strict=True)))


def fit_match(requests: Sequence[Run], readers: Readers) -> np.ndarray:
    """Six weights. On requests that the encoder was trained on, its cosines would seem better than they are."""
    cases = []
    for run in requests:
        reader = readers.reader(run)
        features = read(run.messages[0].text, readers.encoder)
        _, cosines, words = reader.ranker.compare(features, [], None)
        cases.append((cosines, words, [reader.ranker.catalog.rows[name] for name in run.messages[1].calls]))

    def loss(fitted: np.ndarray) -> float:
        surprise = -np.mean([log_softmax(match_log_probs(*case, fitted))[needed].mean() for *case, needed in cases])
        return float(surprise) + TRUST_IN_THE_GUESS * ((fitted / FIRST_GUESS - 1) ** 2).sum()

    return minimize(loss, FIRST_GUESS, method="L-BFGS-B", options={"eps": 1e-2, "maxiter": 25}).x


def predicted_steps(run: Run, reader: Reader, rng: random.Random) -> Iterator[tuple[Context, dict[int, float]]]:
    """The context before each step that calls tools, and the weight of each call."""
    catalog, steps = reader.ranker.catalog, split_steps(run.messages)
    context = Context(catalog)
    for step, following in pairwise(steps):
        context = context.after(step, reader)
        called = {catalog.rows[name] for message in following for name in message.calls if name in catalog.rows}
        targets = {row: (REPEAT if row in context.called else 1.0) / len(called) ** 0.5 for row in called}
        if not called.issubset(context.called):
            yield context, targets
        elif called and rng.random() < REPEATS_KEPT:
            yield context, {row: weight / REPEATS_KEPT for row, weight in targets.items()}


def gather_choices(sets: dict[str, list[Run]], readers: Readers, seed: int) -> dict[str, list[Choice]]:
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    hardness = np.zeros(len(SIGNALS), np.float32)
    hardness[[tracks.REQUEST, tracks.ANY_REPLY, tracks.LATELY_CALLED, SIGNALS.index("group lately called")]] = (
        4,
        2,
        3,
        1,
    )
    choices = defaultdict(list)
    for name, runs in sets.items():
        for run in (varied(run, rng) for run in runs):
            reader = readers.reader(run)
            numbers = readers.numbers(reader.ranker.catalog)
            for context, targets in predicted_steps(run, reader, rng):
                signals = tool_signals(context, slice(None))
                targets = {row: weight * SET_WEIGHTS.get(name, 1.0) for row, weight in targets.items()}
                choice = sample_choice(signals, step_signals(context), numbers, targets, hardness @ signals, generator)
                choices[name].append(choice)
    return choices


def fit_step_network(
    choices: dict[str, list[Choice]], tools: ToolTable, *, seed: int, leave_out: Collection[str] = ()
) -> dict[str, np.ndarray]:
    kept = [choice for name, of_set in choices.items() if name not in leave_out for choice in of_set]
    torch.manual_seed(seed)
    return fit(StepNetwork(len(SIGNALS), len(kept[0].step), tools), kept) | {
        "mixture": np.array(MIXTURE),
        "siblings": np.array(SIBLINGS),
    }


def save_weights(arrays: dict[str, np.ndarray], path: Path) -> None:
    np.savez_compressed(path, **{name: array.astype(np.float16) for name, array in arrays.items()})
