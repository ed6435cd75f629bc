"""Networks with one hidden layer that pick the next tool out of a catalog."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from toolsift_indexes import Vectors

RIVALS = 48  # tools kept of each step
BATCH = 128
NAME_BUCKETS = 2048
KIND = 4  # numbers that describe what kind of tool a vector and a name stand for
COMPONENTS = 256


class Choice(NamedTuple):
    """One step, cut down to the tools that were called and a sample of the others."""

    signals: np.ndarray
    step: np.ndarray
    tools: np.ndarray
    """Their numbers in a `ToolTable`."""
    log_weights: np.ndarray
    """How many tools each stands for."""
    targets: np.ndarray


class ToolTable(NamedTuple):
    vectors: Vectors
    traits: Vectors
    name_buckets: np.ndarray


def sample_choice(
    signals: Vectors,
    step: Vectors,
    tools: np.ndarray,
    targets: dict[int, float],
    hardness: Vectors,
    rng: np.random.Generator,
) -> Choice:
    """Likely rivals are drawn more often, and count for less, so that the softmax stays unbiased."""
    shares = np.exp(hardness - hardness.max())
    shares = 0.6 * shares / shares.sum() + 0.4 / len(shares)
    keys = np.log(shares) + rng.gumbel(size=len(shares))
    keys[list(targets)] = np.inf
    order = np.argsort(-keys)
    rows = order[:RIVALS]
    drawn = 1 - np.exp(-shares[rows] / np.exp(keys[order[RIVALS]])) if len(order) > RIVALS else np.ones(len(rows))
    log_weights = np.where(np.isinf(keys[rows]), 0, -np.log(drawn))
    padding = (0, RIVALS - len(rows))
    return Choice(
        np.pad(signals[:, rows].T, (padding, (0, 0))).astype(np.float16),
        step,
        np.pad(tools[rows], padding),
        np.pad(log_weights, padding, constant_values=-30).astype(np.float32),
        np.pad([targets.get(row, 0.0) for row in rows], padding).astype(np.float32),
    )


class StepNetwork(nn.Module):
    """Several small networks, trained apart and averaged: one alone varies by a point or two with its seed."""

    def __init__(self, signals: int, step: int, tools: ToolTable, *, members: int = 3, width: int = 16) -> None:
        super().__init__()
        self.members, units = members, members * (1 + width)
        vectors = torch.tensor(tools.vectors)
        self.centre = vectors.mean(0)
        _, spread, directions = torch.linalg.svd(vectors - self.centre, full_matrices=False)
        scales = spread[:COMPONENTS].sqrt()
        self.whitening = directions[:COMPONENTS].T / scales * scales.mean() * 4
        self.components = (vectors - self.centre) @ self.whitening
        self.traits, self.buckets = torch.tensor(tools.traits), torch.tensor(tools.name_buckets)
        self.signals, self.step = nn.Linear(signals, units), nn.Linear(step, units, bias=False)
        self.from_traits = nn.Linear(self.traits.shape[1], units, bias=False)
        self.vector = nn.Parameter(torch.randn(COMPONENTS, members * KIND) * 0.01)
        self.name_words = nn.EmbeddingBag(NAME_BUCKETS, members * KIND, mode="sum", padding_idx=0)
        self.from_kind = nn.Parameter(torch.randn(members * KIND, units) * 0.3)
        self.own_kind = torch.block_diag(*[torch.ones(KIND, 1 + width)] * members)
        self.output = nn.Parameter(torch.randn(members, width) * 0.15)
        nn.init.zeros_(self.name_words.weight)
        self.signals.weight.data[:: 1 + width] = 0
        self.signals.weight.data[:: 1 + width, 0] = 0.5  # the first signal is a fair ranking by itself

    def forward(self, signals: Tensor, step: Tensor, tools: Tensor) -> Tensor:
        """Logits by step, tool and member."""
        distinct, places = tools.unique(return_inverse=True)
        by_vector = (dropout(self.components[distinct], 0.2, self.training) @ self.vector)[places]
        buckets = self.buckets[distinct]
        by_name = self.name_words(buckets * (torch.rand(buckets.shape) > 0.3 * self.training))[places]
        if self.training:  # so that it also serves encoders whose vectors it cannot read
            by_vector = by_vector * (torch.rand(len(tools), 1, 1) > 0.1)
        hidden = 3 * (self.signals(signals.float()) + self.step(step)[:, None] + self.from_traits(self.traits[tools]))
        hidden = hidden + (by_vector + 0.3 * by_name) @ (self.from_kind * self.own_kind)
        hidden = hidden.unflatten(-1, (self.members, -1))
        return 3 * hidden[..., 0] + (hidden[..., 1:].relu() * self.output).sum(-1)

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        """As one network, whose first unit is the mean of the members' linear parts."""

        def merged(weight: Tensor) -> Tensor:
            by_member = weight.unflatten(0, (self.members, -1))
            return torch.cat([by_member[:, 0].mean(0, keepdim=True), by_member[:, 1:].flatten(0, 1)])

        vector = self.whitening @ self.vector
        arrays = {
            "signals": merged(3 * self.signals.weight),
            "bias": merged(3 * self.signals.bias),
            "step": merged(3 * self.step.weight),
            "tool": merged(torch.cat([3 * self.from_traits.weight, (self.from_kind * self.own_kind).T], 1)),
            "centre": self.centre,
            "vector": vector.T,
            "name_words": 0.3 * 0.7 * self.name_words.weight,
            "output": torch.cat([torch.tensor([3.0]), self.output.flatten() / self.members]),
        }
        return {name: np.ascontiguousarray(array.numpy()) for name, array in arrays.items()}


class UsageNetwork(nn.Module):
    def __init__(self, signals: int, width: int = 16) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(signals, 1 + width), nn.Parameter(torch.randn(width) * 0.1)
        self.hidden.weight.data[0] = 0
        self.hidden.weight.data[0, 0] = 1.1  # it starts as the step model, which is its first signal

    def forward(self, signals: Tensor, *_: Tensor) -> Tensor:
        hidden = 3 * self.hidden(signals.float())
        return (3 * hidden[..., 0] + hidden[..., 1:].relu() @ self.output)[..., None]

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        output = torch.cat([torch.tensor([3.0]), self.output])
        arrays = {"usage": 3 * self.hidden.weight, "usage_bias": 3 * self.hidden.bias, "usage_output": output}
        return {name: array.numpy() for name, array in arrays.items()}


def fit(
    network: StepNetwork | UsageNetwork, choices: Sequence[Choice], *, epochs: int = 10, decay: float = 0.6
) -> dict[str, np.ndarray]:
    columns = [torch.tensor(np.array(column)) for column in zip(*choices, strict=True)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, epochs * (len(choices) // BATCH + 1), pct_start=0.1)
    for _ in range(epochs):
        for batch in torch.randperm(len(choices)).split(BATCH):
            signals, step, numbers, log_weights, targets = (column[batch] for column in columns)
            log_probs = (network(signals, step, numbers) + log_weights[..., None]).log_softmax(1)
            optimiser.zero_grad()
            (-(log_probs * targets[..., None]).sum() / len(batch)).backward()
            optimiser.step()
            schedule.step()
    return network.export()
