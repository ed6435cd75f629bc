"""Trains the low-rank adapter of the default encoder, on labels and on a teacher's scores."""

import random
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from corpus import Example, Wordings
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from toolsift.encoders.layout import lay_out
from toolsift.encoders.tokens import Tokenizer, from_json
from toolsift.encoders.tuning import BASE_MODEL, BASE_REVISION
from toolsift.text.clauses import split_clauses
from toolsift.text.diacritics import restore_diacritics
from toolsift.text.words import strip_diacritics, tidy, without_stopwords
from toolsift_indexes import Vectors

RANK = 64
TEMPERATURE = 0.03
LEARNING_RATE = 6e-4
DISTILLATION = 3.0  # the weight of the teacher's scores, against the labels'
MAX_TOKENS = 80
TOKENS_PER_PASS = 600
SOURCES_PER_STEP = 3
REQUESTS_PER_SOURCE = 44
REQUESTS_PER_GROUP = 4  # siblings share a step, as each other's hard negatives
JOINED = 0.15  # the share of requests that get a second one appended, to make a compound
UNACCENTED = 0.25  # the share of Vietnamese requests that lose some or all diacritics
TWIN = 0.93  # a tool this close to a needed one is an unlabelled equivalent, not a negative
SHARES = {
    "written/toucan-tools": 13, "written/toolace-xlam-sample": 8, "written/business": 4, "written/everyday": 4,
    "written/rest": 5, "written/services": 5, "written/glossary": 9, "written/bfcl-static": 3,
    "written/seal-tools": 2, "written/acebench": 2, "written/glaive": 1,
    "implied/toucan-tools": 8, "implied/toolace-xlam-sample": 5, "implied/seal-tools": 5, "implied/personal": 4,
    "implied/work": 4, "typed/helpdesks": 16, "typed/business": 3, "typed/everyday": 3, "typed/services": 2,
    "typed/rest": 1, "typed/personal": 1, "typed/work": 1,
    "plans/software": 6, "plans/backoffice": 6, "plans/toucan-tools": 7,
    "acebench": 2, "bfcl-static": 3, "glaive": 1, "nestools": 1, "seal-tools": 2, "toolace-xlam-sample": 2,
    "toolalpaca": 1, "massive-en": 2, "massive-vi": 3, "massive-multi": 3, "banking77": 3, "nlupp": 2,
}  # fmt: skip


class Request(NamedTuple):
    text: str
    """As the encoder gets it: perhaps a compound, perhaps without diacritics."""
    parts: tuple[str, ...]
    """As written, which is how the teachers read them."""
    tools: tuple[Wordings, ...]


class Teachers(NamedTuple):
    large: dict[str, Vectors]
    previous: dict[str, Vectors]
    """The encoder that training starts from."""

    def log_probs(self, batch: list[Request], tools: list[str]) -> Tensor:
        parts = [part for request in batch for part in request.parts]
        large, previous = (
            torch.tensor(np.array([vectors[p] for p in parts]) @ np.array([vectors[tool] for tool in tools]).T)
            for vectors in self
        )
        both = 2 * large + previous
        scores = (both * previous.std(1).mean() / both.std(1).mean() / TEMPERATURE).log_softmax(1)
        by_request = scores.split([len(request.parts) for request in batch])
        return torch.stack([rows.logsumexp(0) for rows in by_request]).log_softmax(1)


def attach_adapter(transformer: nn.Module) -> dict[str, nn.Parameter]:
    transformer.requires_grad_(False)
    factors = {}
    for name, layer in transformer.named_modules():
        if isinstance(layer, nn.Linear) and name.startswith("encoder."):
            start = torch.randn(RANK, layer.in_features) / (3 * layer.in_features) ** 0.5
            down = factors[f"{name}.down"] = nn.Parameter(start.to(layer.weight))
            up = factors[f"{name}.up"] = nn.Parameter(layer.weight.new_zeros(layer.out_features, RANK))
            layer.register_forward_hook(lambda _, x, y, down=down, up=up: y + x[0] @ down.T @ up.T)
    return factors


def endless(examples: list[Example], rng: random.Random) -> Iterator[Example]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.group].append(example)
    while True:
        runs = []
        for group in groups.values():
            rng.shuffle(group)
            runs += [group[at : at + REQUESTS_PER_GROUP] for at in range(0, len(group), REQUESTS_PER_GROUP)]
        rng.shuffle(runs)
        yield from (example for run in runs for example in run)


def vary(example: Example, others: list[Example], rng: random.Random) -> Request:
    text, parts, tools = example.text, (example.text,), example.tools
    other = rng.choice(others)
    if rng.random() < JOINED and other.lang == example.lang:
        joints = (" rồi ", " và ", ", ", ". ") if example.lang == "vi" else (" and ", " then ", ". ")
        text, parts, tools = text + rng.choice(joints) + other.text, (text, other.text), tools + other.tools
    if example.lang == "vi" and rng.random() < UNACCENTED:
        share = rng.choice([0.3, 0.3, 1])
        text = " ".join(strip_diacritics(word) if rng.random() < share else word for word in text.split())
    return Request(restore_diacritics(text) if rng.random() < 0.5 else text, parts, tools)


@cache
def tokenizer_of(model: SentenceTransformer) -> Tokenizer:
    return from_json(model.tokenizer.backend_tokenizer.to_str().encode())


def encode(model: SentenceTransformer, texts: list[list[str]]) -> list[Tensor]:
    """Each text's vectors, as the compiled encoder gives them. Batched by length, to spare padding."""
    transformer = model[0].auto_model
    layouts = [lay_out(tokenizer_of(model), clauses, MAX_TOKENS) for clauses in texts]
    order = sorted(range(len(layouts)), key=lambda row: len(layouts[row].ids))
    vectors = {}
    while order:
        count = min(TOKENS_PER_PASS // len(layouts[order[-1]].ids), 48)
        order, rows = order[:-count], order[-count:]
        width = len(layouts[rows[-1]].ids)
        ids, positions = torch.zeros(2, len(rows), width, dtype=torch.long)
        sees = torch.eye(width, dtype=torch.bool).repeat(len(rows), 1, 1, 1)
        for at, row in enumerate(rows):
            size = len(layouts[row].ids)
            ids[at, :size], positions[at, :size], sees[at, 0, :size, :size] = map(torch.tensor, layouts[row][:3])
        positions += transformer.config.pad_token_id + 1
        inputs = {"input_ids": ids, "position_ids": positions, "attention_mask": sees}
        with torch.autocast(model.device.type, torch.bfloat16):
            states = transformer(**{key: value.to(model.device) for key, value in inputs.items()})[0].float()
        vectors |= {row: normalize(states[at, layouts[row].starts]) for at, row in enumerate(rows)}
    return [vectors[row] for row in range(len(layouts))]


def step_loss(model: SentenceTransformer, batch: list[Request], teachers: Teachers, rng: random.Random) -> Tensor:
    catalog = list(dict.fromkeys(tool for example in batch for tool in example.tools))
    wordings = [rng.choice(tool) for tool in catalog]
    tools = torch.cat(encode(model, [[without_stopwords(text) or text] for text in wordings]))
    needed = tools.new_tensor([[tool in example.tools for tool in catalog] for example in batch])
    not_negative = needed @ (tools @ tools.T > TWIN).to(tools) > 0
    requests = encode(model, [split_clauses(tidy(example.text), drop_stopwords=True) for example in batch])
    scores = [(rows @ tools.T / TEMPERATURE).log_softmax(1) for rows in requests]
    whole = torch.stack([rows[0] for rows in scores])
    best_clause = torch.stack([rows[1:].amax(0) if len(rows) > 1 else rows[0] for rows in scores])
    taught = teachers.log_probs(batch, wordings).to(tools)
    loss = DISTILLATION * nn.functional.kl_div(whole, taught, log_target=True, reduction="batchmean")
    for logits in (whole, (whole + best_clause) / 2):
        # Each needed tool competes with the negatives alone, so that all of them are found.
        rivals = logits.masked_fill(not_negative, -torch.inf).logsumexp(1, keepdim=True)
        loss = loss + ((softplus(rivals - logits) * needed).sum(1) / needed.sum(1).sqrt()).mean()
    return loss


def train_adapter(sources: dict[str, list[Example]], teachers: Teachers, path: Path, *, steps: int, seed: int) -> None:
    """Goes on from the adapter at `path`, and replaces it."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    model = SentenceTransformer(BASE_MODEL, revision=BASE_REVISION, model_kwargs={"dtype": torch.float32})
    factors = attach_adapter(model.eval()[0].auto_model)  # no dropout
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            layer.bfloat16()  # frozen, so cast once and not in every pass
    for name, factor in load_file(path).items():
        factors[name].data[: factor.shape[0], : factor.shape[1]] = factor
    optimiser = torch.optim.AdamW(factors.values(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: min((n + 1) / 30, 1 - n / steps))
    streams = {name: endless(sources[name], rng) for name in SHARES if sources[name]}
    for step in range(1, steps + 1):
        batch = []
        for name in rng.choices(list(streams), [SHARES[name] for name in streams], k=SOURCES_PER_STEP):
            drawn = [next(streams[name]) for _ in range(REQUESTS_PER_SOURCE)]
            batch += [vary(example, drawn, rng) for example in drawn]
        loss = step_loss(model, batch, teachers, rng)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(factors.values(), 1.0)
        optimiser.step()
        schedule.step()
        if step % 20 == 0 or step == steps:
            print(f"step {step} of {steps}: loss {loss.item():.2f}", flush=True)
            save_file({name: factor.detach().half().cpu() for name, factor in factors.items()}, path)
