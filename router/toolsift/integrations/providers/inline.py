"""Changes of tools that stand in the history, which leaves the cached prompt before them as it was."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Literal

from toolsift.integrations.values import Json, field, parts, without

ToolChanges = Literal["auto", "inline", "list"]

ANTHROPIC_HOST = "api.anthropic.com"
ANTHROPIC_BETAS = ("mid-conversation-tool-changes-2026-07-01", "inline-tools-2026-09-15")
APIS = ("messages", "responses")

# As pydantic-ai lists them, from live checks. A compatible server may accept the items and then ignore them.
_CLAUDE = ("fable-5", "mythos-5", "opus-4-8", "opus-5", "sonnet-5-5", "sonnet-5-6", "haiku-5-5")
_KNOWN = {
    "messages": (ANTHROPIC_HOST, tuple(f"claude-{model}" for model in _CLAUDE)),
    "responses": ("api.openai.com", ("gpt-6",)),
}
_CHANGES_OR_CUTS = ("tool_addition", "tool_removal", "configuration_update", "compaction", "compaction_trigger")
_REFUSAL = re.compile(
    r"tool_(addition|removal|definition)|configuration_update|inline-tools|tool-changes|requires a model that supports"
    r"|role\W+system|input\[\d+\]\.tools"
)


def is_known_to_honour(api: str, host: str, model: str) -> bool:
    known_host, models = _KNOWN[api]
    return host == known_host and model.startswith(models)


def rules_out_changes(body: Json, items: list[Any]) -> bool:
    """Whether the provider may cut the history short, and the changes with it, or the caller's own would cross them."""
    if body.get("compaction") or body.get("truncation") == "auto" or "compact" in repr(body.get("context_management")):
        return True
    return any(field(each, "type") in _CHANGES_OR_CUTS for item in items for each in (item, *parts(item)))


def is_refusal(complaint: str) -> bool:
    """Whether a provider's error is about inline changes."""
    return bool(_REFUSAL.search(complaint))


def anthropic_message(added: Sequence[Json], removed: Sequence[str], defined: Collection[str]) -> Json:
    """A tool that the request has `defined` before comes back by its name alone."""
    blocks = [{"type": "tool_removal", "tool": _reference(name)} for name in removed]
    for tool in added:
        definition = {"type": "tool_definition", "definition": without(tool, "cache_control")}
        named = _reference(tool["name"]) if tool["name"] in defined else definition
        blocks.append({"type": "tool_addition", "tool": named})
    return {"role": "system", "content": blocks}


def _reference(name: str) -> Json:
    return {"type": "tool_reference", "name": name}


def responses_item(added: Sequence[Json], removed: Sequence[Json]) -> Json:
    """Of `removed`, only the types and names are read."""
    update = {
        "add": [{"definition": tool} for tool in added],
        "remove": [{"type": tool["type"], "name": tool["name"]} for tool in removed],
    }
    return {"type": "configuration_update", "tools": {key: entries for key, entries in update.items() if entries}}
