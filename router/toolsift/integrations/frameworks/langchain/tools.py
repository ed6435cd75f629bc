"""Catalog tools, in a form that a LangChain chat model binds and its provider accepts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableBinding
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function

from toolsift.integrations.providers.aliases import Aliases
from toolsift.integrations.providers.definitions import function_of, is_control_tool, is_strict, without_catalog_keys
from toolsift.integrations.values import field, without
from toolsift.tools.builtins import builtin_name
from toolsift.tools.spec import parse_tool

TOOL_KEYS = ("tools", "tool_choice", "parallel_tool_calls", "strict")


def name_of(tool: Any) -> str:
    return tool.name if isinstance(tool, BaseTool) else builtin_name(tool) or parse_tool(tool).name


def own_name_of(tool: Any) -> str:
    """Only a loader renames a tool, and loaders give dicts."""
    return (tool.get("original_name") if isinstance(tool, Mapping) else None) or name_of(tool)


def extra(tool: Any, key: str) -> Any:
    """A provider's option on a tool, such as `cache_control`."""
    options = tool if isinstance(tool, Mapping) else getattr(tool, "extras", None)
    return options.get(key) if isinstance(options, Mapping) else None


def is_answer_format(tool: Any) -> bool:
    """`create_agent` asks for a structured answer through a tool with no function."""
    return isinstance(tool, StructuredTool) and tool.func is None and tool.coroutine is None


def steers_agent(tool: Any) -> bool:
    """A schema is slow to read, so only a tool that looks the part is parsed."""
    return is_control_tool(tool) and not builtin_name(tool) and is_control_tool(function_of(parse_tool(tool)))


def bind_tools(model: Any, tools: Sequence[Any], **options: Any) -> Any:
    """Providers refuse `tools: []`, but `bind_tools` must still convert options such as `response_format`."""
    if tools:
        return model.bind_tools(tools, **options)
    options = without(options, "tool_choice", "parallel_tool_calls")
    bound = model.bind_tools([], **options) if options else model
    if isinstance(bound, RunnableBinding):
        return bound.model_copy(update={"kwargs": without(dict(bound.kwargs), *TOOL_KEYS)})
    return bound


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
    marker = next(filter(None, (extra(tool, "cache_control") for tool in known if not builtin_name(tool))), None)
    loaded = [at for at, tool in enumerate(sent) if not builtin_name(tool) and not extra(tool, "defer_loading")]
    if not marker or not loaded:
        return sent
    return [_marked(tool, marker if at == loaded[-1] else None) for at, tool in enumerate(sent)]


def _marked(tool: Any, marker: Any) -> Any:
    if builtin_name(tool) or extra(tool, "cache_control") == marker:
        return tool
    option = {"cache_control": marker} if marker else {}
    if isinstance(tool, BaseTool):
        return tool.model_copy(update={"extras": without(tool.extras or {}, "cache_control") | option})
    if not extra(tool, "input_schema"):  # LangChain keeps the marker only on a dict in Anthropic's shape
        function = convert_to_openai_function(field(tool, "function") or tool)
        tool = without(function, "parameters") | {"input_schema": function["parameters"]}
    return without(tool, "cache_control") | option
