"""Tells small talk from a task: a small trained head reads the message, and the context decides."""

import re
import zlib
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from toolsift.messages.conversation import Message
from toolsift.messages.pending import is_pending
from toolsift.messages.request import Parts
from toolsift.text.words import strip_diacritics
from toolsift_indexes import Vectors

HEAD = Path(__file__).parent.parent / "data" / "smalltalk.npz"
BUCKETS = 16384

_LONGEST = 200  # characters: a longer message is a task
_PLAINLY_A_TASK = 0.995  # by its vector alone, which spares reading its words
_ATTACHED = "look at the attached "  # how a parsed message shows an attachment
_TOKEN = re.compile(r"\w{1,30}|[^\w\s.,!']")


class Intent(NamedTuple):
    """The chance that a message, taken alone, is each of these."""

    task: float = 0.0
    idle: float = 0.0
    """Greetings, goodbyes, chat, and "that's all"."""
    thanks: float = 0.0
    assent: float = 0.0
    """A yes, a no or an OK. A question is never one."""
    detail: float = 0.0
    """A date, a name or a correction, which carries a task on."""


@lru_cache(maxsize=16384)
def _spelling(word: str) -> list[int]:
    marked = f"<{word}>"
    return [zlib.crc32(gram.encode()) for gram in (marked, *(marked[at : at + 3] for at in range(len(word))))]


def features(text: str) -> list[int]:
    """Hashed words, pairs of words and runs of three letters."""
    words = _TOKEN.findall(strip_diacritics(text.lower()))
    pairs = [zlib.crc32(f"{first} {second}".encode()) for first, second in pairwise(["", *words, ""])]
    return [code % BUCKETS for codes in (pairs, *map(_spelling, words)) for code in codes]


@cache
def _head() -> dict[str, Vectors]:
    with np.load(HEAD) as weights:
        return {name: weight.astype(np.float32) for name, weight in weights.items()}


def read_intent(text: str, vector: Vectors | None) -> Intent:
    """`vector` is the default model's. The head is also trained to do without it, for any other model."""
    if len(text) > _LONGEST:
        return Intent(task=1.0)
    if not text.strip():
        return Intent(idle=1.0)
    return run_head(text, vector, _head())


def run_head(text: str, vector: Vectors | None, head: Mapping[str, Vectors]) -> Intent:
    meaning = head["no_vector"] if vector is None else head["vector"] @ vector + head["vector_bias"]
    if vector is not None and (intent := _classify(meaning, head)).task > _PLAINLY_A_TASK:
        return intent
    words = head["words"][features(text)]
    # The maximum lets one word of a task count, however many pleasantries surround it.
    hidden = meaning + words.sum(axis=0) / len(words) ** 0.5 + words.max(axis=0)
    intent = _classify(hidden, head, float(head["caution"]) if vector is None else 0.0)
    return intent._replace(task=intent.task + intent.assent, assent=0.0) if "?" in text else intent


def _classify(hidden: Vectors, head: Mapping[str, Vectors], caution: float = 0.0) -> Intent:
    """`caution` shifts the log-odds of a task or a detail, so that one threshold also serves for words alone."""
    logits = head["output"] @ np.maximum(hidden, 0) + head["output_bias"]
    logits[[0, -1]] += caution
    odds = np.exp(logits - logits.max())
    return Intent(*(odds / odds.sum()).tolist())


def is_small_talk(messages: Sequence[Message], parts: Parts, intent: Intent, peak: float) -> bool:
    """Whether the last user message needs no tool. A wasted list costs tokens and a lost task costs the user.

    `parts` are that message's. `intent` and `peak` are its request's: `peak` is how far the closest tool's cosine,
    with examples and lessons, stands above the mean.
    """
    end = max(at for at, message in enumerate(messages) if message.role == "user")
    earlier = messages[:end]
    if not parts.request.strip():
        return not earlier and not parts.context
    head = _head()
    if peak > head["useful_peak"] or _ATTACHED in messages[end].text or is_pending(earlier):
        return False
    # "OK" may set off whatever came before it, be that a system prompt or a pasted ticket. So may an opening "thanks".
    nothing_before = not earlier and not parts.context
    answered = any(message.role == "assistant" for message in earlier)
    probability = intent.idle + intent.thanks * (nothing_before or answered) + intent.assent * nothing_before
    return bool(probability > head["sure"])
