"""Trains the small-talk head."""

import random
import re
from pathlib import Path

import numpy as np
import torch
from corpus import WRITTEN, Example, read_rows
from torch import Tensor, nn

from toolsift.encoders.protocol import Encoder
from toolsift.messages.smalltalk import BUCKETS, Intent, features
from toolsift.text.clauses import split_clauses
from toolsift.text.diacritics import restore_diacritics
from toolsift.text.words import strip_diacritics, tidy

WIDTH = 48
EPOCHS = 16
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


def labelled_rows(data: Path, sources: dict[str, list[Example]], rng: random.Random) -> list[Row]:
    def public(name: str) -> list[Row]:
        rows = []
        for row in read_rows(data / "smalltalk" / f"{name}.jsonl.gz"):
            label = SOURCE_INTENTS.get(row["intent"]) or {"task": TASK, "smalltalk": IDLE}.get(row["label"])
            if label and row["split"] != "test":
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
    written += public("vi-chat") + public("vi-underthesea")
    tasks = [(e.text, TASK) for name, source in sources.items() if "glossary" not in name for e in source]
    tasks = sorted({row for row in tasks if len(row[0]) < 90})
    clinc = public("clinc150")
    chitchat = [(text, IDLE + THANKS + ASSENT) for text, _ in public("ms-chitchat") if "joke" not in text]
    rows = written * 3 + [row for row in clinc if row[1] != TASK] * 2 + some(chitchat, 2500)
    rows += some([row for row in clinc if row[1] == TASK], 5000) + some(tasks, 7000)
    rows += some([row for row in tasks if len(row[0]) < 32], 9000)  # terse requests are the ones mistaken for chat
    chats = {text.lower() for text, label in rows if label != TASK}
    phrases = [(row[lang], TASK + DETAIL) for row in read_rows(WRITTEN / "glossary.jsonl") for lang in ("vi", "en")]
    rows += some([row for row in phrases if row[0].lower() not in chats], 3000)
    rows += some([row for row in public("massive") if "joke" in row[0] or row[1] != TASK], 400)

    # A pleasantry next to a request, or next to a go-ahead, changes nothing.
    pleasantries = [row for row in written + clinc if row[1] in (IDLE, THANKS) and len(row[0]) < 30]
    thanks = [row for row in pleasantries if row[1] == THANKS]
    brief = [row for row in rows if row[1] == TASK and len(row[0]) < 45]
    replies = [row for row in written + clinc if row[1] in (ASSENT, DETAIL + ASSENT)]
    idle = [row for row in pleasantries if row[1] == IDLE]
    for firsts, seconds, count in ((brief, pleasantries, 4000), (replies, thanks, 500), (idle, pleasantries, 800)):
        for _ in range(count):
            (text, label), (extra, _) = rng.choice(firsts), rng.choice(seconds)
            rows.append((rng.choice([", ", " ", ". "]).join(rng.sample([text, extra], 2)), label))
    return [(strip_diacritics(text) if rng.random() < 0.1 else text, label) for text, label in rows]


class Head(nn.Module):
    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.words = nn.EmbeddingBag(BUCKETS, WIDTH, mode="sum")
        nn.init.zeros_(self.words.weight)
        self.vector, self.output = nn.Linear(dimensions, WIDTH), nn.Linear(WIDTH, len(Intent._fields))
        self.no_vector = nn.Parameter(torch.full((WIDTH,), 0.1))

    def forward(self, found: list[Tensor], vectors: Tensor) -> list[Tensor]:
        """Logits from words and vector, from words alone, and from the vector alone, so that each is learned."""
        sizes = torch.tensor([len(row) for row in found])
        weights = nn.functional.dropout(sizes.rsqrt().repeat_interleave(sizes), 0.3)
        words = self.words(torch.cat(found), sizes.cumsum(0) - sizes, weights)
        meaning = self.vector(nn.functional.dropout(vectors, 0.3))
        return [self.output(hidden.relu()) for hidden in (words + meaning, words + self.no_vector, meaning)]


def intent_loss(logits: Tensor, rows: list[Row]) -> Tensor:
    allowed = logits.new_tensor([[intent in label for intent in Intent._fields] for _, label in rows])
    return -logits.log_softmax(-1).masked_fill(allowed == 0, -torch.inf).logsumexp(-1).mean()


def as_embedded(text: str) -> str:
    return " ".join(split_clauses(restore_diacritics(tidy(text)), drop_stopwords=True))


def fit_head(rows: list[Row], vectors: Tensor, target: Path) -> None:
    centre, spread = vectors.mean(0), (vectors - vectors.mean(0)).std() * 4
    found = [torch.tensor(features(tidy(text))) for text, _ in rows]
    head = Head(vectors.shape[1])
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.1)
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
    np.savez(target, **{name: weight.detach().numpy() for name, weight in weights.items()})


def train_head(rows: list[Row], encoder: Encoder, target: Path, *, seed: int) -> None:
    torch.manual_seed(seed)
    texts = [as_embedded(text) for text, _ in rows]
    distinct = list(dict.fromkeys(texts))
    vectors = dict(zip(distinct, encoder.embed_documents(distinct), strict=True))
    fit_head(rows, torch.tensor(np.array([vectors[text] for text in texts])), target)
