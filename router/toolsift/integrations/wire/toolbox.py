"""A request's tools: which are routed, which pass through, and the list that is sent."""

from collections.abc import Callable
from typing import Any

from toolsift.binding import Binding
from toolsift.catalog.spec import builtin_name, parse_tool
from toolsift.errors import CatalogError
from toolsift.integrations.definitions import function_of, without_catalog_keys
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json, changed, field, without


class Toolbox:
    def __init__(
        self, routing: Routing, body: Json, is_native: Callable[[Json], bool], define: Callable[[Json, bool], Json]
    ) -> None:
        self._routing, self._is_native, self._define = routing, is_native, define
        self._catalog = routing.router.turn(()).catalog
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
        self.deferred_names = {str(tool.get("name")) for tool in self._deferred}
        ending = [*self._catalog.tools[-1:], *self._catalog.builtins, *given]
        self.marker: Any = next(
            (tool["cache_control"] for tool in reversed(ending) if type(tool) is dict and tool.get("cache_control")),
            None,
        )

    def listed(self, binding: Binding) -> list[Json]:
        selection = binding.selection
        tools = [self.native(tool, name) for tool, name in zip(selection.tools, selection.names, strict=True)]
        if search := binding.search_tool:
            tools.append(self.native(search, binding.search_name))
        tools += [tool for tool in self._deferred if tool.get("name") not in selection.names]
        return tools if self._routing.allow is None else self._permitted(tools)

    def native(self, tool: Any, name: str) -> Json:
        """The caller's own dict, if the provider takes it as it is."""
        if not isinstance(tool, dict):
            catalog = self._catalog
            row = catalog.rows.get(name)  # reading a function's signature again is slow
            spec = catalog.specs[row] if row is not None and catalog.tools[row] is tool else parse_tool(tool)
            return self._define(function_of(spec), False)
        if builtin_name(tool):
            return tool
        if not self._is_native(tool):
            return self._define(function_of(parse_tool(tool)), bool(field(tool.get("function", tool), "strict")))
        return without_catalog_keys(without(tool, "defer_loading") if tool.get("defer_loading") else tool)

    def _permitted(self, tools: list[Json]) -> list[Json]:
        """Permissions also cover the functions that pass through: deferred ones, and those in a namespace."""
        permits, kept = self._routing.permits, []
        for tool in tools:
            if tool.get("type") == "namespace":
                members = [member for member in tool.get("tools") or [] if permits(field(member, "name"))]
                kept += [changed(tool, tools=members)] if members else []
            elif not tool.get("defer_loading") or builtin_name(tool) or permits(tool.get("name", "")):
                kept.append(tool)
        return kept
