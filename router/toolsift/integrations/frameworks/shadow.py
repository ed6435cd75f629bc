"""Counts what routing would have done with a framework's request, which goes out as it is."""

from collections.abc import Callable, Sequence
from typing import Any

from toolsift.integrations.binding import Binding
from toolsift.integrations.routing import Routing


class ShadowCount:
    """Nothing here fails the request. Building one and `end` block."""

    def __init__(self, routing: Routing, conversation: Any, bind: Callable[[], Binding], inline: bool = False) -> None:
        self._routing, self._request = routing, None
        try:
            self._request = routing.tally and routing.tally.begin(bind(), conversation, inline=inline)
        except Exception as error:
            routing.note_failure(error)

    def end(self, called: Sequence[str]) -> None:
        try:
            if self._request:
                self._request.end(called)
                if self._routing.learn:
                    self._request.binding.learn(called)
        except Exception as error:
            self._routing.note_failure(error)
