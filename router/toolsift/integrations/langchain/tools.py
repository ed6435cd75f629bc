"""Catalog tools, in a form that a LangChain chat model binds and its provider accepts."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from toolsift.integrations.aliases import Aliases
from toolsift.integrations.binding import Binding
from toolsift.integrations.definitions import function_of, is_strict, move_marker, without_catalog_keys
from toolsift.integrations.values import field
from toolsift.tools.builtins import builtin_name
from toolsift.tools.spec import parse_tool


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


def bindable(tool: Any) -> Any:
    """The tool itself, unless LangChain would lose part of it or pass on what a provider rejects."""
    if builtin_name(tool) or callable(tool) or hasattr(tool, "invoke"):
        return tool
    function = function_of(parse_tool(tool))
    if isinstance(tool, Mapping) and "input_schema" in tool:
        schema = function.pop("parameters")
        return without_catalog_keys(dict(tool)) | function | {"input_schema": schema}
    if field(tool, "type") == "custom" or field(field(field(tool, "function"), "parameters"), "type") == "object":
        return without_catalog_keys(dict(tool))
    if (strict := is_strict(tool)) is not None:
        function["strict"] = strict
    return function  # not in OpenAI's envelope, on which LangChain would ignore `strict=True`


def respelled(tool: Any, name: str, aliases: Aliases) -> Any:
    """A function or a class has no name that a copy could change, so it goes as its definition."""
    if aliases.outward(name) == name:
        return tool
    return aliases.outward(tool if isinstance(tool, dict | BaseTool) else function_of(parse_tool(tool)))


def with_cache_marker(sent: list[Any], known: Iterable[Any]) -> list[Any]:
    """Anthropic caches up to the marked tool, so the marker goes to the last one loaded."""
    loaded = [tool for tool in sent if extra(tool, "input_schema") and not extra(tool, "defer_loading")]
    marker = next(filter(None, (extra(tool, "cache_control") for tool in known)), None) if loaded else None
    return move_marker(sent, marker)
