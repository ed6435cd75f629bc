"""What a conversation has said about each tool so far, carried from step to step."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from toolsift.messages.conversation import Message
from toolsift.ranking.catalog import IndexedCatalog
from toolsift.ranking.reader import Reader
from toolsift.ranking.scores import TextScores
from toolsift.ranking.vocabulary import NAME
from toolsift.text.words import terms, tidy

# Each track holds a value from 0 to 1 for every tool. The step model decides what each is worth.
TRACKS = (
    "request", "request meaning", "request words",  # the user's messages, fading with each new request
    "any request", "any request meaning", "any request words",  # the same, never fading
    "system prompt", "system prompt meaning", "system prompt words",
    "reply", "reply meaning", "reply words",  # what the assistant said last
    "result words", "named in a result",
    "last message", "context", "any reply", "any result words", "named by the user",
    "called", "just called", "lately called", "called for this request", "call count",
)  # fmt: skip
REQUEST, ANY_REQUEST, SYSTEM, REPLY = range(0, 12, 3)
RESULT, RESULT_NAMED, LAST_MESSAGE, CONTEXT, ANY_REPLY, ANY_RESULT, NAMED = range(12, 19)
CALLED, JUST_CALLED, LATELY_CALLED, CALLED_FOR_REQUEST, CALL_COUNT = range(19, 24)

# Each of these holds a value for every word of the catalog's vocabulary.
SOURCES = ("recent messages", "results", "called tools' names")
FROM_RECENT, FROM_RESULTS, FROM_CALLS = range(3)

_REPLY_CHARACTERS = 240  # embedded, from its end, where it says what comes next
_READ_CHARACTERS = 1500  # of a reply or a result, for their words


class Context:
    def __init__(self, catalog: IndexedCatalog) -> None:
        self.catalog = catalog
        self.tracks = np.zeros((len(TRACKS), len(catalog.names)), np.float32)
        self.seen = np.zeros((len(SOURCES), len(catalog.vocabulary)), np.float32)
        self.called: list[int] = []
        """Newest first."""
        self.last_role = ""
        self.user_spoke = self.has_system_prompt = False
        self.has_context = False
        """Whether the last request came wrapped in other text."""
        self.steps = self.steps_since_user = self.turns = 0
        self.substance = self.peak = self.request_length = 0.0
        self.clarity = 0.0
        """The substance of the clearest message so far."""

    @property
    def is_blank(self) -> bool:
        return not (self.request_length or self.has_system_prompt or self.steps_since_user)

    @property
    def awaits_first_move(self) -> bool:
        return self.steps_since_user == 0

    @property
    def is_new_request(self) -> bool:
        return self.user_spoke and self.substance > 0.5

    def after(self, messages: Sequence[Message], reader: Reader) -> Self:
        """`messages` are one step's: the assistant's, if any, and then all that follows them."""
        new = copy(self)
        new.tracks, new.seen = self.tracks.copy(), self.seen.copy()
        new.user_spoke = False
        if messages and messages[0].role == "assistant":
            new._read_step(messages, reader)
        for role, text, *_ in messages:
            if role == "system" and text.strip():
                new._raise(SYSTEM, reader.read(text)[1])
                new.has_system_prompt = True
            elif role == "user" and text.strip():
                new._read_user(text, reader)
            new.last_role = role
        np.maximum(new.tracks, 0, out=new.tracks)
        return new

    def _read_step(self, messages: Sequence[Message], reader: Reader) -> None:
        self.steps_since_user += 1
        self.tracks[REPLY : RESULT + 1] = 0
        self.tracks[RESULT_NAMED] *= 0.5
        self.tracks[ANY_REPLY : ANY_RESULT + 1] -= 0.05
        self.seen[FROM_RECENT] *= 0.5
        rows = self.catalog.rows
        if called := list(dict.fromkeys(rows[name] for message in messages for name in message.calls if name in rows)):
            self._note_calls(called)
        if reply := "\n".join([message.text for message in messages if message.role == "assistant"]).strip():
            scores = reader.read(reply[-_REPLY_CHARACTERS:])[1]
            self._raise(REPLY, scores)
            self._raise(ANY_REPLY, scores, signals=1)
            self._see(reply[-_READ_CHARACTERS:], FROM_RECENT)
        if results := [message.text for message in messages if message.role == "tool"]:
            text = "\n".join([result[: _READ_CHARACTERS // len(results)] for result in results])
            words, named = reader.result(text)
            for row, score in words.items():
                self.tracks[RESULT, row] = score
            np.maximum(self.tracks[ANY_RESULT], self.tracks[RESULT], out=self.tracks[ANY_RESULT])
            self.tracks[RESULT_NAMED, named] = 1
            self._see(text, FROM_RESULTS)

    def _note_calls(self, rows: list[int]) -> None:
        self.steps += 1
        self.called = list(dict.fromkeys([*reversed(rows), *self.called]))
        self.tracks[JUST_CALLED] *= 0.5
        self.tracks[LATELY_CALLED] *= 0.9
        self.seen[FROM_CALLS] *= 0.8
        for row in rows:
            self.tracks[CALLED:CALL_COUNT, row] = 1
            self.tracks[CALL_COUNT, row] += (1 - self.tracks[CALL_COUNT, row]) / 4
            self.tracks[NAMED, row] = 0
            self.seen[FROM_CALLS, self.catalog.vocabulary.words[NAME, :, row]] = 1

    def _read_user(self, text: str, reader: Reader) -> None:
        request = reader.request(text)
        substance = request.substance
        # Text that comes with a result is most often the client's note on its environment, so it opens no turn.
        is_aside = self.last_role == "tool" or (self.last_role == "user" and not self.user_spoke)
        if self.last_role != "user":
            self.tracks[LAST_MESSAGE] = 0
        if self.last_role != "user" and not is_aside:
            self.turns, self.steps_since_user, self.user_spoke = self.turns + 1, 0, True
            self.tracks[REQUEST:ANY_REQUEST] -= 0.14 * substance
            self.tracks[CONTEXT] -= 0.14
            self.tracks[CALLED_FOR_REQUEST] *= 1 - substance
            self.tracks[NAMED] *= 0.5
        vagueness = 0.35 * (1 - substance) if self.turns > 1 or is_aside else 0
        self._raise(LAST_MESSAGE, request.scores, signals=1)
        self._raise(REQUEST, request.scores, penalty=vagueness + 0.1 * is_aside)
        self._raise(ANY_REQUEST, request.scores, penalty=vagueness)
        if not is_aside:
            self.has_context = request.context is not None
        if request.context:
            self._raise(CONTEXT, request.context, signals=1)
        if named := request.scores.named:
            self.tracks[NAMED, named] = len(named) ** -0.5
        self._see(request.parts.request[:4000], FROM_RECENT)
        self.substance, self.peak, self.clarity = substance, request.scores.peak, max(self.clarity, substance)
        self.request_length = max(len(request.parts.request) or len(text), self.request_length * (1 - substance))

    def _raise(self, track: int, scores: TextScores, *, signals: int = 3, penalty: float = 0.0) -> None:
        tracks = self.tracks[track : track + signals]
        tracks[:, scores.rows] = np.maximum(tracks[:, scores.rows], scores.signals[:signals] - penalty)

    def _see(self, text: str, source: int) -> None:
        self.seen[source, self.catalog.vocabulary.find(terms(tidy(text)))] = 1
