"""Inline tool changes for a framework's model, made in the requests of the provider's client that it holds.

The framework is given every tool that the conversation has had, and defines them in its own way. The client then
keeps the opening ones at the top and moves the rest into the history. pydantic-ai could not remove a tool itself.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from toolsift.integrations.binding import Binding
from toolsift.integrations.changes import InlineChange, routed_names, tool_lists, with_changes
from toolsift.integrations.providers.definitions import move_marker
from toolsift.integrations.providers.inline import ANTHROPIC_BETAS, anthropic_message, responses_item, rules_out_changes
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json
from toolsift.integrations.wire.responses_splicer import is_settled
from toolsift.integrations.wire.sdk import with_betas

_HISTORY_KEYS = {"messages": "messages", "responses": "input"}
_HELD_BY_PROVIDER = ("previous_response_id", "conversation", "thread")


class ProviderModel(NamedTuple):
    api: str
    """`messages` or `responses`."""
    host: str
    name: str


class _ToolList(NamedTuple):
    later_replies: int
    """How many of the model's replies follow it. Unlike a position, this is the same in any form of the history."""
    names: list[str]


class InlineTools:
    """Give the framework the tools in `names`, and a model whose client went through `rewriting`."""

    def __init__(self, routing: Routing, model: ProviderModel, binding: Binding, by_model: Sequence[bool]) -> None:
        """`by_model` tells, for each message of the binding's conversation, whether the model wrote it."""
        self._routing, self._model, self._binding = routing, model, binding
        self._lists = [_ToolList(len(_run_starts(by_model[at:])), names) for at, names in tool_lists(binding)]
        self._as_list = self._sent_changes = False

    @property
    def names(self) -> list[str]:
        """In an order that keeps the opening tools as they were first sent."""
        return list(dict.fromkeys(name for tools in self._lists for name in tools.names))

    def add_hidden_round(self) -> None:
        self._lists = [_ToolList(later_replies + 1, names) for later_replies, names in self._lists]
        self._lists.append(_ToolList(0, routed_names(self._binding)))

    def repair(self, error: Exception) -> bool:
        """Whether the refused request should go again, now as a list."""
        if self._as_list or getattr(error, "status_code", None) != 400:
            return False
        self._as_list = self._routing.falls_back_to_list(self._model.name, str(error), sent_changes=self._sent_changes)
        return self._as_list

    def rewriting(self, original: Any) -> Any:
        """A copy of an OpenAI or Anthropic client. Every method of either ends in `request`."""
        client = original.with_options()
        request, copy = client.request, client.copy
        client.request = lambda cast_to, options, **how: request(cast_to, self._rewritten(client, options), **how)
        client.copy = client.with_options = lambda **options: self.rewriting(copy(**options))
        return client

    def _rewritten(self, client: Any, options: Any) -> Any:
        body, key = options.json_data, _HISTORY_KEYS[self._model.api]
        if not (self._lists and isinstance(body, dict) and body.get("tools") and isinstance(body.get(key), list)):
            return options
        outward = self._binding.aliases.outward
        # Other middleware may have dropped a tool, or left it to the provider's own search.
        defined = {tool.get("name"): tool for tool in body["tools"] if not tool.get("defer_loading")}
        lists = [each._replace(names=[n for n in map(outward, each.names) if n in defined]) for each in self._lists]
        whole = body | (options.extra_json or {})
        as_list = self._as_list or any(map(whole.get, _HELD_BY_PROVIDER)) or rules_out_changes(whole, body[key])
        elsewhere = {name for each in lists for name in each.names}.difference(lists[-1 if as_list else 0].names)
        tools = [tool for tool in body["tools"] if tool.get("name") not in elsewhere]
        marker = next(filter(None, (tool.get("cache_control") for tool in reversed(body["tools"]))), None)
        body, headers = body | {"tools": move_marker(tools, marker) if tools else tools}, dict(options.headers or {})
        if not as_list:
            body[key] = self._with_changes(body[key], lists, defined)
            headers = with_betas(client, headers, ANTHROPIC_BETAS if self._model.api == "messages" else ())
        return options.model_copy(update={"json_data": body, "headers": headers})

    def _with_changes(self, items: list[Any], lists: list[_ToolList], defined: dict[str, Json]) -> list[Any]:
        places = [*_run_starts([*map(_is_by_model, items)]), len(items)]
        places = [place for place in places if place]  # a change cannot open the history
        spliced, _ = with_changes(items, [(places[max(0, len(places) - 1 - later)], names) for later, names in lists])
        self._sent_changes |= len(spliced) > len(items)
        return [self._rendered(item, defined) if type(item) is InlineChange else item for item in spliced]

    def _rendered(self, change: InlineChange, defined: dict[str, Json]) -> Json:
        added = [defined[name] for name in change.added]
        if self._model.api == "responses":
            return responses_item(added, [defined[name] for name in change.removed])
        return anthropic_message(added, change.removed, change.defined)


def _run_starts(flags: Sequence[bool]) -> list[int]:
    return [next(run)[0] for flag, run in groupby(enumerate(flags), lambda pair: pair[1]) if flag]


def _is_by_model(item: Json) -> bool:
    if role := item.get("role"):
        return bool(role == "assistant")
    return is_settled(item) or not str(item.get("type")).endswith(("_output", "_response"))
