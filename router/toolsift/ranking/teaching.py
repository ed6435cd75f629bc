"""Turns the calls in a conversation into lessons. No text is kept."""

from collections import Counter
from collections.abc import Sequence

from toolsift.errors import ModelError
from toolsift.messages.conversation import Message, split_steps
from toolsift.ranking.lessons import NEXT, USED, WITH, add_sums
from toolsift.ranking.reader import Reader
from toolsift_indexes import CountKey, Sum, Vectors

_REQUESTS_READ = 8


class LessonBatch:
    def __init__(self) -> None:
        self.sums: dict[str, Sum] = {}
        self.counts: Counter[CountKey] = Counter()

    def add_run(self, messages: Sequence[Message], reader: Reader, *, last_step_only: bool = False) -> bool:
        """Whether it called any tool of the catalog. With `last_step_only`, the earlier steps were learned before."""
        catalog, steps = reader.ranker.catalog, split_steps(messages)
        in_run: set[str] = set()
        for_request: set[str] = set()
        requests: list[str] = []
        instructions: list[str] = []
        previous = [""]
        for number, step in enumerate(steps, 1):
            names = (catalog.names_by_alias.get(name, name) for message in step for name in message.calls)
            called = [catalog.lesson_key(name) for name in dict.fromkeys(names) if name in catalog.rows]
            if called and (number == len(steps) or not last_step_only):
                self._count(called, previous, in_run)
                if fresh := [key for key in called if key not in for_request]:  # a loop's repeats teach nothing new
                    self._add_request(fresh, (requests or instructions)[-_REQUESTS_READ:], reader)
            in_run.update(called)
            for_request.update(called)
            previous = called or previous
            instructions += [text for role, text, *_ in step if role == "system" and text.strip()]
            if said := [text for role, text, *_ in step if role == "user" and text.strip()]:
                requests += said
                if not called:
                    previous, for_request = ["", *filter(None, previous)], set()
        return bool(in_run)

    def _count(self, called: list[str], previous: list[str], in_run: set[str]) -> None:
        self.counts.update((NEXT, earlier, key) for earlier in previous for key in called)
        others = set(in_run)
        for key in (key for key in called if key not in in_run):
            self.counts[USED, "", key] += 1
            self.counts.update(pair for other in others for pair in ((WITH, other, key), (WITH, key, other)))
            others.add(key)

    def _add_request(self, keys: list[str], texts: list[str], reader: Reader) -> None:
        if (vector := _request_vector(texts, reader)) is not None:
            self.sums |= {key: add_sums(self.sums.get(key), Sum(vector, 1)) for key in keys}


def _request_vector(texts: list[str], reader: Reader) -> Vectors | None:
    """Of the last text that asks for something: a "yes" says nothing of the tool that it sets off."""
    features = (reader.request(text).features for text in reversed(texts))
    best = max(features, key=lambda each: min(each.intent.task, 0.9), default=None)
    if reader.degraded:
        raise ModelError("Nothing can be learned while the encoder is down.")
    return None if best is None else best.vectors[0]
