"""Replies of OpenAI's Responses."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from toolsift.integrations.values import Call, Json, changed
from toolsift.integrations.wire.splicer import ReplyError, Splicer

CALLS = ("function_call", "custom_tool_call")
_CALL_EVENTS = ("response.function_call_", "response.custom_tool_call_")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")
# Items that the provider deals with itself. Any other kind may wait for the caller.
_SETTLED = {"message", "reasoning", "compaction", "configuration_update", "additional_tools", "mcp_list_tools"}
_SETTLED |= {"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"}
_SETTLED |= {"clock_call", "clock_call_output", "reasoning_deadline", "current_time_reminder"}


@dataclass
class _StreamedItem:
    index: Any
    id: Any
    item: Json
    held: list[Json] = field(default_factory=list)
    done: bool = False
    place: int | None = None
    """Its index among the items that the caller sees, once it has been forwarded."""


class ResponsesSplicer(Splicer):
    _next_number: int | None = None
    _next_place: int | None = None

    def calls(self, reply: Json) -> Iterator[tuple[Call, bool]]:
        for item in reply.get("output") or []:
            if item.get("type") in CALLS:
                yield Call(item.get("call_id"), _called(item), item.get("arguments")), self._hides(item)

    def needs_caller(self, reply: Json) -> bool:
        """A call that has its output is one that the provider ran, as it may a shell or a program."""
        items = [item for item in reply["output"] if item.get("type") not in CALLS]
        answered = {item.get("call_id") for item in items if str(item.get("type")).endswith("_output")} - {None}
        waiting = [item for item in items if item.get("call_id") not in answered]
        return reply.get("status") == "failed" or not all(map(is_settled, waiting))

    def conceal(self, reply: Json) -> Json:
        if isinstance(reply.get("data"), list):  # stored items
            hidden = {item.get("call_id") for item in reply["data"] if self._hides(item)} - {None}
            kept = [item for item in reply["data"] if not self._hides(item) and item.get("call_id") not in hidden]
            return changed(reply, data=kept)
        if self._hides(reply):
            raise ReplyError("This item is a call to a tool that is not permitted.")
        output = [item for past in (*self.earlier, reply) for item in self._visible(past.get("output") or [])]
        return self._echo(reply, output)

    def _visible(self, items: list[Json]) -> list[Json]:
        """Reasoning that leads to nothing could not be sent back."""
        kept = [item for item in items if not self._hides(item)]
        while len(kept) < len(items) and kept and kept[-1].get("type") == "reasoning":
            kept.pop()
        return kept

    def _hides(self, item: Json) -> bool:
        kind = str(item.get("type"))
        if kind in CALLS:
            return self.guard.hides(str(item.get("name") or ""), item.get("namespace"))
        if kind == "configuration_update":
            return self.guard.inline and bool(item.get("tools"))
        return _is_call(item) and self.guard.hides_builtin(kind.removesuffix("_call"))

    def _echo(self, response: Json, output: list[Json]) -> Json:
        """A response repeats the request's tools."""
        if (search := self.guard.search_name) and (tools := response.get("tools")):
            response = changed(response, tools=[tool for tool in tools if tool.get("name") != search])
        return changed(response, output=output) if output or response.get("output") else response

    # Streams

    def begin_round(self) -> None:
        super().begin_round()
        self._items: list[_StreamedItem] = []
        self._next_place = self._next_place if self.begun else None

    def translate(self, event: Json) -> list[Json]:
        if response := event.get("response"):
            self.reply = dict(response)
            if self.closes(event):
                return [event]
            return [changed(event, response=self._echo(response, self._visible(response.get("output") or [])))]
        if not event.keys() & {"output_index", "item_id", "item"}:
            return [event]
        streamed, kind = self._item_for(event), str(event.get("type"))
        streamed.held.append(event)
        streamed.done |= kind == "response.output_item.done"
        if item := event.get("item"):
            streamed.item = item if item.get("name") else streamed.item | item
        return [] if not streamed.done and self._waits(streamed.item, kind) else self._release(streamed)

    def _waits(self, item: Json, kind: str) -> bool:
        """Whether an event must wait for its item's name."""
        if item.get("type") in CALLS:
            return not self.guard.passes_early(_called(item), whole=True)
        return not item and "_call" in kind

    def _item_for(self, event: Json) -> _StreamedItem:
        """Some servers leave out `output_index`, or give every item the same one."""
        index, item_id = event.get("output_index"), event.get("item_id") or (event.get("item") or {}).get("id")
        peers = [item for item in self._items if index in (None, item.index)]
        known = [item for item in peers if item_id and item.id == item_id] or [i for i in peers[-1:] if not i.done]
        if known and event.get("type") != "response.output_item.added":
            call_ids = {known[-1].item.get("call_id"), (event.get("item") or {}).get("call_id")} - {None, ""}
            if len(call_ids) < 2:
                return known[-1]
        self._items.append(_StreamedItem(index, item_id, {}))
        return self._items[-1]

    def _release(self, streamed: _StreamedItem) -> list[Json]:
        held, streamed.held = streamed.held, []
        if streamed.item.get("type") not in CALLS:
            held = [event for event in held if not str(event.get("type")).startswith(_CALL_EVENTS)]
        if not held or self._hides(streamed.item):
            return []
        if streamed.place is None:
            if self._next_place is None:  # a resumed stream starts part of the way through
                self._next_place = 0 if self.earlier else self._items[0].index or 0
            streamed.place, self._next_place = self._next_place, self._next_place + 1
        names = {key: streamed.item[key] for key in ("name", "namespace") if key in streamed.item}
        for at, event in enumerate(held):
            named = {"item": changed(event["item"], **names)} if event.get("item") else {}
            named |= {key: name for key, name in names.items() if event.get(key)}
            held[at] = changed(event, output_index=streamed.place, **named)
        return held

    def flush(self) -> list[Json]:
        if not self.reply.get("output"):
            self.reply["output"] = [streamed.item for streamed in self._items if streamed.item]
        return [event for streamed in self._items if streamed.item for event in self._release(streamed)]

    def opens(self, event: Json) -> bool:
        """Also reasoning that has shown no text: a stream has one id, and only the last round's can be continued."""
        return "response" in event or (not self.begun and (event.get("item") or {}).get("type") == "reasoning")

    def closes(self, event: Json) -> bool:
        return event.get("type") in _ENDINGS

    def close(self, event: Json) -> Json:
        if "response" not in event:
            return event
        response = self.with_usage(self.conceal(self.reply))
        return changed(event, response=changed(response, id=self.shown_id) if self.shown_id else response)

    def numbered(self, event: Json) -> Json:
        """A single round keeps its numbers: a background stream is resumed by them."""
        if self.single or "sequence_number" not in event:
            return event
        number = event["sequence_number"] if self._next_number is None else self._next_number
        self._next_number = number + 1
        return changed(event, sequence_number=number)


def is_settled(item: Json) -> bool:
    return item.get("type") in _SETTLED or item.get("execution") == "server"


def _is_call(item: Json) -> bool:
    return str(item.get("type")).endswith("_call") and not is_settled(item)


def _called(call: Json) -> str:
    """A deferred function stands in a namespace of its own name."""
    namespace, name = call.get("namespace"), str(call.get("name") or "")
    return f"{namespace}.{name}" if namespace and namespace != name else name
