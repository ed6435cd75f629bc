"""Requests of OpenAI's Responses."""

import re
from collections.abc import Sequence
from typing import Any

from toolsift.integrations.changes import InlineChange
from toolsift.integrations.providers.inline import responses_item
from toolsift.integrations.values import Call, Json, changed, field, plain, without
from toolsift.integrations.wire.exchange import Exchange
from toolsift.integrations.wire.guard import Guard
from toolsift.integrations.wire.responses_splicer import CALLS, ResponsesSplicer

_ORPHAN = re.compile(r"(rs_\w+)\W+of type \W*reasoning\W* was provided without its required following item")
_UNANSWERED = re.compile(r"No tool output found for (function|custom tool) call\W+([\w-]+)")
_OPENING_A_REPLY = ("reasoning", "_call", "item_reference", "mcp_list_tools", "reasoning_deadline", "time_reminder")


class ResponsesExchange(Exchange):
    api, splicer, history_key = "responses", ResponsesSplicer, "input"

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

    @staticmethod
    def permitted_history(items: list[Any], guard: Guard) -> list[Any]:
        kept = (_permitted_item(plain(item), guard) if field(item, "tools") else item for item in items)
        return [item for item, given in zip(kept, items, strict=True) if item is not None or given is None]

    def compose(self) -> Json:
        body = super().compose()
        if not body["input"] and self._input is None:
            return without(body, "input")
        untouched = isinstance(self._input, str) and len(body["input"]) == 1 and not self.replies.earlier
        return body | {"input": self._input} if untouched else body

    def repair(self, complaint: str) -> bool:
        items = self.body["input"]
        if orphan := _ORPHAN.search(complaint):
            # A stream shows the reasoning that led to a hidden call, and the caller may send it back.
            self.body["input"] = [item for item in items if field(item, "id") != orphan[1]]
        elif (call := _UNANSWERED.search(complaint)) and self.previous() and not self.thread:
            # Another process hid this call, in a reply that also made real ones.
            kind = f"{CALLS[call[1] != 'function']}_output"
            if all(field(item, "call_id") != call[2] for item in items):
                self.body["input"] = [{"type": kind, "call_id": call[2], "output": "This call was not run."}, *items]
        return len(self.body["input"]) != len(items) or super().repair(complaint)

    @staticmethod
    def place(items: list[Any], position: int) -> int | None:
        """Before the whole of a reply, which may open with reasoning or the provider's own calls."""
        while 0 < position < len(items) and str(field(items[position - 1], "type")).endswith(_OPENING_A_REPLY):
            position -= 1
        return position

    def render(self, change: InlineChange) -> Json:
        if change.replaces:
            tools = self.toolbox.listed(self.binding, change.added)
            return {"type": "configuration_update", "tools": {"replace": [{"definition": tool} for tool in tools]}}
        kinds = {name: field(self.binding.permitted_tool(name), "type") for name in change.removed}
        removed = [{"type": "custom" if kind == "custom" else "function", "name": name} for name, kind in kinds.items()]
        return responses_item([self.toolbox.defined(name, self.binding) for name in change.added], removed)

    def previous(self) -> str | None:
        return self._conversation_id() or str(self.body.get("previous_response_id") or "")

    def thread_key(self, reply_id: str) -> str | None:
        return self._conversation_id() or (None if self.body.get("store") is False else reply_id)

    def continue_from(self, reply_id: str) -> None:
        if not self._conversation_id():
            self.body["previous_response_id"] = reply_id

    def _conversation_id(self) -> str:
        conversation = self.body.get("conversation")
        return str(field(conversation, "id") or conversation or "")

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
        output = self.replies.reply.get("output") or []
        free_text = {item.get("call_id") for item in output if item.get("type") == "custom_tool_call"}
        return [
            {"type": f"{CALLS[call.id in free_text]}_output", "call_id": call.id, "output": text}
            for call, text in answers
        ]

    def follow(self, answers: Sequence[tuple[Call, str]]) -> None:
        if self._conversation_id():  # which now holds the input and the reply
            self.body["input"] = self.results(answers)
        else:
            super().follow(answers)


def _permitted_item(item: Json, guard: Guard) -> Json | None:
    kind, tools = item.get("type"), item["tools"]
    if kind in ("additional_tools", "tool_search_output") and isinstance(tools, list):
        kept = guard.permitted(tools)
        return changed(item, tools=kept) if kept or kind == "tool_search_output" else None
    if kind != "configuration_update" or not isinstance(tools, dict):
        return item
    update = {key: _permitted_entries(entries, guard) for key, entries in tools.items()}
    if update := {key: entries for key, entries in update.items() if entries or key == "replace"}:
        return changed(item, tools=update)
    return without(item, "tools") if item.keys() - {"type", "id", "tools"} else None


def _permitted_entries(entries: Any, guard: Guard) -> Any:
    if not isinstance(entries, list):
        return entries
    kept = []
    for entry in entries:
        if definition := field(entry, "definition"):
            kept += [entry | {"definition": tool} for tool in guard.permitted([definition])]
        else:  # a reference
            named = field(entry, "reference") or entry
            if field(named, "type") not in ("function", "custom") or not guard.hides(
                str(field(named, "name")), field(named, "namespace")
            ):
                kept.append(entry)
    return kept
