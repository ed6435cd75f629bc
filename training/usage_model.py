"""Fits the network that corrects the step model by what was learned, on runs of which others were taught."""

import random
from collections import defaultdict
from collections.abc import Collection

import numpy as np
import torch
from network import Choice, UsageNetwork, fit, sample_choice
from runs import Run
from step_model import Readers, predicted_steps

from toolsift.ranking.lessons import USED, Lessons
from toolsift.ranking.model import step_log_probs
from toolsift.ranking.signals import tool_signals
from toolsift.ranking.teaching import LessonBatch
from toolsift.ranking.usage import USAGE_SIGNALS, usage_signals

MIXTURE = [[0.88, 0.04, 0.04, 0.04], [0.7, 0.3, 0.0, 0.0]]
TAUGHT_SHARES = (0.02, 0.1, 0.3, 0.5, 0.7)
SCORED_RUNS = 40
NEVER_CALLED = 3.0  # the weight of a call to a tool that no lesson names: learning must not bury the rest


def gather_usage_choices(sets: dict[str, list[Run]], readers: Readers, seed: int) -> dict[str, list[Choice]]:
    rng, generator, choices = random.Random(seed), np.random.default_rng(seed), defaultdict(list)
    for name, runs in sets.items():
        for share in TAUGHT_SHARES:
            shuffled, count, batch = rng.sample(runs, len(runs)), max(1, int(share * len(runs))), LessonBatch()
            for run in shuffled[:count]:
                batch.add_run(run.messages, readers.reader(run))
            lessons = Lessons().plus(batch.sums, batch.counts)
            for run in shuffled[count : count + SCORED_RUNS]:
                reader = readers.reader(run, lessons)
                ranker, every = reader.ranker, slice(None)
                for context, targets in predicted_steps(run, reader, rng) if ranker.knows_usage else ():
                    log_probs = step_log_probs(context, ranker, every, tool_signals(context, every))
                    signals = usage_signals(context, ranker, every, log_probs)
                    used = ranker.counts(USED)
                    targets = {row: weight * (1 if used[row] else NEVER_CALLED) for row, weight in targets.items()}
                    hardness, none = 6 * signals[0] + 3 * signals[2], np.zeros(len(used), int)
                    choices[name].append(sample_choice(signals, np.zeros(1), none, targets, hardness, generator))
    return choices


def fit_usage_network(
    choices: dict[str, list[Choice]], *, seed: int, leave_out: Collection[str] = ()
) -> dict[str, np.ndarray]:
    torch.manual_seed(seed)
    kept = [choice for name, of_set in choices.items() if name not in leave_out for choice in of_set]
    return fit(UsageNetwork(len(USAGE_SIGNALS)), kept, epochs=8, decay=0.05) | {"usage_mixture": np.array(MIXTURE)}
