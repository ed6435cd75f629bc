"""OpenAI's Responses."""

import re
from collections.abc import Sequence
from typing import Any

from toolsift.integrations.values import Call, Json, changed, field, without
from toolsift.integrations.wire.exchange import Exchange

CALLS = ("function_call", "custom_tool_call")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_ORPHAN = re.compile(r"(rs_\w+)\W+of type \W*reasoning\W* was provided without its required following item")


class ResponsesExchange(Exchange):
    history_key = "input"
    _events_shown = 0
    _items_shown = 0
    _skipped = False

    @staticmethod
    def is_native(tool: Json) -> bool:
        return "type" in tool and "name" in tool and not tool.keys() & {"input_schema", "inputSchema"}

    @staticmethod
    def define(function: Json, strict: bool) -> Json:
        # Left out, `strict` would be tried, which makes optional parameters required.
        return {"type": "function", **function, "strict": strict}

    def history(self, body: Json) -> list[Any]:
        self._input = body.get("input")
        if isinstance(self._input, str):
            return [{"role": "user", "content": self._input}]
        return [] if self._input is None else super().history(body)

    def compose(self) -> Json:
        body = super().compose()
        if not body["input"] and self._input is None:
            return without(body, "input")
        untouched = isinstance(self._input, str) and len(body["input"]) == 1 and not self.earlier
        return body | {"input": self._input} if untouched else body

    def repair(self, complaint: str) -> bool:
        """A stream shows the reasoning that led to a hidden call, and the caller may send it back."""
        orphan, items = _ORPHAN.search(complaint), self.body["input"]
        self.body["input"] = [item for item in items if not orphan or field(item, "id") != orphan[1]]
        return len(self.body["input"]) < len(items)

    def previous(self) -> str | None:
        return self._conversation_id() or str(self.body.get("previous_response_id") or "")

    def thread_key(self) -> str | None:
        return self._conversation_id() or (None if self.body.get("store") is False else self.shown_id)

    def continue_from(self, reply_id: str) -> None:
        if not self._conversation_id():
            self.body["previous_response_id"] = reply_id

    def _conversation_id(self) -> str:
        conversation = self.body.get("conversation")
        return str(field(conversation, "id") or conversation or "")

    def calls(self, reply: Json) -> list[Call]:
        items = [item for item in reply.get("output") or [] if item.get("type") in CALLS]
        return [Call(item.get("call_id"), called(item), item.get("arguments")) for item in items]

    def said(self, reply: Json) -> list[Json]:
        items: list[Json] = reply.get("output") or []
        if self.body.get("store") is not False:
            return items
        # Nothing was stored, so an id refers to nothing, and only encrypted reasoning can go back.
        return [
            without(item, "id") if item.get("type") in (*CALLS, "message") else item
            for item in items
            if item.get("type") != "reasoning" or item.get("encrypted_content")
        ]

    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        free_text = {item.get("call_id") for item in self._output() if item.get("type") == "custom_tool_call"}
        return [
            {"type": f"{CALLS[call.id in free_text]}_output", "call_id": call.id, "output": text}
            for call, text in answers
        ]

    def follow(self, answers: Sequence[tuple[Call, str]]) -> None:
        if self._conversation_id():  # which now holds the input and the reply
            self.body["input"] = self.results(answers)
        else:
            super().follow(answers)

    def conceal(self, reply: Json) -> Json:
        if not self.hidden and not (self.streaming and self.earlier):
            return self._echo(reply)
        rounds = [*self.earlier, reply] if self.streaming else [reply]
        return self._echo(reply | {"output": [item for past in rounds for item in self._visible(past["output"])]})

    def _visible(self, items: list[Json]) -> list[Json]:
        """Reasoning that leads to nothing could not be sent back."""
        kept = [item for item in items if not self._hides_item(item)]
        while len(kept) < len(items) and kept and kept[-1].get("type") == "reasoning":
            kept.pop()
        return kept

    def _hides_item(self, item: Json) -> bool:
        return item.get("type") in CALLS and self.recovery.hides(called(item))

    def _echo(self, response: Json) -> Json:
        """A response repeats the request's tools."""
        if self.binding.recover and (tools := response.get("tools")):
            response = changed(response, tools=[tool for tool in tools if tool.get("name") != self.binding.search_name])
        return changed(response, id=self.shown_id)

    def _output(self) -> list[Json]:
        return self.reply.get("output") or []

    # Streams

    def begin_round(self) -> None:
        super().begin_round()
        self._places: dict[int, int | None] = {}
        self._done: list[Json] = []

    def translate(self, event: Json) -> Json | None:
        shown = self._translate(event)
        self._skipped |= shown is None
        if shown is None or self.closes(event):
            return shown
        return self._numbered(shown)

    def _translate(self, event: Json) -> Json | None:
        if response := event.get("response"):
            self.reply = response | {"output": response.get("output") or self._done}
            if self.closes(event):
                return event
            return None if self.earlier else changed(event, response=self._echo(response))
        if (index := event.get("output_index")) is None:
            return event
        if index not in self._places:
            hidden = self._hides_item(event.get("item") or {})
            self._places[index] = None if hidden else self._items_shown
            self._items_shown += not hidden
        if event.get("type") == "response.output_item.done":
            self._done.append(event["item"])
        if self._places[index] is None:
            return None
        return changed(event, output_index=self._places[index]) if self._skipped else event

    def _numbered(self, event: Json) -> Json:
        if self._skipped and "sequence_number" in event:
            event = changed(event, sequence_number=self._events_shown)
        self._events_shown = event.get("sequence_number", 0) + 1
        return event

    def closes(self, event: Json) -> bool:
        return event.get("type") in _ENDINGS

    def close(self, event: Json) -> Json:
        if "response" not in event:
            return event
        return self._numbered(changed(event, response=self.with_usage(self.conceal(self.reply))))


def called(call: Any) -> str:
    """A deferred function stands in a namespace of its own name."""
    namespace, name = field(call, "namespace"), field(call, "name") or ""
    return f"{namespace}.{name}" if namespace and namespace != name else name
