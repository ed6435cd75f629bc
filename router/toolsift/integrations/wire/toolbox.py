"""A request's tools: which are routed, which pass through, and the list that is sent."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from toolsift.binding import Binding
from toolsift.catalog.spec import ToolSpec, builtin_name, parse_tool
from toolsift.errors import CatalogError
from toolsift.integrations.wire.values import Json, changed, field, without
from toolsift.rules import Allow, name_list

if TYPE_CHECKING:
    from toolsift.router import ToolRouter

_OUR_KEYS = ("group", "examples")


class Toolbox:
    def __init__(
        self,
        router: "ToolRouter",
        allow: Allow,
        body: Json,
        is_native: Callable[[Json], bool],
        define: Callable[[ToolSpec, bool], Json],
    ) -> None:
        self._allow, self._is_native, self._define = allow, is_native, define
        self._catalog = router.turn(()).catalog
        given = body.get("tools") or []
        if not isinstance(given, list):
            raise CatalogError("The request's tools must be a list.")
        # A deferred tool costs no prompt until the caller's own search loads it, so it is not routed.
        forced = repr(body.get("tool_choice"))
        self.routed: list[Any] = []
        self._deferred: list[Json] = []
        for tool in given:
            waits = type(tool) is dict and tool.get("defer_loading") and not builtin_name(tool)
            (self._deferred if waits and repr(tool.get("name")) not in forced else self.routed).append(tool)
        if not self.routed:  # so the caller has no search, and nothing else would load them
            self.routed, self._deferred = self._deferred, []
        ending = [*self._catalog.tools[-1:], *self._catalog.builtins, *given]
        self.marker: Any = next(
            (tool["cache_control"] for tool in reversed(ending) if type(tool) is dict and tool.get("cache_control")),
            None,
        )

    def listed(self, binding: Binding) -> list[Json]:
        selection = binding.selection
        tools = [self.native(tool, name) for tool, name in zip(selection.tools, selection.names, strict=True)]
        if binding.search_tool:
            tools.append(self.native(binding.search_tool, binding.search_name))
        tools += [tool for tool in self._deferred if tool.get("name") not in (*selection.names, binding.search_name)]
        return tools if self._allow is None else self._permitted(tools)

    def native(self, tool: Any, name: str) -> Json:
        """The caller's own dict, if the provider takes it as it is."""
        if not isinstance(tool, dict):
            row = self._catalog.rows.get(name)  # reading a function's signature again is slow
            known = row is not None and self._catalog.tools[row] is tool
            return self._defined(self._catalog.specs[row] if known and row is not None else parse_tool(tool), False)
        if builtin_name(tool):
            return tool
        if not self._is_native(tool):
            return self._defined(parse_tool(tool), bool(field(tool.get("function", tool), "strict")))
        tool = without(tool, *_OUR_KEYS, *(["defer_loading"] if tool.get("defer_loading") else []))
        return changed(tool, function=without(tool["function"], *_OUR_KEYS)) if "function" in tool else tool

    def _defined(self, spec: ToolSpec, strict: bool) -> Json:
        schema = {**spec.parameters, "type": "object", "properties": spec.parameters.get("properties") or {}}
        return self._define(replace(spec, parameters=schema), strict)

    def _permitted(self, tools: list[Json]) -> list[Json]:
        """Permissions also cover the functions that pass through: deferred ones, and those in a namespace."""
        permits = self._allow if callable(self._allow) else set(name_list(self._allow)).__contains__
        kept = []
        for tool in tools:
            if tool.get("type") == "namespace":
                members = [member for member in tool.get("tools") or [] if permits(field(member, "name"))]
                kept += [changed(tool, tools=members)] if members else []
            elif not tool.get("defer_loading") or builtin_name(tool) or permits(tool.get("name", "")):
                kept.append(tool)
        return kept


def move_marker(tools: list[Json], marker: Any) -> list[Json]:
    """The caller's last `cache_control` goes on the last loaded tool, so that it still covers the whole list."""
    if marker is None:
        return tools
    moved = [without(tool, "cache_control") if tool.get("cache_control") == marker else tool for tool in tools]
    last = max(at for at, tool in enumerate(moved) if not tool.get("defer_loading"))
    moved[last] = {**moved[last], "cache_control": moved[last].get("cache_control") or marker}
    return moved
