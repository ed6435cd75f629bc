"""Trains the small-talk head."""

import math
import random
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from corpus import WRITTEN, Example, read_rows
from torch import Tensor, nn

from toolsift.catalog import parse_tool
from toolsift.encoders.protocol import Encoder
from toolsift.messages.smalltalk import BUCKETS, Intent, features, run_head
from toolsift.text.clauses import split_clauses
from toolsift.text.diacritics import WORD, expand_abbreviations, restore_diacritics
from toolsift.text.words import strip_diacritics, tidy
from toolsift.tools.wording import summary

WIDTH = 48
EPOCHS = 8
TERSE = 40  # characters: longer tasks are hardly ever mistaken, and would flatter the threshold
TERSE_TASKS_LOST = 0.001
LOST_FROM_WORDS = 0.003  # any stricter, and words alone do not settle even a plain greeting
SMALL_TALK_ROUTED = 0.02  # for the sake of a tool that seems to fit it
# A row's label is the set of intents that it may have.
TASK, IDLE, THANKS, ASSENT, DETAIL = ((intent,) for intent in Intent._fields)
WRITTEN_LABELS = {"chat": IDLE, "closing": IDLE, "thanks": THANKS, "ack": ASSENT, "reply": DETAIL, "task": TASK}
SOURCE_INTENTS = {
    **dict.fromkeys(["tell_joke", "fun_fact", "general_joke", "small_talk.agent.tell_a_joke"], TASK),
    **dict.fromkeys(["yes", "maybe", "affirm", "acknowledgement"], ASSENT),
    **dict.fromkeys(["no", "deny"], ASSENT + DETAIL),
    **dict.fromkeys(["thank_you", "thanks", "small_talk.appraisal.thank_you"], THANKS),
}
FAREWELL = re.compile(r"\b(?:no|nope|not|nothing|all|enough|done|bye|goodbye|later|thôi|không|ko|hết|đủ|biệt|hẹn)\b")
Row = tuple[str, tuple[str, ...]]


def is_held_out(text: str) -> bool:
    return zlib.crc32(strip_diacritics(text.lower()).encode()) % 6 == 0


def mistyped(text: str, rng: random.Random) -> str:
    at = rng.randrange(len(text))
    return rng.choice([text[:at] + text[at + 1 :], text[: at + 1] + text[at:]]) if len(text) > 4 else text


def pleasantries_from_patterns(rng: random.Random) -> list[Row]:
    """A pattern holds choices in braces: "{hi|hello} {there|}"."""
    rows = set()
    for row in read_rows(WRITTEN / "pleasantries.jsonl"):
        for _ in range(200):
            text = re.sub(r"{(.*?)}", lambda choices: rng.choice(choices[1].split("|")), row["pattern"])
            rows.add((" ".join(text.split()), WRITTEN_LABELS[row["label"]]))
    return sorted(rows)


def labelled_rows(
    data: Path, sources: dict[str, list[Example]], rng: random.Random, keep: Callable[[str], bool] = bool
) -> list[Row]:
    """`keep` picks the texts that rows are made from."""

    def public(name: str) -> list[Row]:
        rows = []
        for row in read_rows(data / "smalltalk" / f"{name}.jsonl.gz"):
            label = SOURCE_INTENTS.get(row["intent"]) or {"task": TASK, "smalltalk": IDLE}.get(row["label"])
            if label and row["split"] != "test" and keep(row["text"]):
                rows.append((row["text"], label))
        return rows

    def some(rows: list[Row], count: int) -> list[Row]:
        return rng.sample(rows, min(count, len(rows)))

    written = []
    for row in read_rows(WRITTEN / "chat.jsonl"):
        label = WRITTEN_LABELS[row["label"]]
        if row["label"] == "closing" and not FAREWELL.search(row["text"].lower()):
            label += THANKS
        written.append((row["text"], label + ASSENT if label == DETAIL else label))
    written = [row for row in written if keep(row[0])]
    written += public("vi-chat") + public("vi-underthesea")
    tasks = [(e.text, TASK) for name, source in sources.items() if "glossary" not in name for e in source]
    tasks = sorted({row for row in tasks if len(row[0]) < 90 and keep(row[0])})
    clinc = public("clinc150")
    chitchat = [(text, IDLE + THANKS + ASSENT) for text, _ in public("ms-chitchat") if "joke" not in text]
    rows = written * 3 + [row for row in clinc if row[1] != TASK] * 2 + some(chitchat, 1500)
    rows += some([row for row in clinc if row[1] == TASK], 4000) + some(tasks, 6000)
    rows += some([row for row in tasks if len(row[0]) < 32], 9000)  # terse requests are the ones mistaken for chat
    chats = {text.lower() for text, label in rows if label != TASK}
    phrases = [(row[lang], TASK + DETAIL) for row in read_rows(WRITTEN / "glossary.jsonl") for lang in ("vi", "en")]
    phrases = some([row for row in phrases if row[0].lower() not in chats and keep(row[0])], 4000)
    rows += phrases
    rows += some([row for row in public("massive") if "joke" in row[0] or row[1] != TASK], 400)

    # Small talk has few words of its own. A few words cut from a request are a task if any of them is another.
    chat_words = {word for text, label in written if label != TASK for word in WORD.findall(text.lower())}
    fragments = []
    for text, _ in some(tasks, 8000):
        words = WORD.findall(text.lower())
        start = rng.randrange(len(words) or 1)
        if not chat_words.issuperset(fragment := words[start : start + rng.randint(1, 4)]):
            fragments.append((" ".join(fragment), TASK + DETAIL))
    patterned = [row for row in pleasantries_from_patterns(rng) if keep(row[0])]
    rows += fragments + patterned * 2

    # A pleasantry next to a request, or next to a go-ahead, changes nothing.
    pleasantries = [row for row in written + clinc if row[1] in (IDLE, THANKS) and len(row[0]) < 30]
    thanks = [row for row in pleasantries if row[1] == THANKS]
    brief = [row for row in rows if row[1] == TASK and len(row[0]) < 45]
    replies = [row for row in written + clinc if row[1] in (ASSENT, DETAIL + ASSENT)]
    idle = [row for row in pleasantries if row[1] == IDLE]
    rows += [(mistyped(text, rng), label) for text, label in some(pleasantries, 1200)]
    pairings = [(brief, pleasantries, 3000), (phrases, pleasantries, 1000), (replies, thanks, 500)]
    for firsts, seconds, count in [*pairings, (idle, pleasantries, 1500)]:
        for _ in range(count):
            (text, label), (extra, _) = rng.choice(firsts), rng.choice(seconds)
            rows.append((rng.choice([", ", " ", ". "]).join(rng.sample([text, extra], 2)), label))
    wants = [
        (f"{rng.choice(['i want', 'i need', 'i have', 'need', 'about'])} {text}", label)
        for text, label in fragments + phrases
        if text.isascii()
    ]
    for text, label in some(brief, 2500) + some(fragments + phrases, 1500) + some(wants, 1000):
        extra, extra_label = rng.choice(
            [row for row in rng.sample(patterned, 12) if row[0].isascii() == text.isascii()] or patterned
        )
        rows.append((f"{extra} {text}" if extra_label == IDLE else " ".join(rng.sample([text, extra], 2)), label))
    return [(strip_diacritics(text) if rng.random() < 0.1 else text, label) for text, label in rows]


class Head(nn.Module):
    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.words = nn.EmbeddingBag(BUCKETS, WIDTH, mode="sum")
        nn.init.normal_(self.words.weight, std=0.01)
        self.vector, self.output = nn.Linear(dimensions, WIDTH), nn.Linear(WIDTH, len(Intent._fields))
        self.no_vector = nn.Parameter(torch.full((WIDTH,), 0.1))

    def forward(self, found: list[Tensor], vectors: Tensor) -> list[Tensor]:
        """Logits from words and vector, from words alone, and from the vector alone, so that each is learned."""
        sizes = torch.tensor([len(row) for row in found])
        codes, starts = torch.cat(found), sizes.cumsum(0) - sizes
        weights = nn.functional.dropout(sizes.rsqrt().repeat_interleave(sizes), 0.3)
        kept = codes.where(weights > 0, codes[starts].repeat_interleave(sizes))  # a repeat leaves a maximum as it is
        words = self.words(codes, starts, weights) + nn.functional.embedding_bag(
            kept, self.words.weight, starts, mode="max"
        )
        meaning = self.vector(nn.functional.dropout(vectors, 0.3))
        return [self.output(hidden.relu()) for hidden in (words + meaning, words + self.no_vector, meaning)]


def intent_loss(logits: Tensor, rows: list[Row]) -> Tensor:
    allowed = logits.new_tensor([[intent in label for intent in Intent._fields] for _, label in rows])
    return -logits.log_softmax(-1).masked_fill(allowed == 0, -torch.inf).logsumexp(-1).mean()


def as_embedded(text: str) -> str:
    return " ".join(split_clauses(expand_abbreviations(restore_diacritics(tidy(text))), drop_stopwords=True))


def fit_head(rows: list[Row], vectors: Tensor) -> dict[str, np.ndarray]:
    centre, spread = vectors.mean(0), (vectors - vectors.mean(0)).std() * 4
    found = [torch.tensor(features(tidy(text))) for text, _ in rows]
    head = Head(vectors.shape[1])
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, EPOCHS * (len(rows) // 256 + 1))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(rows)).split(256):
            views = head([found[row] for row in batch], (vectors[batch] - centre) / spread)
            optimiser.zero_grad()
            intent_loss(torch.stack(views), [rows[row] for row in batch]).backward()
            optimiser.step()
            schedule.step()
    weights = {
        "words": head.words.weight.half(),
        "vector": head.vector.weight / spread,
        "vector_bias": head.vector.bias - head.vector.weight @ centre / spread,
        "no_vector": head.no_vector,
        "output": head.output.weight,
        "output_bias": head.output.bias,
    }
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def choose_thresholds(head: dict[str, np.ndarray], tasks: list[str], vectors: np.ndarray) -> dict[str, float]:
    """The probability of small talk that few enough terse tasks reach, and the caution that keeps it so from words."""

    def highest(given: Iterable[np.ndarray | None], lost: float) -> float:
        intents = (
            run_head(tidy(text), vector, head | {"caution": 0}) for text, vector in zip(tasks, given, strict=True)
        )
        return float(np.quantile([intent.idle + intent.thanks + intent.assent for intent in intents], 1 - lost))

    sure, from_words = highest(vectors, TERSE_TASKS_LOST), highest([None] * len(tasks), LOST_FROM_WORDS)
    return {"sure": sure, "caution": math.log(from_words / (1 - from_words)) - math.log(sure / (1 - sure))}


def choose_useful_peak(chats: np.ndarray, encoder: Encoder) -> float:
    """The peak that little small talk reaches in catalogs that have no use for it."""
    catalogs = defaultdict(list)
    for tool in read_rows(WRITTEN / "tools.jsonl"):
        catalogs[tool["catalog"]].append(summary(parse_tool({"name": tool["name"]}), tool.get("en") or tool["vi"]))
    cosines = (chats @ encoder.embed_documents(tools).T for tools in catalogs.values())
    return float(np.quantile([each.max(axis=1) - each.mean(axis=1) for each in cosines], 1 - SMALL_TALK_ROUTED))


def train_head(data: Path, sources: dict[str, list[Example]], encoder: Encoder, target: Path, *, seed: int) -> None:
    """Thresholds come from a fit that leaves a sixth of the texts out. The head that ships is fitted on all."""
    torch.manual_seed(seed)
    known: dict[str, np.ndarray] = {}

    def embed(texts: list[str]) -> np.ndarray:
        texts = list(map(as_embedded, texts))
        new = sorted(set(texts) - known.keys())
        known.update(zip(new, encoder.embed_documents(new) if new else [], strict=True))
        return np.array([known[text] for text in texts])

    def fit(keep: Callable[[str], bool]) -> dict[str, np.ndarray]:
        rows = labelled_rows(data, sources, random.Random(seed), keep)
        return fit_head(rows, torch.tensor(embed([text for text, _ in rows])))

    held_out = [
        row
        for row in sorted(set(labelled_rows(data, sources, random.Random(seed), is_held_out)))
        if is_held_out(row[0])
    ]
    tasks = [text for text, label in held_out if label == TASK and len(text) <= TERSE]
    chats = [text for text, label in held_out if label in (IDLE, THANKS)]
    thresholds = choose_thresholds(fit(lambda text: not is_held_out(text)), tasks, embed(tasks))
    np.savez(target, **fit(bool), **thresholds, useful_peak=choose_useful_peak(embed(chats), encoder))
