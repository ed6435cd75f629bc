"""Trains the low-rank adapter of the default encoder."""

import random
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch
from corpus import Example
from head import Row, as_embedded, intent_loss
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from toolsift.encoders.layout import lay_out
from toolsift.encoders.tokens import Tokenizer, from_json
from toolsift.encoders.tuning import BASE_MODEL
from toolsift.messages.smalltalk import Intent
from toolsift.text.clauses import split_clauses
from toolsift.text.words import strip_diacritics, tidy, without_stopwords

RANK = 32
TEMPERATURE = 0.03
LEARNING_RATE = 1e-3
MAX_TOKENS = 80
SOURCES_PER_STEP = 3
REQUESTS_PER_SOURCE = 44
REQUESTS_PER_GROUP = 4  # siblings share a step, as each other's hard negatives
JOINED = 0.15  # the share of requests that get a second one appended, to make a compound
UNACCENTED = 0.25  # the share of Vietnamese requests that lose some or all diacritics
TWIN = 0.93  # a tool this close to a needed one is an unlabelled equivalent, not a negative
SHARES = {
    "written/toucan-tools": 17, "written/toolace-xlam-sample": 12, "written/business": 7, "written/everyday": 7,
    "written/rest": 7, "written/services": 8, "written/glossary": 12, "written/bfcl-static": 4,
    "written/seal-tools": 2, "written/acebench": 2, "written/glaive": 1,
    "acebench": 2, "bfcl-static": 3, "glaive": 1, "nestools": 1, "seal-tools": 2, "toolace-xlam-sample": 2,
    "toolalpaca": 1, "massive-en": 2, "massive-vi": 3, "massive-multi": 3,
}  # fmt: skip
IMPLIED_SHARES = {
    "implied/toucan-tools": 16, "implied/toolace-xlam-sample": 11, "implied/seal-tools": 9,
    "implied/personal": 9, "implied/work": 8,
}  # fmt: skip
CHATS_PER_STEP = 56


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


def vary(example: Example, others: list[Example], rng: random.Random) -> Example:
    text, tools = example.text, example.tools
    other = rng.choice(others)
    if rng.random() < JOINED and other.lang == example.lang:
        joints = (" rồi ", " và ", ", ", ". ") if example.lang == "vi" else (" and ", " then ", ". ")
        text, tools = text + rng.choice(joints) + other.text, tools + other.tools
    if example.lang == "vi" and rng.random() < UNACCENTED:
        share = rng.choice([0.3, 0.3, 1])
        text = " ".join(strip_diacritics(word) if rng.random() < share else word for word in text.split())
    return Example(text, tools, example.group, example.lang)


@cache
def tokenizer_of(model: SentenceTransformer) -> Tokenizer:
    return from_json(model.tokenizer.backend_tokenizer.to_str().encode())


def encode(model: SentenceTransformer, texts: list[list[str]]) -> list[Tensor]:
    """Each text's vectors, as the compiled encoder gives them. Batched by length, to spare padding."""
    transformer = model[0].auto_model
    layouts = [lay_out(tokenizer_of(model), clauses, MAX_TOKENS) for clauses in texts]
    order = sorted(range(len(layouts)), key=lambda row: len(layouts[row].ids))
    vectors = {}
    for start in range(0, len(order), 12):
        rows = order[start : start + 12]
        width = len(layouts[rows[-1]].ids)
        ids, positions = torch.zeros(2, len(rows), width, dtype=torch.long)
        sees = torch.eye(width, dtype=torch.bool).repeat(len(rows), 1, 1, 1)
        for at, row in enumerate(rows):
            size = len(layouts[row].ids)
            ids[at, :size], positions[at, :size], sees[at, 0, :size, :size] = map(torch.tensor, layouts[row][:3])
        positions += transformer.config.pad_token_id + 1
        inputs = {"input_ids": ids, "position_ids": positions, "attention_mask": sees}
        states = transformer(**{key: value.to(model.device) for key, value in inputs.items()})[0]
        vectors |= {row: normalize(states[at, layouts[row].starts]) for at, row in enumerate(rows)}
    return [vectors[row] for row in range(len(layouts))]


def step_loss(model: SentenceTransformer, batch: list[Example], rng: random.Random) -> Tensor:
    catalog = list(dict.fromkeys(tool for example in batch for tool in example.tools))
    tools = torch.cat(encode(model, [[without_stopwords(rng.choice(tool))] for tool in catalog]))
    needed = tools.new_tensor([[tool in example.tools for tool in catalog] for example in batch])
    not_negative = needed @ (tools @ tools.T > TWIN).to(tools) > 0
    requests = encode(model, [split_clauses(tidy(example.text), drop_stopwords=True) for example in batch])
    scores = [(rows @ tools.T / TEMPERATURE).log_softmax(1) for rows in requests]
    whole = torch.stack([rows[0] for rows in scores])
    best_clause = torch.stack([rows[1:].amax(0) if len(rows) > 1 else rows[0] for rows in scores])
    loss = tools.new_zeros(())
    for logits in (whole, (whole + best_clause) / 2):
        # Each needed tool competes with the negatives alone, so that all of them are found.
        rivals = logits.masked_fill(not_negative, -torch.inf).logsumexp(1, keepdim=True)
        loss = loss + ((softplus(rivals - logits) * needed).sum(1) / needed.sum(1).sqrt()).mean()
    return loss


def train_adapter(
    sources: dict[str, list[Example]], target: Path, *, steps: int, seed: int, chats: list[Row] | None = None
) -> None:
    """Given `chats`, this is the second round: it goes on from `target`, with implied needs and small talk too."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    model = SentenceTransformer(BASE_MODEL, model_kwargs={"dtype": torch.float32}).eval()  # no dropout
    factors = attach_adapter(model[0].auto_model)
    shares, trained = SHARES, list(factors.values())
    first_round = load_file(target) if chats else {}
    if chats:
        for name, factor in first_round.items():
            factors[name].data.copy_(factor)
        # Only so that the vectors tell intents apart: the head that ships is trained afterwards.
        probe = nn.Linear(model[0].auto_model.config.hidden_size, len(Intent._fields), device=model.device)
        shares, trained = SHARES | IMPLIED_SHARES, [*trained, *probe.parameters()]
    optimiser = torch.optim.AdamW(trained, LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: min((n + 1) / 15, 1 - n / steps))
    streams = {name: endless(sources[name], rng) for name in shares}
    for step in range(1, steps + 1):
        batch = []
        for name in rng.choices(list(shares), list(shares.values()), k=SOURCES_PER_STEP):
            drawn = [next(streams[name]) for _ in range(REQUESTS_PER_SOURCE)]
            batch += [vary(example, drawn, rng) for example in drawn]
        loss = step_loss(model, batch, rng)
        if chats:
            rows = rng.sample(chats, CHATS_PER_STEP)
            vectors = torch.cat(encode(model, [[as_embedded(text)] for text, _ in rows]))
            loss = loss + 3 * intent_loss(probe(vectors / TEMPERATURE), rows)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        schedule.step()
        if step % 10 == 0 or step == steps:
            print(f"step {step} of {steps}: loss {loss.item():.2f}", flush=True)
    result = {name: factor.detach().half().cpu() for name, factor in factors.items()}
    # The mean of the two rounds does better on unseen catalogs than either.
    result |= {name: ((factor.float() + result[name]) / 2).half() for name, factor in first_round.items()}
    save_file(result, target)
