"""The rounds of one model call, on every surface: which calls stay hidden, and what answers them."""

import logging
from collections.abc import Collection, Sequence
from typing import Generic, TypeVar

from toolsift.integrations.binding import MAX_SEARCHES, Binding
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Call, parse_object

logger = logging.getLogger("toolsift")

MAX_ROUNDS = MAX_SEARCHES + 2
"""The searches, one refusal and the answer."""

Event = TypeVar("Event")


class Recovery:
    """Send the binding's tools, pass the reply's calls to `answer`, and go again while it has answers.

    A call to a forbidden tool is hidden like a search, so no executor downstream can run it.
    `unrouted` names the functions that are sent outside the binding, which permissions cover too.
    """

    def __init__(self, routing: Routing, binding: Binding, unrouted: Collection[str] = ()) -> None:
        self._routing, self._binding, self._unrouted = routing, binding, unrouted
        self._rounds = 1
        binding.avoid_name_collision(unrouted)

    def sends(self, name: str) -> bool:
        return self._routing.permits(name) if name in self._unrouted else name in self._binding.selection.names

    def hides(self, name: str) -> bool:
        if name in self._unrouted:
            return not self._routing.permits(name)
        return (self._binding.recover and name == self._binding.search_name) or self._binding.forbids(name)

    def answer(self, calls: Sequence[Call]) -> list[tuple[Call, str]]:
        """A result for each call, or none if the reply, less its hidden calls, is the caller's. This blocks."""
        shown = [call.name for call in calls if not self.hides(call.name)]
        if shown or not calls:
            if self._routing.learn:
                self._binding.learn(shown)
            return []
        return self.results(calls)

    def results(self, calls: Sequence[Call]) -> list[tuple[Call, str]]:
        """A result for each of these hidden calls, or none if the rounds are used up. This blocks."""
        if self._rounds == MAX_ROUNDS:
            logger.warning("The model still calls tools that it was not offered after %d requests.", MAX_ROUNDS)
            return []
        self._rounds += 1
        return [(call, self._result(call)) for call in calls]

    def _result(self, call: Call) -> str:
        binding = self._binding
        if call.name != binding.search_name or not binding.offers_search:
            return unavailable(binding.aliases.outward(call.name))
        return binding.search(parse_object(call.arguments) if isinstance(call.arguments, str) else call.arguments)


class Gate(Generic[Event]):
    """While a search may follow, holds back a streamed round until it starts to answer.

    Reasoning waits too: it would show the search, and providers reject it replayed without the call it led to.
    """

    def __init__(self, binding: Binding) -> None:
        self._held: list[Event] = []
        self.open = not binding.offers_search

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
