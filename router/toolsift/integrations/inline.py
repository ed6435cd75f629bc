"""Changes of tools that stand in the history, which leaves the cached prompt before them as it was."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

from toolsift.integrations.refusals import Refusals
from toolsift.integrations.values import Json, without

ToolChanges = Literal["auto", "inline", "list"]

ANTHROPIC_HOST = "api.anthropic.com"
ANTHROPIC_BETAS = ("mid-conversation-tool-changes-2026-07-01", "inline-tools-2026-09-15")
FEATURE = "inline tool changes"
"""Its name among `Refusals`."""

# As pydantic-ai lists them, from live checks. A compatible server may accept the items and then ignore them.
_CLAUDE = ("fable-5", "mythos-5", "opus-4-8", "opus-5", "sonnet-5-5", "sonnet-5-6", "haiku-5-5")
_KNOWN = {
    "messages": (ANTHROPIC_HOST, tuple(f"claude-{model}" for model in _CLAUDE)),
    "responses": ("api.openai.com", ("gpt-6",)),
}
_REFUSAL = re.compile(
    r"tool_(addition|removal|definition)|configuration_update|inline-tools|tool-changes|requires a model that supports"
    r"|role\W+system|input\[\d+\]\.tools"
)


def goes_inline(mode: ToolChanges, refusals: Refusals, api: str, host: str, model: str) -> bool:
    """`api` is `chat`, `responses` or `messages`."""
    if api not in _KNOWN or mode != "auto":
        return api in _KNOWN and mode == "inline"
    known_host, models = _KNOWN[api]
    return host == known_host and model.startswith(models) and not refusals.has(FEATURE, model)


def is_refusal(complaint: str) -> bool:
    """Whether a provider's error is about inline changes."""
    return bool(_REFUSAL.search(complaint))


def anthropic_blocks(added: Sequence[Json], removed: Sequence[str], defined: Collection[str]) -> list[Json]:
    """For a `system` message. A tool that the request has `defined` before comes back by its name alone."""

    def reference(name: str) -> Json:
        return {"type": "tool_reference", "name": name}

    def definition(tool: Json) -> Json:
        return {"type": "tool_definition", "definition": without(tool, "cache_control")}

    return [
        *({"type": "tool_removal", "tool": reference(name)} for name in removed),
        *(
            {"type": "tool_addition", "tool": reference(t["name"]) if t["name"] in defined else definition(t)}
            for t in added
        ),
    ]


def responses_item(added: Sequence[Json], removed: Sequence[Json]) -> Json:
    """Of `removed`, only the types and names are read."""
    update = {
        "add": [{"definition": tool} for tool in added],
        "remove": [{"type": tool["type"], "name": tool["name"]} for tool in removed],
    }
    return {"type": "configuration_update", "tools": {key: entries for key, entries in update.items() if entries}}
