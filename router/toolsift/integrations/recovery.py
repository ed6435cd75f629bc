"""The hidden rounds of one model call: what answers a search, or a call that the caller must not see."""

import logging
from collections.abc import Sequence

from toolsift.integrations.binding import MAX_SEARCHES, Binding
from toolsift.integrations.values import Call, parse_object

logger = logging.getLogger("toolsift")

MAX_ROUNDS = MAX_SEARCHES + 2
"""The searches, one refusal and the answer."""


class Recovery:
    """While a reply holds only hidden calls, send it again with their `results` and the binding's tools."""

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._rounds = 1

    def results(self, calls: Sequence[Call]) -> list[tuple[Call, str]]:
        """A result for each of these hidden calls, or none if the rounds are used up. This blocks."""
        if self._rounds == MAX_ROUNDS:
            logger.warning("The model still calls tools that it was not offered after %d requests.", MAX_ROUNDS)
            return []
        self._rounds += 1
        return [(call, self._result(call)) for call in calls]

    def _result(self, call: Call) -> str:
        binding = self._binding
        if call.name != binding.search_name or not binding.offers_search or binding.searches >= MAX_SEARCHES:
            return unavailable(binding.aliases.outward(call.name))
        return binding.search(parse_object(call.arguments) if isinstance(call.arguments, str) else call.arguments)


def unavailable(name: str) -> str:
    """The same for a forbidden tool as for an unknown one, and naming no other."""
    return f"{name} is not available. Use a tool that you were offered, or answer without one."
