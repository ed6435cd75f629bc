"""The rounds of one model call, for every agent framework: which calls stay hidden, and what answers them."""

import logging
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from toolsift.binding import MAX_SEARCHES, Binding
from toolsift.integrations.wire.values import Call, parse_object
from toolsift.rules import Allow, name_list

logger = logging.getLogger("toolsift")

MAX_ROUNDS = MAX_SEARCHES + 2
"""The searches, one refusal and the answer."""

STALE_THINKING = "bound to a different conversation"
"""Claude's complaint about thinking that it signed under other tools."""

Event = TypeVar("Event")


class Recovery:
    """Send the binding's tools, pass the reply's calls to `answer`, and go again while it has answers.

    A call to a forbidden tool is hidden like a search, so no executor downstream can run it.
    `forbids` replaces the binding's word on that, for a framework with tools that are not routed.
    """

    def __init__(self, binding: Binding, *, learn: bool, forbids: Callable[[str], bool] | None = None) -> None:
        self.binding, self._learn, self._forbids = binding, learn, forbids or binding.forbids
        self.rounds = 1

    def hides(self, name: str) -> bool:
        searching = self.binding.search_tool is not None or self.binding.searches > 0
        return self._forbids(name) or (searching and name == self.binding.search_name)

    def answer(self, calls: Sequence[Call]) -> list[tuple[Call, str]]:
        """A result for each call, or none if the reply, less its hidden calls, is the caller's. This blocks."""
        shown = [call.name for call in calls if not self.hides(call.name)]
        if shown or not calls:
            if self._learn:
                self.binding.learn(shown)
            return []
        if self.rounds == MAX_ROUNDS:
            logger.warning("The model still calls tools that it was not offered after %d requests.", MAX_ROUNDS)
            return []
        self.rounds += 1
        return [(call, self._result(call)) for call in calls]

    def _result(self, call: Call) -> str:
        if call.name != self.binding.search_name or self.binding.search_tool is None:
            return unavailable(call.name)
        return self.binding.search(parse_object(call.arguments) if isinstance(call.arguments, str) else call.arguments)


class Gate(Generic[Event]):
    """While a search may follow, holds back a streamed round until it starts to answer.

    Reasoning waits too: it would show the search, and providers reject it replayed without the call it led to.
    """

    def __init__(self, binding: Binding) -> None:
        self._held: list[Event] = []
        self.open = binding.search_tool is None

    def admit(self, event: Event, *, answers: bool) -> list[Event]:
        self._held.append(event)
        self.open |= answers
        return self.release() if self.open else []

    def release(self) -> list[Event]:
        held, self._held = self._held, []
        return held


def unavailable(name: str) -> str:
    """The same for a forbidden tool as for an unknown one, and naming no other."""
    return f"{name} is not available. Use a tool that you were offered, or answer without one."


def as_test(allow: Allow) -> Callable[[str], bool]:
    if allow is None:
        return lambda _: True
    return allow if callable(allow) else frozenset(name_list(allow)).__contains__


def narrowed(allow: Allow, further: Allow) -> Allow:
    """What both permit. Iterators are read here, once."""
    if allow is None and further is None:
        return None
    first, second = as_test(allow), as_test(further)
    return lambda name: first(name) and second(name)
