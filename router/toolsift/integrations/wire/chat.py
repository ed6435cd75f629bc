"""OpenAI's Chat Completions."""

from collections.abc import Sequence
from typing import Any

from toolsift.integrations.values import Call, Json, changed, without
from toolsift.integrations.wire.exchange import Exchange


class ChatExchange(Exchange):
    @staticmethod
    def is_native(tool: Json) -> bool:
        return isinstance(tool.get(str(tool.get("type"))), dict)

    @staticmethod
    def define(function: Json, strict: bool) -> Json:
        return {"type": "function", "function": function | ({"strict": True} if strict else {})}

    @staticmethod
    def error_event(error: Json) -> Json:
        return {"error": error}

    def calls(self, reply: Json) -> list[Call]:
        return [
            Call(call.get("id"), _details(call).get("name", ""), _details(call).get("arguments"))
            for call in _message(reply).get("tool_calls") or []
        ]

    def said(self, reply: Json) -> list[Json]:
        # Other keys stay: some servers want their reasoning or its signature back.
        return [{key: value for key, value in _message(reply).items() if value or key == "content"}]

    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in answers]

    def conceal(self, reply: Json) -> Json:
        if not self.hidden:
            return reply
        message = without(_message(reply), "tool_calls")
        if kept := [call for call in _message(reply)["tool_calls"] if not self._hides(call)]:
            message["tool_calls"] = kept
        else:
            message["content"] = message.get("content") or ""
        return self._stopped(reply | {"choices": [_choice(reply) | {"message": message}]})

    def _hides(self, call: Json) -> bool:
        return self.recovery.hides(_details(call).get("name", ""))

    def _stopped(self, holder: Json) -> Json:
        if self.hidden and not self.shown and _choice(holder).get("finish_reason") == "tool_calls":
            return holder | {"choices": [_choice(holder) | {"finish_reason": "stop"}]}
        return holder

    # Streams

    def begin_round(self) -> None:
        super().begin_round()
        self._message: Json = {"role": "assistant", "content": None, "tool_calls": []}
        self._calls: dict[Any, Json] = {}
        self._places: dict[Any, int] = {}

    def translate(self, event: Json) -> Json | None:
        self.reply |= {"choices": [{"message": self._message}]} | {k: event[k] for k in ("id", "usage") if event.get(k)}
        if self.earlier and "id" in event:
            event = changed(event, id=self.shown_id)
        delta = _choice(event).get("delta") or {}
        for key, value in delta.items():
            if isinstance(value, str) and key != "role":
                self.fragments.add(self._message, key, value)
        shown = without(delta, "role") if self.earlier else delta
        if fragments := delta.get("tool_calls"):
            kept = [placed for fragment in fragments if (placed := self._place(fragment))]
            shown = changed(shown, tool_calls=kept) if kept else without(shown, "tool_calls")
        if shown is delta:
            return event
        if not any(shown.values()) and not self.closes(event):
            return None
        return event | {"choices": [_choice(event) | {"delta": shown}]}

    def _place(self, fragment: Json) -> Json | None:
        """Gather a piece of a call, and number it among the calls that the caller sees."""
        key = fragment.get("index", fragment.get("id") or next(reversed(self._calls), None))
        if key not in self._calls:
            self._calls[key] = {k: dict(v) if isinstance(v, dict) else v for k, v in fragment.items() if k != "index"}
            self._message["tool_calls"].append(self._calls[key])
            if not self._hides(fragment):
                self._places[key] = len(self._places)
        elif text := _details(fragment).get("arguments"):
            self.fragments.add(_details(self._calls[key]), "arguments", text)
        if key not in self._places:
            return None
        return fragment if len(self._places) == len(self._calls) else changed(fragment, index=self._places[key])

    def closes(self, event: Json) -> bool:
        return bool(_choice(event).get("finish_reason"))

    def close(self, event: Json) -> Json:
        return self._stopped(self.with_usage(event) if event.get("usage") else event)


def _choice(holder: Json) -> Json:
    choices: list[Json] = holder.get("choices") or [{}]
    return choices[0]


def _message(reply: Json) -> Json:
    return _choice(reply).get("message") or {}


def _details(call: Json) -> Json:
    return call.get("function") or call.get("custom") or {}
