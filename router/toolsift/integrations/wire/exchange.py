"""One request from the caller, and the requests to the provider that serve it. No I/O happens here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from toolsift.errors import ConversationError
from toolsift.integrations.binding import Binding
from toolsift.integrations.changes import InlineChange, SentTools, change_to, routed_names, tool_lists, with_changes
from toolsift.integrations.providers.definitions import move_marker
from toolsift.integrations.providers.inline import rules_out_changes
from toolsift.integrations.recovery import Recovery, unavailable
from toolsift.integrations.routing import Routing
from toolsift.integrations.threads import Thread
from toolsift.integrations.values import Call, Json, dumps, field, without
from toolsift.integrations.wire.guard import Guard
from toolsift.integrations.wire.splicer import Splicer
from toolsift.integrations.wire.toolbox import Toolbox
from toolsift.messages.conversation import parse_conversation

_CLUE_CHARACTERS = 2000


class Exchange(ABC):
    """Send `request()` and feed the reply to `replies`. While `advance()` is true, do so again.

    Building one, `advance` and `lesson` block.
    """

    api: ClassVar[str]
    splicer: ClassVar[type[Splicer]]
    history_key: ClassVar[str] = "messages"
    provider_holds_tools: ClassVar[bool] = False
    """Whether a history that the provider holds includes its tools."""
    sent: SentTools
    """Inline, what the history so far has sent."""

    def __init__(self, routing: Routing, body: Json, host: str = "") -> None:
        self.routing, self.guard, self.host, self.model = routing, Guard(routing), host, str(body.get("model"))
        self._single = body.get("n") not in (None, 1) or bool(body.get("background"))
        self.betas: Sequence[str] = ()
        """What the `anthropic-beta` header of the latest request must hold."""
        self.body = without(body, "tools")
        self._continues = self.previous()
        self.thread = routing.threads.get(self._continues) if self._continues else None
        held = self.thread.tools.given if self.thread and self.thread.tools else []
        self._given = body.get("tools") or list(held)
        self.toolbox = Toolbox(routing, body | {"tools": self._given}, self.guard, self.is_native, self.define)
        items = self.history(body)
        self._items = self.permitted_history(items, self.guard)
        self.body = self.body | {self.history_key: self._items}
        self.inline = self.guard.inline = self.goes_inline()
        self.conversation = [*self._preamble(items), *self._items]
        try:
            self.binding = self._bind(self.conversation)
        except ConversationError:
            parse_conversation(items)  # which names the message by its place in the request
            raise
        if (self._continues or body.get("thread")) and not self.thread and self.binding.selection.small_talk:
            # "Yes" may confirm what only the provider remembers, and a new thread can get the search tool only now.
            # An empty conversation gets that tool.
            self.binding = self._bind([])
        self.binding.avoid_name_collision(self.guard.offered)
        self.guard.binding, self.guard.aliases = self.binding, self.binding.aliases
        self.guard.offered.update(self.binding.selection.names)
        self.recovery = Recovery(self.binding)
        self.replies = self.splicer(self.guard, streaming=bool(body.get("stream")), single=self._single)
        self._counted = routing.tally and routing.tally.begin(self.binding, self.conversation, inline=self.inline)
        if self.thread:
            self._resume(self.thread)
        if self.inline:
            self.insert_changes()

    # Requests

    def history(self, body: Json) -> list[Any]:
        items = body.get(self.history_key)
        if not isinstance(items, list):
            raise ConversationError(f"The request needs a list of {self.history_key}.")
        return items

    @staticmethod
    def permitted_history(items: list[Any], guard: Guard) -> list[Any]:
        """Less the forbidden tools that it declares."""
        return items

    def _bind(self, conversation: list[Any]) -> Binding:
        choice = self.body.get("tool_choice")
        return self.routing.bind(
            conversation,
            self.toolbox.routed,
            tool_choice=None if "none" in (choice, field(choice, "type")) and self.needs_its_tools() else choice,
            pins=self.toolbox.control_names,
            recover=not self._single,
            respell_tools=False,  # the caller wrote its own tools for this provider
            inline=self.inline,
        )

    def needs_its_tools(self) -> bool:
        """Whether the tools stay under a `tool_choice` of none."""
        return self.inline and bool(len(self._items) > 1 or self._continues)

    def request(self) -> Json:
        body, outward = self.compose(), self.binding.aliases.outward
        named = body.keys() & {self.history_key, "tools", "tool_choice"}
        return body | {key: outward(body[key]) for key in named if not isinstance(body[key], str)}

    def compose(self) -> Json:
        """The next request, with the tools' real names."""
        history = [
            self.render(item) if type(item) is InlineChange else item
            for item in self.body[self.history_key]
            if self.inline or type(item) is not InlineChange
        ]
        tools = self.toolbox.listed(self.binding, self.sent.opening if self.inline else None)
        return self.with_tools(self.body | {self.history_key: history}, tools)

    def with_tools(self, body: Json, tools: list[Json]) -> Json:
        if all(tool.get("defer_loading") for tool in tools):
            return without(body, "tool_choice", "parallel_tool_calls")
        return {**body, "tools": move_marker(tools, self.toolbox.marker)}

    def repair(self, complaint: str) -> bool:
        """Whether the request that the provider just rejected has been mended, and should be sent again."""
        sent_changes = any(type(item) is InlineChange for item in self.body[self.history_key])
        if self.inline and self.routing.falls_back_to_list(self.model, complaint, sent_changes=sent_changes):
            self.inline = False
            return True
        return False

    def _preamble(self, items: list[Any]) -> list[Any]:
        """What comes before the request's own items."""
        if self.thread:
            return list(self.thread.messages)
        if self.previous():  # unless the user has spoken, tool results are the only clue
            return [
                {"role": "system", "content": dumps([items, self._instructions()], str).decode()[:_CLUE_CHARACTERS]}
            ]
        return self._instructions()

    def _instructions(self) -> list[Json]:
        instructions = self.body.get("instructions") or self.body.get("system")
        return [{"role": "system", "content": instructions}] if instructions else []

    def _resume(self, thread: Thread) -> None:
        self.continue_from(thread.latest)
        if thread.unanswered:
            results = self.results([(call, unavailable(call.name)) for call in thread.unanswered])
            self.body[self.history_key] = [*results, *self.body[self.history_key]]

    # Inline changes

    def goes_inline(self) -> bool:
        wanted = self.routing.goes_inline(self.api, self.host, self.model)
        return wanted and not rules_out_changes(self.body, self._items)

    def insert_changes(self) -> None:
        items, known = self.body[self.history_key], self.thread and self.thread.tools
        if not self._continues:
            offset = len(self.conversation) - len(items)
            lists = [(self.place(items, position - offset), names) for position, names in tool_lists(self.binding)]
            self.body[self.history_key], self.sent = with_changes(items, lists)
        elif known and all(self.binding.permitted_tool(name) is not None for name in known.opening):
            self.sent = known
            self._append_change()
        else:
            self.sent = SentTools.opening_with(names := routed_names(self.binding))
            whole = [InlineChange(names, [], frozenset(), replaces=True)] if names else []
            self.body[self.history_key] = [*items, *whole]

    def _append_change(self) -> None:
        changes, self.sent = change_to(routed_names(self.binding), self.sent)
        self.body[self.history_key] = [*self.body[self.history_key], *changes]

    @staticmethod
    def place(items: list[Any], position: int) -> int | None:
        """Where the API takes a change that is due before this item, if anywhere."""
        raise NotImplementedError

    def render(self, change: InlineChange) -> Json:
        raise NotImplementedError

    # Replies

    @property
    def has_work(self) -> bool:
        """Whether `advance` will block."""
        return bool(not self.replies.final or self._counted or self.routing.recorder)

    def advance(self) -> bool:
        """Answer the hidden calls, if nothing else in the reply needs the caller. Else conclude."""
        replies = self.replies
        if not replies.final and (answers := self.recovery.results(replies.hidden)):
            self.guard.offered.update(self.binding.selection.names)
            self.follow(answers)
            if self.inline:
                self._append_change()
            replies.next_round()
            return True
        self.conclude()
        return False

    def conclude(self) -> None:
        replies, routing = self.replies, self.routing
        latest = replies.reply.get("id")
        key = self.thread_key(replies.shown_id or latest) if isinstance(latest, str) else None
        try:
            seen = (
                self.said(self.binding.aliases.inward(replies.conceal(replies.reply)))
                if key or routing.recorder
                else []
            )
            if key:
                sent = self.sent if self.inline else SentTools.opening_with(routed_names(self.binding))
                sent = sent._replace(given=self._given if self.provider_holds_tools else ())
                routing.threads.remember(key, [*self.conversation, *seen], str(latest), replies.hidden, sent)
            if self._counted:
                self._counted.end(call.name for call in replies.shown)
            if routing.recorder:
                items = [*self._instructions(), *self._items, *seen]
                routing.recorder.write(
                    items, routing.router.specs, self.binding.given, previous=self._continues, key=key
                )
        except Exception as error:
            routing.note_failure(error)

    def follow(self, answers: Sequence[tuple[Call, str]]) -> None:
        said = self.said(self.replies.reply)
        self.body[self.history_key] = [*self.body[self.history_key], *said, *self.results(answers)]

    @property
    def lesson(self) -> Callable[[], None] | None:
        """Learns from the calls that the caller got."""
        called = [call.name for call in self.replies.shown]
        return partial(self.binding.learn, called) if called and self.routing.learn else None

    # Conversations that the provider holds

    def previous(self) -> str | None:
        """The id of the history that this request continues."""
        return None

    def thread_key(self, reply_id: str) -> str | None:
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
    def said(self, reply: Json) -> list[Json]:
        """The reply as history."""

    @abstractmethod
    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]: ...
