"""Catalog tools as providers take them."""

from typing import Any

from toolsift.integrations.values import Json, changed, field, without
from toolsift.tools.spec import ToolSpec

LABELS = ("group", "examples")
"""What users write on a tool for the router."""
_CATALOG_KEYS = (*LABELS, "original_name", "http")
"""With what `load_catalog` adds. Providers reject keys that they do not know."""
CALL_KINDS = {"computer_use_preview": "computer", "video_read": "video_metadata"}
"""OpenAI's built-in tools whose `..._call` items may go by another name."""
# The defaults of pydantic-ai, the Agents SDK, LiteLLM and LangChain.
_CONTROL_NAMES = ("final_result", "json_tool_call", "write_todos")
_CONTROL_DESCRIPTIONS = ("The final response which ends this conversation", "Handoff to the ")


def without_catalog_keys(tool: Json) -> Json:
    inner = {key: without(tool[key], *_CATALOG_KEYS) for key in ("function", "custom") if type(tool.get(key)) is dict}
    return changed(without(tool, *_CATALOG_KEYS), **inner)


def function_of(spec: ToolSpec) -> Json:
    """A bare `{name, description, parameters}`, with the schema that every provider asks for."""
    schema = {**spec.parameters, "type": "object", "properties": spec.parameters.get("properties") or {}}
    return {"name": spec.name, "description": spec.description, "parameters": schema}


def is_strict(tool: Any) -> Any:
    """None if the tool does not say."""
    return field(field(tool, "function") or tool, "strict")


def move_marker(tools: list[Json], marker: Any) -> list[Json]:
    """The caller's last `cache_control` goes on the last loaded tool, so that it still covers the whole list."""
    if marker is None:
        return tools
    moved = [without(tool, "cache_control") if tool.get("cache_control") == marker else tool for tool in tools]
    last = max(at for at, tool in enumerate(moved) if not tool.get("defer_loading"))
    moved[last] = {**moved[last], "cache_control": moved[last].get("cache_control") or marker}
    return moved


def is_control_tool(tool: Any) -> bool:
    """Whether a framework steers its own loop with this tool: a final result, a handoff or a plan."""
    function = tool.get("function", tool) if isinstance(tool, dict) else getattr(tool, "__dict__", None)
    if not isinstance(function, dict):
        return False
    name, description = str(function.get("name")), str(function.get("description"))
    if name.startswith("transfer_to_"):  # a bank's tool of that name takes an amount
        schema = field(function, "parameters") or field(function, "input_schema")
        return not field(schema, "properties") or description.startswith(_CONTROL_DESCRIPTIONS)
    return name.startswith(_CONTROL_NAMES) or description.startswith(_CONTROL_DESCRIPTIONS)
