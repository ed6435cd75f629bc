"""Requests of Anthropic's Messages."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from toolsift.integrations.changes import InlineChange
from toolsift.integrations.providers.inline import ANTHROPIC_BETAS, ANTHROPIC_HOST, anthropic_message
from toolsift.integrations.providers.thinking import (
    DROP_STALE,
    DROP_STALE_BETA,
    STALE_THINKING,
    thinks,
    without_thoughts,
)
from toolsift.integrations.values import Call, Json, field, parts, without
from toolsift.integrations.wire.exchange import Exchange
from toolsift.integrations.wire.guard import Guard, name_of
from toolsift.integrations.wire.messages_splicer import MessagesSplicer
from toolsift.integrations.wire.references import definitions, references, without_references

_NEEDS_TOOLS = ("thinking", "redacted_thinking", "server_tool_use")
_DROP_REFUSED = re.compile("block_binding|thinking-binding|invalid beta")
_RESENT = "tools on a thread that has begun"


class MessagesExchange(Exchange):
    api, splicer = "messages", MessagesSplicer
    provider_holds_tools = True
    _stale_thinking: Literal["dropped by the provider", "sent as it is", "left out"] | None = None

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

    def needs_its_tools(self) -> bool:
        messages = self.body["messages"]
        needed = (field(block, "type") in _NEEDS_TOOLS for message in messages for block in parts(message))
        return super().needs_its_tools() or any(needed) or any(references(messages))

    def goes_inline(self) -> bool:
        if self.body.get("thread") and (self.host == ANTHROPIC_HOST or self.routing.refusals.has(_RESENT, self.model)):
            return True  # a thread's tools can change in no other way
        # A tool that the history refers to, and the request lacks, would have to join the top-level list.
        return super().goes_inline() and set(references(self.body["messages"])) <= self.guard.offered

    @staticmethod
    def place(items: list[Any], position: int) -> int | None:
        """A system message follows the user's turn, and comes before the assistant's or last."""
        for at in range(max(position, 1), len(items) + 1):
            ends_turn = at == len(items) or field(items[at], "role") == "assistant"
            if ends_turn and field(items[at - 1], "role") != "assistant":
                return at
        return None

    def render(self, change: InlineChange) -> Json:
        added = [self.toolbox.defined(name, self.binding) for name in change.added]
        return anthropic_message(added, change.removed, change.defined)

    def compose(self) -> Json:
        body, self.betas = super().compose(), ANTHROPIC_BETAS if self.inline else ()
        if self._stale_thinking == "left out":
            return body | {"messages": without_thoughts(body["messages"])}
        if self._drops_stale_thinking():
            self.betas = (*self.betas, DROP_STALE_BETA)
            return body | {"thinking": {"type": "adaptive", **(body.get("thinking") or {}), **DROP_STALE}}
        return body

    def _drops_stale_thinking(self) -> bool:
        """A changed list makes earlier thinking stale, and Claude can be asked to drop that, not refuse it."""
        thinking, exposed = self.body.get("thinking"), self.body["messages"]
        refused = self._stale_thinking == "sent as it is" or self.routing.refusals.has(DROP_STALE_BETA, self.model)
        if refused or field(thinking, "block_binding"):
            return False
        if self.inline:  # only what came before the first tools, such as the reply to a greeting
            exposed = self.conversation[: self.binding.changes[0].position] if self.binding.changes else []
        at_risk = field(thinking, "type") in ("adaptive", "enabled") and any(map(thinks, exposed))
        return at_risk or self._stale_thinking == "dropped by the provider"

    def with_tools(self, body: Json, tools: list[Json]) -> Json:
        """A `tool_reference` in the history needs its tool. One to a tool that is not permitted is taken out."""
        if self.inline and self.previous():
            return body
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
        asked_to_drop = DROP_STALE_BETA in self.betas
        if STALE_THINKING in complaint and self._stale_thinking != "left out":
            self._stale_thinking = "left out" if asked_to_drop or self._stale_thinking else "dropped by the provider"
        elif asked_to_drop and _DROP_REFUSED.search(complaint):
            self.routing.refusals.add(DROP_STALE_BETA, self.model)
        elif not self._repair_tools(complaint):
            if asked_to_drop:  # the words of a refusal may be unknown here
                self._stale_thinking = "sent as it is"
            return asked_to_drop
        return True

    def _repair_tools(self, complaint: str) -> bool:
        if not self.previous():
            return super().repair(complaint)
        if self.inline or not ("tools" in complaint and "thread" in complaint):
            return False
        self.routing.refusals.add(_RESENT, self.model)
        self.inline = True
        self.insert_changes()
        return True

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
