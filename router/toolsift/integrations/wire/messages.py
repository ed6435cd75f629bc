"""Requests of Anthropic's Messages."""

from collections.abc import Sequence
from typing import Any, Literal

from toolsift.integrations.binding import Binding
from toolsift.integrations.thinking import DROP_STALE, DROP_STALE_BETA, STALE_THINKING, thinks, without_thoughts
from toolsift.integrations.values import Call, Json, field, parts, without
from toolsift.integrations.wire.exchange import Exchange
from toolsift.integrations.wire.guard import Guard, name_of
from toolsift.integrations.wire.messages_splicer import MessagesSplicer
from toolsift.integrations.wire.references import definitions, references, without_references

_NEEDS_TOOLS = ("thinking", "redacted_thinking", "server_tool_use")


class MessagesExchange(Exchange):
    api, splicer = "messages", MessagesSplicer
    _stale_thinking: Literal["dropped by the provider", "left out"] | None = None

    @staticmethod
    def is_native(tool: Json) -> bool:
        return "input_schema" in tool and tool.get("type") != "function"

    @staticmethod
    def define(function: Json, strict: bool) -> Json:
        # Only 20 tools may be strict, so that stays the caller's choice, made in Anthropic's own shape.
        return without(function, "parameters") | {"input_schema": function["parameters"]}

    @staticmethod
    def permitted_history(items: list[Any], guard: Guard) -> list[Any]:
        guard.permitted(definitions(items))
        return without_references(items, guard.removed)

    def bind(self, conversation: list[Any], tool_choice: Any) -> Binding:
        messages = self.body["messages"]
        needed = (field(block, "type") in _NEEDS_TOOLS for message in messages for block in parts(message))
        if field(tool_choice, "type") == "none" and (any(needed) or any(references(messages))):
            tool_choice = None
        return super().bind(conversation, tool_choice)

    def compose(self) -> Json:
        body, self.betas = super().compose(), ()
        if self._stale_thinking == "left out":
            return body | {"messages": without_thoughts(body["messages"])}
        if self._drops_stale_thinking():
            self.betas = (DROP_STALE_BETA,)
            return body | {"thinking": {"type": "adaptive", **(body.get("thinking") or {}), **DROP_STALE}}
        return body

    def _drops_stale_thinking(self) -> bool:
        """A changed list makes earlier thinking stale, and Claude can be asked to drop that, not refuse it."""
        thinking = self.body.get("thinking")
        if field(thinking, "block_binding") or self.routing.refusals.has(DROP_STALE_BETA, self.model):
            return False
        at_risk = field(thinking, "type") in ("adaptive", "enabled") and any(map(thinks, self.body["messages"]))
        return at_risk or self._stale_thinking == "dropped by the provider"

    def with_tools(self, body: Json, tools: list[Json]) -> Json:
        """A `tool_reference` in the history needs its tool. One to a tool that is not permitted is taken out."""
        referenced = dict.fromkeys(references(body["messages"]))
        declared = set(map(name_of, [*tools, *definitions(body["messages"])]))
        missing = {name: self.binding.permitted_tool(name) for name in referenced if name not in declared}
        found = [self.toolbox.native(tool, name, self.binding) for name, tool in missing.items() if tool]
        tools = [*tools, *(without(tool, "cache_control") | {"defer_loading": True} for tool in found)]
        messages = without_references(body["messages"], {name for name, tool in missing.items() if tool is None})
        if referenced and tools and all(tool.get("defer_loading") for tool in tools):
            tools[0] = without(tools[0], "defer_loading")
        return super().with_tools(body | {"messages": messages}, tools)

    def repair(self, complaint: str) -> bool:
        if STALE_THINKING in complaint and self._stale_thinking != "left out":
            tried = self._stale_thinking or DROP_STALE_BETA in self.betas
            self._stale_thinking = "left out" if tried else "dropped by the provider"
            return True
        if DROP_STALE_BETA in self.betas and ("block_binding" in complaint or "beta" in complaint):
            self.routing.refusals.add(DROP_STALE_BETA, self.model)
            return True
        return False

    def previous(self) -> str | None:
        return str(field(self.body.get("thread"), "previous_message_id") or "")

    def thread_key(self, reply_id: str) -> str | None:
        return reply_id if self.body.get("thread") else None

    def continue_from(self, reply_id: str) -> None:
        self.body["thread"] = {"type": "continue", "previous_message_id": reply_id}

    def said(self, reply: Json) -> list[Json]:
        content = [block for block in parts(reply) if block.get("type") != "text" or block.get("text", "").strip()]
        return [{"role": "assistant", "content": content}]

    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        content = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in answers]
        return [{"role": "user", "content": content}]

    def follow(self, answers: Sequence[tuple[Call, str]]) -> None:
        reply = self.replies.reply
        if container := field(reply.get("container"), "id"):
            given = self.body.get("container")
            self.body["container"] = given | {"id": container} if isinstance(given, dict) else container
        if self.body.get("thread"):
            self.continue_from(reply["id"])
            self.body["messages"] = self.results(answers)
        else:
            super().follow(answers)
