"""Replays a conversation step by step, so that any replica arrives at the same lists."""

from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import NamedTuple

from toolsift.messages.conversation import Message, split_steps
from toolsift.ranking.context import JUST_CALLED, Context
from toolsift.ranking.model import Prediction, predict
from toolsift.ranking.reader import Reader
from toolsift.runtime.memo import SharedCache
from toolsift.selection.constraints import Choice
from toolsift.selection.lists import Mode, Needs, Room, ToolList, fresh_list, is_worth_keeping, next_list, tokens_of
from toolsift.selection.search import found_in
from toolsift.selection.smalltalk import needs_no_tools

_IN_USE = 0.2  # of the track "just called": called within the last three steps
_FOUND_STEPS = 4  # for how long what a search found is kept


class Sent(NamedTuple):
    """The list of one step, linked to those before it."""

    rows: ToolList = ()
    position: int = 0
    """In the conversation, where this list took effect."""
    earlier: "tuple[Sent, ...]" = ()
    """Inline only: the lists that it replaced."""
    tokens: int = 0
    """Of the messages so far."""
    found: ToolList = ()
    found_for: int = 0
    """How many more steps."""


class StepCache:
    """By the messages so far. It spares the replay, and lets an integration stand by the lists that it has sent."""

    def __init__(self) -> None:
        self.contexts: SharedCache[Context] = SharedCache(96 * 2**20, lambda c: c.tracks.nbytes + c.seen.nbytes + 1000)
        self.lists: SharedCache[Sent] = SharedCache(32 * 2**20, lambda sent: 800 + 8 * len(sent.earlier))


class Policy(NamedTuple):
    """What holds for every step of a conversation."""

    mode: Mode
    room: Room
    pins: tuple[int, ...]
    skip_small_talk: bool
    stands_by_lists: bool
    """What an integration has sent stands, whatever is learned since. `select` follows the lessons of the moment."""


class Replay:
    def __init__(
        self, messages: Sequence[Message], end: int, reader: Reader, cache: StepCache, policy: Policy, choice: Choice
    ) -> None:
        """`end` is the length of the caller's list. `choice` is the last step's."""
        self._messages, self._end, self._reader, self._cache = messages, end, reader, cache
        self._catalog, self._steps = reader.ranker.catalog, split_steps(messages)
        self._ends = list(accumulate(map(len, self._steps)))
        self._mode, self._room, self._pins, skip_small_talk, self._stands_by_lists = policy

        lessons = None if self._stands_by_lists else reader.ranker.serial
        scope = hash((self._catalog.serial, lessons, reader.permissions_key))
        self._keys = list(accumulate(self._steps, _chained, initial=scope))[1:]
        self._settings = hash((self._mode, self._room.tools, self._room.tokens, self._pins, skip_small_talk))

        done, self.context, self.sent = self._resume()
        named = [self._catalog.rows[name] for name in choice.names]
        for step in range(done, len(self._steps)):
            chosen = step == len(self._steps) - 1 and bool(named or choice.mode == "required")
            self._advance(step, named if chosen else (), may_skip=skip_small_talk and not chosen)
            if self._stands_by_lists or not chosen:  # a later replay will not know of this `tool_choice`
                self._remember(step)
        self.before_search = self.sent.rows

    def bind_found(self, found: Sequence[int], asked_for: Sequence[int]) -> None:
        """Change this step's list for a search. `asked_for` are those of `found` that the model will likely call."""
        self.keeps_tools = True
        if self._mode == "inline":  # the later requests lack the search, so this is not remembered
            likeliest = sorted(self.sent.rows, key=self.prediction.probabilities.item, reverse=True)
            rows = self._room.fill([*self._pins, *asked_for], [*found, *self._needs.kept, *likeliest])
            self.sent = self.sent._replace(rows=rows)
        else:
            self.sent = self.sent._replace(rows=self._after_miss(found, asked_for))
            self._remember(len(self._steps) - 1)

    def _resume(self) -> tuple[int, Context, Sent]:
        """After the last step that is remembered. The newest is always worked out, so a lesson counts at once."""
        done, sent = len(self._steps) - 1, None
        while done and (sent := self._cache.lists.get((self._settings, self._keys[done - 1]))) is None:
            done -= 1
        read, context = done, None
        while read and (context := self._cache.contexts.get(self._keys[read - 1])) is None:
            read -= 1
        context = context or Context(self._catalog)
        for step in self._steps[read:done]:
            context = context.after(step, self._reader)
        return done, context, sent or Sent()

    def _advance(self, step: int, named: Sequence[int], *, may_skip: bool) -> None:
        messages, sent, room = self._steps[step], self.sent, self._room
        calls = [name for message in messages for name in message.calls]
        missed = [row for row in self._permitted_rows(calls) if row not in sent.rows]
        last = sent.rows
        if missed and self._mode == "list":  # it was found in a hidden round: go on with the list that it was sent
            last = self._after_miss(missed, missed)

        self.context = self.context.after(messages, self._reader)
        self.prediction: Prediction = predict(self.context, self._reader.ranker, self._reader.permitted)
        if just_found := self._permitted_rows(found_in(messages, self._catalog)):
            sent = sent._replace(found=tuple(just_found), found_for=_FOUND_STEPS + 1)
        found = sent.found if sent.found_for > 1 else ()
        self._needs = self._needs_of(self.context, self.prediction, [*named, *just_found], found)
        if may_skip and needs_no_tools(self._messages, self._ends[step], self._reader):
            rows = last or self._pins
            self.keeps_tools = bool(last) and (self._mode == "inline" or is_worth_keeping(last, room, sent.tokens))
        else:
            rows, self.keeps_tools = next_list(self._mode, last, self.prediction, self._needs, room, sent.tokens), True

        position, earlier = sent.position, sent.earlier
        if self._mode == "inline" and set(rows) != set(sent.rows):
            position = self._steps[step + 1][0].position if step + 1 < len(self._steps) else self._end
            earlier = (*earlier, Sent(sent.rows, sent.position)) if sent.rows else earlier
        self.sent = Sent(
            rows, position, earlier, sent.tokens + sum(map(tokens_of, messages)), found, sent.found_for - 1
        )

    def _after_miss(self, found: Sequence[int], called: Sequence[int]) -> ToolList:
        """The cache is lost anyway, so rank afresh, for the steps after those calls."""
        calls = Message("assistant", "", tuple(self._catalog.names[row] for row in sorted(called)))
        context = self.context.after([calls], self._reader)
        prediction = predict(context, self._reader.ranker, self._reader.permitted)
        needs = self._needs_of(context, prediction, called, ())
        return fresh_list(prediction, needs._replace(kept=[*found, *needs.kept]), self._room)

    def _needs_of(self, context: Context, prediction: Prediction, required: Sequence[int], found: ToolList) -> Needs:
        recent = [] if context.is_new_request else context.called[: self._room.tools]
        in_use = [row for row in recent if context.tracks[JUST_CALLED, row] > _IN_USE and self._reader.permits(row)]
        requested = [] if prediction.requested is None else [prediction.requested]
        return Needs([*self._pins, *required], [*requested, *in_use, *found])

    def _permitted_rows(self, names: Sequence[str]) -> list[int]:
        rows = self._catalog.rows
        return [rows[name] for name in dict.fromkeys(names) if name in rows and self._reader.permits(rows[name])]

    def _remember(self, step: int) -> None:
        # An outage must not outlast itself in what `select` returns, but a list that was sent stands.
        if not self._reader.degraded and step >= len(self._steps) - 2:
            self._cache.contexts.put(self._keys[step], self.context)
        if self._stands_by_lists or not self._reader.degraded:
            self._cache.lists.put((self._settings, self._keys[step]), self.sent)


def _chained(key: int, step: Hashable) -> int:
    return hash((key, step))
