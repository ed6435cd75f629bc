"""Catalog tools, in a form that a LangChain chat model binds and its provider accepts."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from toolsift.binding import Binding
from toolsift.catalog.names import portable_name, unique_names
from toolsift.catalog.spec import builtin_name, parse_tool
from toolsift.integrations.wire.toolbox import move_marker
from toolsift.integrations.wire.values import without

_ROUTING_KEYS = ("group", "examples")


def name_of(tool: Any) -> str:
    return tool.name if isinstance(tool, BaseTool) else builtin_name(tool) or parse_tool(tool).name


def extra(tool: Any, key: str) -> Any:
    """A provider's option on a tool, such as `cache_control`."""
    options = tool if isinstance(tool, Mapping) else getattr(tool, "extras", None)
    return options.get(key) if isinstance(options, Mapping) else None


def is_answer_format(tool: Any) -> bool:
    """`create_agent` asks for a structured answer through a tool with no function."""
    return isinstance(tool, StructuredTool) and tool.func is None and tool.coroutine is None


def deferred(tools: Iterable[Any], binding: Binding) -> list[Any]:
    """The permitted tools left to the provider's own search. They cost nothing, and history may refer to them."""
    return [
        tool
        for tool in tools
        if extra(tool, "defer_loading") and (name := name_of(tool)) not in binding.selection.names
        if not binding.forbids(name)
    ]


def bindable(tool: Any, name: str) -> Any:
    """The tool itself, unless LangChain would lose part of it or pass on what a provider rejects."""
    if builtin_name(tool):
        return tool
    if name == name_of(tool):
        if callable(tool) or hasattr(tool, "invoke"):
            return tool
        if isinstance(tool, dict) and _is_wire_shaped(tool):
            return tool
    spec = parse_tool(tool)
    schema = {"properties": {}, **spec.parameters, "type": "object"}
    if isinstance(tool, Mapping) and "input_schema" in tool:
        kept = without(dict(tool), *_ROUTING_KEYS)
        return kept | {"name": name, "description": spec.description, "input_schema": schema}
    function = {"name": name, "description": spec.description, "parameters": schema}
    if (strict := extra(extra(tool, "function") or tool, "strict")) is not None:
        function["strict"] = strict
    return function  # not in OpenAI's envelope, on which LangChain would ignore `strict=True`


def _is_wire_shaped(tool: dict[str, Any]) -> bool:
    function = tool.get("function", {})
    if any(key in tool or key in function for key in _ROUTING_KEYS):
        return False
    if "input_schema" in tool:
        return "description" in tool
    return tool.get("type") == "custom" or "parameters" in function


def with_cache_marker(sent: list[Any], known: Iterable[Any]) -> list[Any]:
    """Anthropic caches up to the marked tool, so the marker goes to the last one loaded."""
    loaded = [tool for tool in sent if extra(tool, "input_schema") and not extra(tool, "defer_loading")]
    marker = next(filter(None, (extra(tool, "cache_control") for tool in known)), None) if loaded else None
    return move_marker(sent, marker)


class Aliases:
    """Providers reject a name such as `math.add`. The model sees `math_add`; the caller never does."""

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._real: dict[str, str] = {}

    def outward(self, name: str) -> str:
        alias = portable_name(name)
        if alias == name:
            return name
        in_catalog = self._binding.forbids(alias) or self._binding.permitted_tool(alias) is not None
        if in_catalog or self._real.get(alias, name) != name:
            [alias] = unique_names([("", name)], reserved=[alias])
        self._real[alias] = name
        return alias

    def inward(self, alias: str) -> str:
        return self._real.get(alias, alias)

    def in_choice(self, choice: Any) -> Any:
        if isinstance(choice, dict):
            return {key: self.in_choice(value) for key, value in choice.items()}
        if isinstance(choice, list):
            return [self.in_choice(value) for value in choice]
        return self.outward(choice) if choice in self._real.values() else choice

    def in_text(self, text: str) -> str:
        for name in sorted(self._binding.selection.names, key=len, reverse=True):
            text = text.replace(name, self.outward(name))
        return text
