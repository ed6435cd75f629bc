"""From the scores of a conversation's messages to the list for its last turn."""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from toolsift.messages.conversation import Message
from toolsift.messages.features import MessageFeatures
from toolsift.messages.smalltalk import awaits_answer, small_talk_chance
from toolsift.ranking.scores import SIGNALS, Mask, Ranker, TextScores
from toolsift.runtime.cache import digest
from toolsift.selection.cache import MessageCache
from toolsift.selection.result import Hit
from toolsift_indexes import Vectors

LOOKBACK = 16  # messages
REPLAYED = 12  # turns: a list starts afresh this often, which bounds the work for a conversation never seen

# What a message's scores lose, as logarithms of chances.
FADE = 1.4  # for each request made since
VAGUE = 3.5  # for asking nothing by itself
REPLY = 0.8  # for being the assistant's
MARGIN = 9.0  # a tool this far behind the best is not worth its tokens

# The last turn's list stays unless it lacks the best tool, or one this likely. An answer seldom changes the subject.
NEWCOMER = 0.02
NEWCOMER_IN_AN_ANSWER = 0.3

SMALL_TALK = 0.66  # how sure the head must be
SMALL_TALK_DESPITE_A_TOOL = 0.9
CLEAR = 0.245  # the peak of a message that plainly points at a tool

_REPLY_CHARACTERS = 200


class Evidence(NamedTuple):
    scores: TextScores
    loss: float = 0.0
    note: str = ""


class Selector:
    def __init__(
        self, ranker: Ranker, recent: MessageCache, permitted: Mask | None, messages: Sequence[Message]
    ) -> None:
        self._ranker, self._recent, self._permitted, self._messages = ranker, recent, permitted, messages
        self._scope = (ranker.serial, None if permitted is None else digest(np.packbits(permitted).tobytes()))
        self._turns = [at for at, message in enumerate(messages) if message.role == "user"]

    def is_small_talk(self) -> bool:
        if not self._turns:
            return False
        end = self._turns[-1]
        text = self._messages[end].text
        if not text.strip():
            return end == 0
        chance = small_talk_chance(self._recent.read(text).intent, self._replies_before(end))
        if chance <= SMALL_TALK:
            return False
        # "Hello, what time is it" reads much like chat. A tool that plainly fits it settles the doubt.
        scores = self._scores(text)
        plainly_fits = scores.peak > CLEAR and scores.chances.max() > math.log(0.5)
        return scores.peak < 1 and (chance > SMALL_TALK_DESPITE_A_TOOL or not plainly_fits)

    def search(self, text: str, count: int) -> list[Hit]:
        return list(self._best([Evidence(self._scores(text))], count, math.inf).values())

    def request_vector(self) -> Vectors | None:
        """Of the last message that asks for something: a "yes" says nothing of the tool that it sets off."""
        texts = (self._messages[at].text for at in reversed(self._turns[-LOOKBACK // 2 :]))
        readings = (self._recent.read(text) for text in texts if text.strip())
        best = max(readings, key=lambda reading: min(reading.intent.task, 0.9), default=None)
        return None if best is None else best.vectors[0]

    def rank(self, cap: int) -> dict[int, Hit]:
        """By row, best first. Earlier turns are replayed, so any replica arrives at the same list."""
        turns = self._turns[(len(self._turns) - 1) // REPLAYED * REPLAYED :]
        hits: dict[int, Hit] = {}
        history, start = "", max(0, turns[0] - LOOKBACK) if turns else 0
        for end in turns:
            added = (f"{role}{len(text)}:{text}" for role, text, _ in self._messages[start : end + 1])
            history, start = digest(history + "".join(added)), end + 1
            hits = self._recent.lists.get((self._scope, cap, history), partial(self._next_list, hits, end, cap))
        return hits

    def _next_list(self, previous: dict[int, Hit], end: int, cap: int) -> dict[int, Hit]:
        fresh = self._best(self._evidence(end), cap, MARGIN)
        likely = NEWCOMER_IN_AN_ANSWER if awaits_answer(self._replies_before(end)) else NEWCOMER
        needed = {row for place, (row, hit) in enumerate(fresh.items()) if place == 0 or hit.score > likely}
        if not needed <= previous.keys():
            return fresh
        still = {row: hit for row, hit in fresh.items() if row in previous}
        kept = {row: Hit(hit.name, 0.0, "kept from the last turn") for row, hit in previous.items() if row not in fresh}
        return still | kept

    def _evidence(self, end: int) -> list[Evidence]:
        evidence: list[Evidence] = []
        age = substance = 0.0
        for role, text, _ in reversed(self._messages[max(0, end - LOOKBACK) : end + 1]):
            if role == "user" and text.strip():
                substance = _substance(self._recent.read(text), self._scores(text))
                note = "earlier message" if evidence else ""
                evidence.append(Evidence(self._scores(text), age + VAGUE * (1 - substance), note))
                age += FADE * substance
            elif text.strip() and substance < 0.9:  # a full request needs no help from the reply before it
                evidence.append(Evidence(self._scores(text[-_REPLY_CHARACTERS:]), age + REPLY, "assistant's reply"))
        return evidence

    def _replies_before(self, end: int) -> Sequence[Message]:
        start = end
        while start and self._messages[start - 1].role == "assistant":
            start -= 1
        return self._messages[start:end]

    def _scores(self, text: str) -> TextScores:
        key = (self._scope, digest(text))
        return self._recent.scores.get(key, lambda: self._ranker.score(self._recent.read(text), self._permitted))

    def _best(self, evidence: list[Evidence], count: int, margin: float) -> dict[int, Hit]:
        """Each tool takes its score, and its reason, from the message that speaks best for it."""
        if not evidence:
            return {}
        least = min(item.loss for item in evidence) if len(evidence) == 1 else 0.0
        chances = np.concatenate([item.scores.chances - (item.loss - least) for item in evidence])
        rows = np.concatenate([item.scores.rows for item in evidence])
        signals = np.concatenate([item.scores.signals for item in evidence])
        sources = np.arange(len(evidence)).repeat([len(item.scores.rows) for item in evidence])
        near = np.flatnonzero(chances >= chances.max() - margin)
        hits: dict[int, Hit] = {}
        for at in near[np.argsort(-chances[near], kind="stable")].tolist():
            if len(hits) >= count:
                break
            if (row := rows.item(at)) not in hits:
                reason = _reason(signals.item(at), evidence[sources.item(at)].note)
                hits[row] = Hit(self._ranker.catalog.names[row], math.exp(chances.item(at)), reason)
        return hits


def _substance(reading: MessageFeatures, scores: TextScores) -> float:
    """From 0 for a "yes" or a bare detail, to 1 for a request that stands on its own."""
    return 1.0 if scores.peak >= 1 else min(1, 1.5 * reading.intent.task) * min(1, scores.peak / CLEAR)


@cache
def _reason(signals: int, note: str) -> str:
    spoken = ", ".join(signal for bit, signal in enumerate(SIGNALS) if signals >> bit & 1)
    return f"{spoken} ({note})" if spoken and note else spoken or note or "among the closest"
