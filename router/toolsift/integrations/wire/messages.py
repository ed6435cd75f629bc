"""Anthropic's Messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from toolsift.integrations.binding import Binding
from toolsift.integrations.routing import Routing
from toolsift.integrations.thinking import (
    DROP_STALE,
    DROP_STALE_BETA,
    STALE_THINKING,
    is_thought,
    thinks,
    turns_with_thinking,
    without_thoughts,
)
from toolsift.integrations.values import Call, Json, changed, field, parse_object, parts, without
from toolsift.integrations.wire.exchange import Exchange

_UNSUPPORTED = re.compile("thinking|reasoning|defer_loading|tool_reference")
_NEEDS_TOOLS = ("thinking", "redacted_thinking", "server_tool_use")


class MessagesExchange(Exchange):
    """Replayed thinking is handled in one of three ways.

    `guarded`: the list is fixed for the turn, found tools are deferred, and thinking made under another list
    is left out. `dropped`: all thinking is left out. `untouched`: for a server that refuses those changes.
    """

    def __init__(self, routing: Routing, body: Json, *, watch: bool = True) -> None:
        self._thinking: Literal["guarded", "dropped", "untouched"] = "guarded"
        self._refused: set[str] = set()
        self._stale = 0
        """Thinking in this many leading messages followed another list."""
        self._loaded: dict[str, list[Json]] = {}
        """The tools that each round added, by the id of its first search."""
        self._blocks_shown = 0
        super().__init__(routing, body, watch=watch)
        self._opening_tools = self.tools

    @staticmethod
    def is_native(tool: Json) -> bool:
        return "input_schema" in tool and tool.get("type") != "function"

    @staticmethod
    def define(function: Json, strict: bool) -> Json:
        # Only 20 tools may be strict, so that stays the caller's choice, made in Anthropic's own shape.
        return without(function, "parameters") | {"input_schema": function["parameters"]}

    # Requests

    def bind(self, conversation: list[Any], tool_choice: Any) -> Binding:
        messages = self.body["messages"]
        if field(tool_choice, "type") == "none" and any(_needs_tools(message) for message in messages):
            tool_choice = None
        turns = [] if self.previous() else turns_with_thinking(messages)
        if turns and turns[-1].end == len(messages):
            conversation = conversation[: turns.pop().first_thought]
        binding = super().bind(conversation, tool_choice)
        for turn in reversed(turns):
            if not binding.same_tools_as(conversation[: turn.first_thought]):
                self._stale = turn.end
                break
        return binding

    def compose(self) -> Json:
        body, messages, tools = self.body, self.body["messages"], self.tools
        if self._thinking == "guarded":
            messages = without_thoughts(messages, self._stale)
            if self._loaded and any(map(thinks, [*messages, *self.earlier])):
                messages = [self._with_references(message) for message in messages]
                found = [_deferred(tool) for loaded in self._loaded.values() for tool in loaded]
                tools = [*self._opening_tools, *found]
        elif self._thinking == "dropped":
            messages = without_thoughts(messages, len(messages))
            if self.previous():  # the provider holds the blocks, so it must drop them
                body = body | {"thinking": {"type": "adaptive", **(body.get("thinking") or {}), **DROP_STALE}}
                self.beta = DROP_STALE_BETA
        return self._with_referenced_tools(body, messages, tools)

    def _with_references(self, message: Any) -> Any:
        if not any(field(block, "tool_use_id") in self._loaded for block in parts(message)):
            return message
        content = []
        for block in parts(message):
            loaded = self._loaded.get(block["tool_use_id"], [])
            references = [{"type": "tool_reference", "tool_name": tool["name"]} for tool in loaded]
            content.append(block | {"content": references or block["content"]})
        return message | {"content": content}

    def _with_referenced_tools(self, body: Json, messages: list[Any], tools: list[Json]) -> Json:
        """A `tool_reference` in the history needs its tool. One to a tool that is not permitted is taken out."""
        referenced = dict.fromkeys(name for message in messages for name in _references(message))
        listed = {tool.get("name") for tool in tools}
        missing = {name: self.binding.permitted_tool(name) for name in referenced if name not in listed}
        found = [self.toolbox.native(tool, name, self.binding) for name, tool in missing.items() if tool]
        tools = [*tools, *map(_deferred, found)]
        if gone := {name for name, tool in missing.items() if tool is None}:
            messages = [_unreferenced(message, gone) for message in messages]
        if referenced and tools and all(tool.get("defer_loading") for tool in tools):
            tools[0] = without(tools[0], "defer_loading")
        return self.with_tools(body | {"messages": messages}, tools)

    def repair(self, complaint: str) -> bool:
        """The guard cannot see a change of catalog, permissions or learning, nor a history that the provider holds."""
        self._refused.add(self._thinking)
        if STALE_THINKING in complaint:
            self._thinking = "dropped"
        elif _UNSUPPORTED.search(complaint) and (self._stale or self._loaded):
            self._thinking = "untouched"
        return self._thinking not in self._refused

    def previous(self) -> str | None:
        return str(field(self.body.get("thread"), "previous_message_id") or "")

    def thread_key(self) -> str | None:
        return self.shown_id if self.body.get("thread") else None

    def continue_from(self, reply_id: str) -> None:
        self.body["thread"] = {"type": "continue", "previous_message_id": reply_id}

    # Replies

    def calls(self, reply: Json) -> list[Call]:
        uses = [block for block in parts(reply) if block.get("type") == "tool_use"]
        return [Call(block.get("id"), block.get("name", ""), block.get("input")) for block in uses]

    def said(self, reply: Json) -> list[Json]:
        content = [block for block in parts(reply) if block.get("type") != "text" or block["text"].strip()]
        return [{"role": "assistant", "content": content}]

    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        content = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in answers]
        return [{"role": "user", "content": content}]

    def follow(self, answers: Sequence[tuple[Call, str]]) -> None:
        seen = [*self._opening_tools, *(tool for loaded in self._loaded.values() for tool in loaded)]
        if added := [tool for tool in self.tools if tool not in seen]:
            self._loaded[next(call.id for call, _ in answers if call.name == self.binding.search_name)] = added
        if self._thinking == "guarded" and self.binding.searches and not self.binding.offers_search:
            self._thinking = "dropped"  # only a new list can take the search tool away
        if self.body.get("thread"):
            self.continue_from(self.reply["id"])
            self.body["messages"] = self.results(answers)
        else:
            super().follow(answers)

    def conceal(self, reply: Json) -> Json:
        if not self.hidden and not self.earlier:
            return reply
        opening = filter(is_thought, parts(self.earlier[0])) if self.earlier else []
        return self._stopped(reply | {"content": [*opening, *filter(self._shows, parts(reply))]})

    def _shows(self, block: Json) -> bool:
        """Thinking after a hidden round is bound to messages that the caller will never send back."""
        if is_thought(block):
            return not self.earlier
        return block.get("type") != "tool_use" or not self.recovery.hides(block.get("name", ""))

    def _stopped(self, holder: Json) -> Json:
        idle = self.hidden and not self.shown and holder.get("stop_reason") == "tool_use"
        return holder | {"stop_reason": "end_turn"} if idle else holder

    # Streams

    def begin_round(self) -> None:
        super().begin_round()
        self._blocks: dict[int, Json] = {}
        self._places: dict[int, int] = {}

    def translate(self, event: Json) -> Json | None:
        match event:
            case {"type": "message_start", "message": message}:
                self.reply = dict(message)
                return None if self.earlier else event
            case {"type": "message_delta", "delta": delta}:
                counted = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                self.reply |= delta | {"usage": (self.reply.get("usage") or {}) | counted}
                return event
            case {"type": "content_block_start", "index": index, "content_block": block}:
                self._blocks[index] = dict(block)
                self.reply["content"] = [*parts(self.reply), self._blocks[index]]
                if self._shows(block):
                    self._places[index] = self._blocks_shown
                    self._blocks_shown += 1
            case {"type": "content_block_delta", "index": index, "delta": delta} if index in self._blocks:
                for key, value in delta.items():
                    if key != "type" and isinstance(value, str):
                        self.fragments.add(self._blocks[index], key, value)
            case {"type": "content_block_stop", "index": index} if index in self._blocks:
                self.fragments.join()
                if "partial_json" in (block := self._blocks[index]):
                    block["input"] = parse_object(block.pop("partial_json")) or {}
            case _:
                return event
        return changed(event, index=self._places[index]) if index in self._places else None

    def closes(self, event: Json) -> bool:
        return event.get("type") == "message_delta"

    def close(self, event: Json) -> Json:
        if not self.closes(event):
            return event
        return self.with_usage(changed(event, delta=self._stopped(event["delta"])))


def _deferred(tool: Json) -> Json:
    return without(tool, "cache_control") | {"defer_loading": True}


def _needs_tools(message: Any) -> bool:
    return any(field(block, "type") in _NEEDS_TOOLS for block in parts(message)) or any(_references(message))


def _referent(item: Any) -> str | None:
    """The tool that a `tool_reference` names, or a `tool_addition` or `tool_removal` that holds one."""
    item = field(item, "tool") or item
    name = field(item, "tool_name") or field(item, "name")
    return name if field(item, "type") == "tool_reference" and isinstance(name, str) else None


def _references(message: Any) -> Iterator[str]:
    """They lie in the results of the caller's tool search, and of the provider's."""
    for block in parts(message):
        found = field(field(block, "content"), "tool_references") or []
        yield from filter(None, map(_referent, (block, *parts(block), *found)))


def _unreferenced(value: Any, names: set[str]) -> Any:
    if hasattr(value, "to_dict"):
        value = value.to_dict()
    if isinstance(value, list):
        return [_unreferenced(item, names) for item in value if _referent(item) not in names]
    if isinstance(value, dict):
        return value | {key: _unreferenced(value[key], names) for key in value.keys() & {"content", "tool_references"}}
    return value
