"""Joins the replies of one or more rounds into the one that the caller sees, less the calls that are hidden.

The rule: whatever a round holds besides hidden calls reaches the caller. Another round follows only if none of that
needs the caller, and an item of unknown kind does.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from toolsift.errors import ToolsiftError
from toolsift.integrations.values import Call, Json, add_usage, dumps, parse_object
from toolsift.integrations.wire.guard import Guard
from toolsift.integrations.wire.sse import Event, Fragments, Splitter


class ReplyError(ToolsiftError):
    """The provider's reply is not in the format of its API."""


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ReplyError(f"The upstream's reply is malformed ({type(error).__name__}).") from error


class Splicer(ABC):
    """`feed` it a round and `end_round`. Then `next_round` and do so again, or `finish`. Each returns bytes to send."""

    def __init__(self, guard: Guard, *, streaming: bool, single: bool = False) -> None:
        """`single`: no round can follow the first."""
        self.guard, self.streaming, self.single = guard, streaming, single
        self.earlier: list[Json] = []
        """The replies that were answered here."""
        self.shown_id: str | None = None
        """The id under which the caller's stream began."""
        self.begun = False
        self.begin_round()

    def begin_round(self) -> None:
        self.reply: Json = {}
        """As the provider would send it unstreamed."""
        self.hidden: list[Call] = []
        self.shown: list[Call] = []
        self.final = self.single
        """Whether the reply must go to the caller."""
        self.fragments, self._splitter, self._whole = Fragments(), Splitter(), bytearray()
        self._opening: list[Event] = []
        self.closing: list[Event] = []

    def next_round(self) -> None:
        self.earlier.append(self.reply)
        self.begin_round()

    def feed(self, chunk: bytes) -> bytes:
        if not self.streaming:
            self._whole += chunk
            return b""
        with _reading():
            return b"".join(map(self._forward, self._splitter.feed(chunk)))

    def end_round(self) -> bytes:
        with _reading():
            rest = [*map(self._forward, self._splitter.rest())]
            self.fragments.join()
            if self.streaming:
                rest += [self._send(Event.of(data)) for data in self.flush()]
            elif (reply := parse_object(bytes(self._whole))) is None:
                self._check_unreadable(bytes(self._whole))
            else:
                self.reply = reply
            for call, hidden in self.calls(self.reply):
                named = call._replace(name=self.guard.aliases.inward(call.name))
                (self.hidden if hidden else self.shown).append(named)
            self.final |= bool(self.shown) or not self.hidden or self.needs_caller(self.reply)
        return b"".join(rest)

    def finish(self) -> bytes:
        with _reading():
            if self.streaming:
                closing = [event.carrying(self.close(event.data)) if event.data else event for event in self.closing]
                return self._emit(*closing)
            reply = self.reply and self.guard.aliases.inward(self.with_usage(self.conceal(self.reply)))
            return bytes(self._whole) if reply is self.reply else dumps(reply)

    def with_usage(self, holder: Json) -> Json:
        """The sum is what was billed. `iterations` is Anthropic's field, whose last entry gives the context's size."""
        total: Json = {}
        iterations: list[Json] = []
        for usage in filter(None, (reply.get("usage") for reply in (*self.earlier, self.reply))):
            total = add_usage(total, usage)
            iterations += usage.get("iterations") or [self.iteration(usage)]
        return holder | {"usage": total | {"iterations": iterations}} if self.earlier and total else holder

    def _forward(self, event: Event) -> bytes:
        if event.data is None:
            if event.unreadable:
                self._check_unreadable(event.raw)
            if b"[DONE]" not in event.raw:
                return event.raw
            self.closing.append(event)
            return b""
        self.final |= bool(event.data.get("error")) or event.data.get("type") == "error"
        return b"".join(self._send(event.carrying(data)) for data in self.translate(event.data))

    def _send(self, event: Event) -> bytes:
        """Another round may follow, so the closing events wait. So do the opening ones, whose id may not last."""
        assert event.data is not None
        if self.closes(event.data):
            self.closing.append(event)
        elif self.single or not self.opens(event.data):
            return self._emit(event)
        elif not self.begun:
            self._opening.append(event)
        elif not self.earlier or event.data.get("type") == "ping":
            return self._emit(event)
        return b""

    def _emit(self, *events: Event) -> bytes:
        if not self.begun:
            self.begun, self.shown_id, events = True, self.reply.get("id"), (*self._opening, *events)
        inward = self.guard.aliases.inward
        return b"".join((e.carrying(self.numbered(inward(e.data))) if e.data else e).raw for e in events)

    def _check_unreadable(self, raw: bytes) -> None:
        """It passes, unless it may hold a call to hide."""
        search = self.guard.search_name
        if (self.guard.restricted and b"{" in raw) or (search and search.encode() in raw):
            raise ReplyError("The upstream's reply is not in its API's format, so its tool calls cannot be checked.")

    # The format

    @abstractmethod
    def calls(self, reply: Json) -> Iterator[tuple[Call, bool]]:
        """Each call, and whether it is hidden."""

    @abstractmethod
    def needs_caller(self, reply: Json) -> bool:
        """Whether it holds, besides ordinary calls, something that cannot be answered here."""

    @abstractmethod
    def conceal(self, reply: Json) -> Json:
        """The last reply as the caller sees it, after the earlier ones: itself, if there is nothing to change."""

    @abstractmethod
    def translate(self, event: Json) -> list[Json]:
        """Add a streamed event to `reply`, and return the events that the caller can have now."""

    def flush(self) -> list[Json]:
        """The events that were held until the round's end."""
        return []

    def opens(self, event: Json) -> bool:
        return False

    @abstractmethod
    def closes(self, event: Json) -> bool:
        """Whether it only ends the reply or gives its usage."""

    @abstractmethod
    def close(self, event: Json) -> Json:
        """A closing event of the last round, as the caller sees it."""

    def numbered(self, event: Json) -> Json:
        return event

    def iteration(self, usage: Json) -> Json:
        return usage

    @staticmethod
    def error_event(error: Json) -> Json:
        """How a stream that has begun reports a failure."""
        return {"type": "error", "error": error, "message": error.get("message")}
