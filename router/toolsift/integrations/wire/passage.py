"""A request that is not routed, but whose reply is read."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from toolsift.errors import SelectionError
from toolsift.integrations.providers.aliases import Aliases
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json, changed, without
from toolsift.integrations.wire.exchange import Exchange
from toolsift.integrations.wire.guard import Guard
from toolsift.integrations.wire.splicer import ReplyError, Splicer

# Each list of tools, and the keys that are an error without it.
_LISTS = {"tools": ("tool_choice", "parallel_tool_calls"), "functions": ("function_call",)}


class Passage:
    """Runs like an `Exchange`, for one round. Only what the permissions forbid is taken out."""

    betas: tuple[str, ...] = ()

    def __init__(self, routing: Routing, kind: type[Exchange], body: Json) -> None:
        guard = Guard(routing)
        self._body = _permitted(body, kind, guard) if guard.restricted else body
        self._splicer = kind.splicer(guard, streaming=bool(body.get("stream")), single=True)
        self.replies: Splicer | _Listener = self._splicer
        self._unsent: Exchange | None = None

    @classmethod
    def of_stored(cls, routing: Routing, kind: type[Exchange], *, streaming: bool) -> "Passage":
        """For reading what an earlier request made, which may have respelled the catalog's names."""
        passage = cls(routing, kind, {"stream": streaming})
        if not routing.shadow:
            passage._splicer.guard.aliases = Aliases(routing.router.catalog.aliases)
        return passage

    @classmethod
    def in_shadow(cls, routing: Routing, kind: type[Exchange], body: Json, host: str) -> "Passage":
        """Builds the exchange that would have been sent, which then only counts the reply."""
        passage = cls(routing, kind, body)
        if not routing.permissions.restricted:
            passage.replies = _Listener(passage._splicer)
        try:
            passage._unsent = kind(routing, body, host)
            passage._unsent.replies = passage._splicer
        except Exception as error:
            routing.note_failure(error)
        return passage

    def request(self) -> Json:
        return self._body

    def repair(self, complaint: str) -> bool:
        return False

    @property
    def has_work(self) -> bool:
        return self._unsent is not None

    def advance(self) -> bool:
        if self._unsent:
            self._unsent.conclude()
        return False

    @property
    def lesson(self) -> Callable[[], None] | None:
        return self._unsent.lesson if self._unsent else None


class _Listener:
    """Lets a splicer read a reply that reaches the caller as it came, whatever it holds."""

    def __init__(self, splicer: Splicer) -> None:
        self._splicer, self._ending = splicer, bytearray()
        self.streaming, self.error_event = splicer.streaming, splicer.error_event

    def feed(self, chunk: bytes) -> bytes:
        with suppress(ReplyError):
            self._splicer.feed(chunk)
        if not self._splicer.closing:
            return chunk
        self._ending += chunk  # a caller who has the end hangs up, before anything is counted
        return b""

    def end_round(self) -> bytes:
        with suppress(ReplyError):
            self._splicer.end_round()
        return b""

    def finish(self) -> bytes:
        return bytes(self._ending)


def _permitted(body: Json, kind: type[Exchange], guard: Guard) -> Json:
    choices: list[Any] = [body.get("tool_choice"), body.get("function_call")]
    if isinstance(history := body.get(kind.history_key), list):
        body = changed(body, **{kind.history_key: kind.permitted_history(history, guard)})
    for key, dependent in _LISTS.items():
        if isinstance(tools := body.get(key), list) and tools:
            kept = guard.permitted(tools)
            body = changed(body, **{key: kept}) if kept else without(body, key, *dependent)
    for name in guard.removed:
        if repr(name) in repr(choices):
            raise SelectionError(f"tool_choice names {name!r}, which `allow` does not permit.")
    return body
