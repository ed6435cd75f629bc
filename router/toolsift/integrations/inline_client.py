"""Inline tool changes for a framework's model, made in the requests of the provider's client that it holds.

The framework is given every tool that the conversation has had, and defines them in its own way. The client then
keeps the opening ones at the top and moves the rest into the history. pydantic-ai could not remove a tool itself.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from toolsift.integrations.binding import Binding
from toolsift.integrations.definitions import move_marker
from toolsift.integrations.inline import ANTHROPIC_BETAS, FEATURE, anthropic_blocks, is_refusal, responses_item
from toolsift.integrations.routing import Routing
from toolsift.integrations.sdk import with_betas
from toolsift.integrations.threads import SentTools
from toolsift.integrations.values import Json, field, parts
from toolsift.integrations.wire.changes import change_to
from toolsift.integrations.wire.responses_splicer import is_settled

_HISTORY_KEYS = {"messages": "messages", "responses": "input"}
# The provider holds the history or may cut it short, or the framework makes changes of its own.
_OPTIONS_AGAINST = ("previous_response_id", "conversation", "thread", "compaction", "context_management")
_ITEMS_AGAINST = {"tool_addition", "tool_removal", "configuration_update", "additional_tools", "compaction"}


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
        self._lists: list[_ToolList] = []
        self._as_list = self._sent_changes = False
        names: list[str] = []
        for change in binding.changes:
            names = [*(name for name in names if name not in change.removed), *change.added]
            self._lists.append(_ToolList(len(_run_starts(by_model[change.position :])), names))

    @property
    def names(self) -> list[str]:
        """In an order that keeps the opening tools as they were first sent."""
        return list(dict.fromkeys(name for tools in self._lists for name in tools.names))

    def add_hidden_round(self) -> None:
        selection = self._binding.selection
        self._lists = [_ToolList(later_replies + 1, names) for later_replies, names in self._lists]
        self._lists.append(_ToolList(0, selection.names[: len(selection.hits)]))

    def repair(self, error: Exception) -> bool:
        """Whether the refused request should go again, now as a list. A refusal's words may be unknown here."""
        if self._as_list or self._routing.tool_changes != "auto" or getattr(error, "status_code", None) != 400:
            return False
        if refused := is_refusal(str(error)):
            self._routing.refusals.add(FEATURE, self._model.name)
        self._as_list = refused or self._sent_changes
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
        as_list = self._as_list or _is_against_changes(body | (options.extra_json or {}), body[key])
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
        sent, spliced, start = SentTools.opening_with(lists[0].names), [], 0
        for later_replies, names in lists[1:]:
            changes, sent = change_to(names, sent)
            place = places[max(0, len(places) - 1 - later_replies)]
            spliced += items[start:place]
            start = place
            for change in changes:
                added, self._sent_changes = [defined[name] for name in change.added], True
                if self._model.api == "responses":
                    spliced.append(responses_item(added, [defined[name] for name in change.removed]))
                else:
                    spliced.append(
                        {"role": "system", "content": anthropic_blocks(added, change.removed, change.defined)}
                    )
        return [*spliced, *items[start:]]


def _run_starts(flags: Sequence[bool]) -> list[int]:
    return [next(run)[0] for flag, run in groupby(enumerate(flags), lambda pair: pair[1]) if flag]


def _is_by_model(item: Json) -> bool:
    if role := item.get("role"):
        return bool(role == "assistant")
    return is_settled(item) or not str(item.get("type")).endswith(("_output", "_response"))


def _is_against_changes(body: Json, items: list[Any]) -> bool:
    kinds = {field(each, "type") for item in items for each in (item, *parts(item))}
    return bool(kinds & _ITEMS_AGAINST or body.get("truncation") == "auto" or any(map(body.get, _OPTIONS_AGAINST)))
