"""From a prediction and the last list to the next list: a list changes only when the gain is worth it."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from toolsift.messages.conversation import Message
from toolsift.ranking.model import Prediction
from toolsift.tools.spec import BYTES_PER_TOKEN

ToolList = tuple[int, ...]
"""Rows of the catalog."""

Mode = Literal["plain", "list", "inline"]
"""`plain`: a miss fails the task. `list`: it costs a search, and a change costs the prompt cache. `inline`: a change
costs only the definitions that it adds."""

CACHE_READ, CACHE_WRITE = 0.1, 1.25  # the price of a token, against a plain one
MISS_PENALTY = 3000  # tokens: what a search costs in output, in delay, and in the risk that the model gives up
TOKENS_PER_CALL = 60  # with its arguments
LEAST_CACHED = 1024  # tokens: providers cache no shorter prompt

LEAST_SHARE = 1e-4  # of the best tool's probability: a tool below it is not worth its tokens
NEWCOMER = 0.025  # the probability of a missing tool, for a plain list to change
PLAINLY_ASKED = 0.4  # the probability of a tool that the user has just asked for, beside earlier requests
ASKED_FOR = 0.9  # the chance of a miss if the list lacks that tool
LEAST_ADDED = 0.17  # of an even share of the list: the probability for which a tool is added inline
SWAP_RATIO = 20.0  # how much likelier than the tool that it replaces


def tokens_of(message: Message) -> int:
    return len(message.text) // BYTES_PER_TOKEN + TOKENS_PER_CALL * len(message.calls)


class Room(NamedTuple):
    """The limits on a list."""

    tools: int
    tokens: int
    sizes: Sequence[int]
    """In tokens, by row."""

    def fill(self, required: Sequence[int], wanted: Iterable[int]) -> ToolList:
        """`required` may exceed the tokens. Any other tool that does not fit gives way to the next."""
        chosen = dict.fromkeys(required)
        if len(chosen) >= self.tools:
            return tuple(chosen)[: self.tools]
        tokens = self.tokens - self.size(chosen)
        for row in wanted:
            if row not in chosen and self.sizes[row] <= tokens:
                chosen[row] = None
                tokens -= self.sizes[row]
                if len(chosen) == self.tools:
                    break
        return tuple(chosen)

    def size(self, rows: Iterable[int]) -> int:
        return sum([self.sizes[row] for row in rows])


class Needs(NamedTuple):
    required: Sequence[int]
    """Bound whatever it costs: pins, a named choice, and what the model has just found or called."""
    kept: Sequence[int]
    """Never pushed out by a likelier tool: the request's own, and those in use."""


def fresh_list(prediction: Prediction, needs: Needs, room: Room, least: float = 0.0) -> ToolList:
    order = prediction.order[: 4 * room.tools + 100]
    if not len(order):
        return room.fill(needs.required, needs.kept)
    probabilities = prediction.probabilities[order]
    likely = order[probabilities >= max(least, LEAST_SHARE * probabilities[0])].tolist()
    # The next step most often wants one of the runners-up, and binding them now spares a change then.
    runners_up = [] if least else order[: room.tools // 3].tolist()
    return room.fill([*needs.required, int(order[0])], [*needs.kept, *runners_up, *likely])


def next_list(mode: Mode, last: ToolList, prediction: Prediction, needs: Needs, room: Room, history: int) -> ToolList:
    """`history` is the tokens of the messages that were sent with `last`."""
    if mode == "inline":
        return _swapped(last, prediction, needs, room)
    fresh, bound = fresh_list(prediction, needs, room), set(last)
    if not last or not bound.issuperset(needs.required):
        return fresh
    probabilities = prediction.probabilities
    if mode == "plain":
        missing = (row for row in fresh if row not in bound)
        matters = any(
            row == prediction.order[0] or row in needs.kept or probabilities[row] > NEWCOMER for row in missing
        )
        return fresh if matters else last
    gain = probabilities[list(fresh)].sum() - probabilities[list(last)].sum()
    if prediction.requested not in (None, *last) and probabilities[prediction.requested] > PLAINLY_ASKED:
        gain = max(gain, ASKED_FOR)
    cached = max(history + room.size(last), LEAST_CACHED)
    # A miss costs the change anyway, and a search besides.
    change = (CACHE_WRITE - CACHE_READ) * cached
    return fresh if gain * (change + CACHE_READ * cached + MISS_PENALTY) > change else last


def is_worth_keeping(last: ToolList, room: Room, history: int) -> bool:
    """On small talk: whether the cached list costs less than the history would, written again without it."""
    size = room.size(last)
    return size + history >= LEAST_CACHED and CACHE_READ * size < (CACHE_WRITE - CACHE_READ) * history


def _swapped(last: ToolList, prediction: Prediction, needs: Needs, room: Room) -> ToolList:
    probability = prediction.probabilities.item
    fresh = fresh_list(prediction, needs, room, LEAST_ADDED / room.tools)
    worth = {row: probability(row) for row in fresh} | {row: SWAP_RATIO * probability(row) for row in last}
    best = prediction.order[:1].tolist()
    return room.fill([*needs.required, *best], [*needs.kept, *sorted(worth, key=worth.__getitem__, reverse=True)])
