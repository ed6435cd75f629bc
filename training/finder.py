"""Trains the model that finds the request in a message."""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from corpus import Example
from torch import Tensor, nn
from wrapping import MessageWriter, Pieces, load_pieces

from toolsift.messages.request import (
    BUCKETS,
    paragraph_starts,
    readable_segments,
    request_logits,
    shape_features,
    word_features,
)
from toolsift.text.segments import Segment

WIDTH, HIDDEN = 32, 64
MESSAGES, EPOCHS, BATCH = 70_000, 2, 96
WORD_DROPOUT = 0.3  # so that shape and neighbours are learned too, for context in words never seen
REQUEST_LOST = 0.005  # the share of held-out requests' characters that may be taken for context


class Row(NamedTuple):
    words: np.ndarray
    sizes: np.ndarray
    shapes: np.ndarray
    starts: np.ndarray
    labels: np.ndarray


def labelled_messages(pieces: Pieces, rng: random.Random) -> Iterator[tuple[list[Segment], list[bool]]]:
    writer = MessageWriter(pieces, rng)
    while True:
        text, request = writer.message()
        segments = readable_segments(text)
        if 2 <= len(segments) <= 80:
            yield segments, [is_part_of(segment.text, request) for segment in segments]


def is_part_of(text: str, request: str) -> bool:
    """A segment may hold a whole short request and more, such as the quotes around it."""
    core = text.strip('"')
    if len(core) < 4:
        return core in request.split()
    return core in request or (len(request) > 3 and (request[:20] in core or request[-20:] in core))


def as_row(segments: list[Segment], labels: list[bool]) -> Row:
    words = [word_features(segment) for segment in segments]
    columns = np.concatenate(words), [len(found) for found in words], shape_features(segments)
    return Row(*map(np.array, (*columns, paragraph_starts(segments), labels)))


class Finder(nn.Module):
    """`request_logits`, for a batch."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.EmbeddingBag(BUCKETS, WIDTH, mode="sum")
        nn.init.normal_(self.table.weight, std=0.02)
        self.hidden, self.output = nn.Linear(7 * WIDTH, HIDDEN), nn.Linear(HIDDEN, 1)

    def forward(self, rows: list[Row]) -> Tensor:
        words, sizes, shapes, starts, _ = (torch.tensor(np.concatenate(column)) for column in zip(*rows, strict=True))
        scales = nn.functional.dropout(sizes.rsqrt().repeat_interleave(sizes), WORD_DROPOUT)
        alone = (self.table(words, sizes.cumsum(0) - sizes, scales) + self.table(shapes)).relu()

        lengths = torch.tensor([len(row.sizes) for row in rows])
        present = torch.arange(lengths.max()) < lengths[:, None]
        padded = alone.new_zeros(*present.shape, WIDTH).index_put((present,), alone)
        previous, following = (nn.functional.pad(padded, (0, 0, shift, -shift)) for shift in (1, -1))
        earlier, later = previous.cummax(1).values, following.flip(1).cummax(1).values.flip(1)
        starts += (lengths.cumsum(0) - lengths).repeat_interleave(lengths)
        paragraph = torch.zeros_like(alone).index_add(0, starts, alone)[starts] / starts.bincount()[starts, None]
        views = [
            alone,
            previous[present],
            following[present],
            alone[starts],
            paragraph,
            earlier[present],
            later[present],
        ]
        return self.output(self.hidden(nn.functional.dropout(torch.cat(views, 1), 0.1)).relu())[:, 0]


def fit_finder(rows: list[Row], rng: random.Random) -> dict[str, np.ndarray]:
    finder = Finder()
    optimiser = torch.optim.AdamW(finder.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, EPOCHS * (len(rows) // BATCH + 1))
    for _ in range(EPOCHS):
        rng.shuffle(rows)
        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            labels = torch.tensor(np.concatenate([row.labels for row in batch])).float()
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(finder(batch), labels * 0.99 + 0.005).backward()
            optimiser.step()
            schedule.step()
    weights = {
        "table": finder.table.weight,
        "hidden": finder.hidden.weight,
        "hidden_bias": finder.hidden.bias,
        "output": finder.output.weight[0],
        "output_bias": finder.output.bias[0],
    }
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def choose_threshold(weights: dict[str, np.ndarray], pieces: Pieces, rng: random.Random) -> float:
    logits, sizes = [], []
    for segments, labels in islice(labelled_messages(pieces, rng), 2000):
        logits += request_logits(segments, weights)[labels].tolist()
        sizes += [len(segment.text) for segment, label in zip(segments, labels, strict=True) if label]
    return min(-0.5, float(np.quantile(logits, REQUEST_LOST, weights=sizes, method="inverted_cdf")))


def train_finder(data: Path, sources: dict[str, list[Example]], target: Path, *, seed: int) -> None:
    """The threshold is chosen on messages built from the eighth of the pieces that training never sees."""
    torch.manual_seed(seed)
    rng = random.Random(seed)
    shuffled = {key: rng.sample(texts, len(texts)) for key, texts in sorted(load_pieces(data, sources).items())}
    held_out = {key: texts[: len(texts) // 8] or texts for key, texts in shuffled.items()}
    seen = {key: texts[len(texts) // 8 :] for key, texts in shuffled.items()}
    weights = fit_finder([as_row(*message) for message in islice(labelled_messages(seen, rng), MESSAGES)], rng)
    threshold = choose_threshold(weights, held_out, rng)
    np.savez_compressed(target, **weights | {"table": weights["table"].astype(np.float16)}, threshold=threshold)
