"""One request from the caller, and the requests to the provider that serve it. No I/O happens here."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic_core import to_json

from toolsift.errors import ConversationError
from toolsift.integrations.binding import Binding
from toolsift.integrations.definitions import move_marker
from toolsift.integrations.recovery import Recovery, unavailable
from toolsift.integrations.routing import Routing
from toolsift.integrations.threads import Thread
from toolsift.integrations.values import Call, Json, add_usage, field, parse_object, without
from toolsift.integrations.wire.sse import Event, Fragments, Splitter
from toolsift.integrations.wire.toolbox import Toolbox

_CLUE_CHARACTERS = 2000


class Exchange(ABC):
    """Send `request()` and `feed` it the reply. While `advance()` is true, do so again. Then `finish()`.

    Building one and `advance` block. With `watch` off, replies pass unread and nothing is recovered.
    """

    history_key: ClassVar[str] = "messages"

    def __init__(self, routing: Routing, body: Json, *, watch: bool = True) -> None:
        self.routing, self.streaming = routing, bool(body.get("stream"))
        self.watch = watch and body.get("n") in (None, 1)
        self._can_recover = self.watch and not body.get("background")
        self.beta: str | None = None
        """A value that the `anthropic-beta` header must hold."""
        self.earlier: list[Json] = []
        """The replies that were answered here, unseen."""
        self.toolbox = Toolbox(routing, body, self.is_native, self.define)
        self.body = {**without(body, "tools"), self.history_key: self.history(body)}
        self._previous = self.previous()
        self._thread = routing.threads.get(self._previous) if self._previous else None
        self._conversation = self._recall()
        self.binding = self.bind(self._conversation, self.body.get("tool_choice"))
        if self._previous and not self._thread and self.binding.selection.small_talk:
            # "Yes" may confirm what only the provider remembers. An empty conversation gets the search tool.
            self.binding = self.bind([], self.body.get("tool_choice"))
        self.recovery = Recovery(routing, self.binding, self.toolbox.deferred_names)
        self.tools = self.toolbox.listed(self.binding)
        self.begin_round()
        if self._thread:
            self._resume(self._thread)

    # Requests

    def history(self, body: Json) -> list[Any]:
        items = body.get(self.history_key)
        if not isinstance(items, list):
            raise ConversationError(f"The request needs a list of {self.history_key}.")
        return items

    def bind(self, conversation: list[Any], tool_choice: Any) -> Binding:
        # The caller wrote its own tools for this provider, so their names stay.
        tools, recover = self.toolbox.routed, self._can_recover
        return self.routing.bind(conversation, tools, tool_choice=tool_choice, recover=recover, respell_tools=False)

    def request(self) -> Json:
        body, outward = self.compose(), self.binding.aliases.outward
        named = body.keys() & {self.history_key, "tools", "tool_choice"}
        return body | {key: outward(body[key]) for key in named if not isinstance(body[key], str)}

    def compose(self) -> Json:
        """The next request, with the tools' real names."""
        return self.with_tools(self.body, self.tools)

    def with_tools(self, body: Json, tools: list[Json]) -> Json:
        if all(tool.get("defer_loading") for tool in tools):
            return without(body, "tool_choice", "parallel_tool_calls")
        return {**body, "tools": move_marker(tools, self.toolbox.marker)}

    def repair(self, complaint: str) -> bool:
        """Whether the request that the provider just rejected has been mended, and should be sent again."""
        return False

    def _recall(self) -> list[Any]:
        items: list[Any] = self.body[self.history_key]
        if self._thread:
            return [*self._thread.messages, *items]
        instructions = self.body.get("instructions") or self.body.get("system") or ""
        if self._previous:  # unless the user has spoken, tool results are the only clue
            instructions = to_json([items, instructions], fallback=str).decode()[:_CLUE_CHARACTERS]
        return [*items, {"role": "system", "content": instructions}]  # last, so that messages keep their positions

    def _resume(self, thread: Thread) -> None:
        self.continue_from(thread.latest)
        if thread.unanswered:
            results = self.results([(call, unavailable(call.name)) for call in thread.unanswered])
            self.body[self.history_key] = [*results, *self.body[self.history_key]]

    # Replies

    def begin_round(self) -> None:
        self.reply: Json = {}
        """As the provider would send it unstreamed."""
        self.fragments, self._splitter = Fragments(), Splitter()
        self._whole = bytearray()
        self._closing: list[Event] = []

    def feed(self, chunk: bytes) -> bytes:
        """The bytes that the caller can have now."""
        if not self.watch:
            return chunk
        if self.streaming:
            return self._forward(self._splitter.feed(chunk))
        self._whole += chunk
        return b""

    def end_round(self) -> bytes:
        rest = self._forward(self._splitter.rest())
        self.fragments.join()
        if not self.streaming:
            self._received = parse_object(bytes(self._whole)) or {}
            self.reply = self.binding.aliases.inward(self._received)
        calls = self.calls(self.reply)
        self.hidden = [call for call in calls if self.recovery.hides(call.name)]
        self.shown = [call for call in calls if not self.recovery.hides(call.name)]
        return rest

    def _forward(self, events: list[Event]) -> bytes:
        forwarded = []
        for event in events:
            data = None if event.data is None else self.translate(self.binding.aliases.inward(event.data))
            # The closing events wait, since another round may follow.
            if self._closing or (event.data is not None and self.closes(event.data)):
                self._closing.append(event if data is event.data else Event(event.carrying(data), data))
            else:
                forwarded.append(event.carrying(data))
        return b"".join(forwarded)

    @property
    def has_work(self) -> bool:
        """Whether `advance` will block."""
        return bool(self.hidden or (self.shown and self.routing.learn))

    def advance(self) -> bool:
        """Answer the hidden calls, if they are all that the model made. Else conclude."""
        cut_short = self.streaming and not self._closing
        if not cut_short and (answers := self.recovery.answer([*self.hidden, *self.shown])):
            self.tools = self.toolbox.listed(self.binding)
            self.follow(answers)
            self.earlier.append(self.reply)
            self.begin_round()
            return True
        if (key := self.thread_key()) and "id" in self.reply:
            said = [*self._conversation, *self.said(self.reply)]
            self.routing.threads.put(key, said, self.reply["id"], self.hidden)
        return False

    def follow(self, answers: Sequence[tuple[Call, str]]) -> None:
        self.body[self.history_key] = [*self.body[self.history_key], *self.said(self.reply), *self.results(answers)]

    def finish(self) -> bytes:
        if self.streaming:
            return b"".join(event.carrying(event.data and self.close(event.data)) for event in self._closing)
        reply = self.reply and self.with_usage(self.conceal(self.reply))
        return bytes(self._whole) if reply is self._received else to_json(reply)

    def with_usage(self, holder: Json) -> Json:
        """With the usage of every round."""
        usage = self.reply.get("usage")
        for reply in reversed(self.earlier):
            usage = add_usage(reply.get("usage"), usage)
        return holder | {"usage": usage} if self.earlier and usage else holder

    @property
    def shown_id(self) -> Any:
        return (self.earlier[0] if self.streaming and self.earlier else self.reply).get("id")

    # Conversations that the provider holds

    def previous(self) -> str | None:
        """The id of the history that this request continues."""
        return None

    def thread_key(self) -> str | None:
        """The id by which the next request will continue this one."""
        return None

    def continue_from(self, reply_id: str) -> None:
        raise NotImplementedError

    # The format

    @staticmethod
    @abstractmethod
    def is_native(tool: Json) -> bool: ...

    @staticmethod
    @abstractmethod
    def define(function: Json, strict: bool) -> Json:
        """A bare `{name, description, parameters}` in the shape of this API."""

    @abstractmethod
    def calls(self, reply: Json) -> list[Call]: ...

    @abstractmethod
    def said(self, reply: Json) -> list[Json]:
        """The reply as history."""

    @abstractmethod
    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]: ...

    @abstractmethod
    def conceal(self, reply: Json) -> Json:
        """The last reply as the caller sees it: itself, if there is nothing to hide."""

    @abstractmethod
    def translate(self, event: Json) -> Json | None:
        """Add a streamed event to `reply`, and return it as the caller sees it, if at all."""

    @abstractmethod
    def closes(self, event: Json) -> bool:
        """Whether the model has stopped, and only totals and farewells follow."""

    @abstractmethod
    def close(self, event: Json) -> Json:
        """A closing event of the last round, as the caller sees it."""

    @staticmethod
    def error_event(error: Json) -> Json:
        """How a stream that has begun reports a failure."""
        return {"type": "error", "error": error, "message": field(error, "message")}
