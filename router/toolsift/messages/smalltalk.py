"""Tells small talk from a task: a small trained head reads the message, and the context decides."""

import re
import zlib
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from toolsift.messages.conversation import Message
from toolsift.text.words import strip_diacritics
from toolsift_indexes import Vectors

HEAD = Path(__file__).parent.parent / "data" / "smalltalk.npz"
BUCKETS = 16384

_LONGEST = 200  # characters: a longer message is a task
_PLAINLY_A_TASK = 0.995  # by its vector alone, which spares reading its words
_TOKEN = re.compile(r"\w{1,30}|[^\w\s.,!']")
_QUESTION = re.compile(
    r"[?？]|\b(?:confirm|verify|let me know|shall i|would you like|xác nhận|(?:không|chứ|chưa)(?: ạ)?\W*$)",
    re.IGNORECASE,
)
_OFFER_OF_MORE = re.compile(
    r"\b(?:(?:any|some)thing (?:else|more)|(?:further|more|other) (?:help|assist)|(?:help|assist)\w* (?:you )?further"
    r"|what else|gì nữa|gì thêm|thêm gì)",
    re.IGNORECASE,
)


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
    head = _head()
    meaning = head["no_vector"] if vector is None else head["vector"] @ vector + head["vector_bias"]
    if vector is not None and (intent := _classify(meaning)).task > _PLAINLY_A_TASK:
        return intent
    found = features(text)
    intent = _classify(meaning + head["words"][found].sum(axis=0) / len(found) ** 0.5)
    return intent._replace(task=intent.task + intent.assent, assent=0.0) if "?" in text else intent


def _classify(hidden: Vectors) -> Intent:
    head = _head()
    logits = head["output"] @ np.maximum(hidden, 0) + head["output_bias"]
    odds = np.exp(logits - logits.max())
    return Intent(*(odds / odds.sum()).tolist())


def awaits_answer(replies: Sequence[Message]) -> bool:
    """Whether the assistant's messages end in a question about the task. "Anything else?" is not one."""
    ending = replies[-1].text[-400:] if replies else ""
    return bool(_QUESTION.search(ending)) and not _OFFER_OF_MORE.search(ending)


def small_talk_chance(intent: Intent, replies: Sequence[Message]) -> float:
    """`replies` are the assistant's messages just before the user's. To a question, "thanks" means yes."""
    return intent.idle + (0 if awaits_answer(replies) else intent.thanks) + (0 if replies else intent.assent)
