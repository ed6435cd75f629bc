"""A request's tools: which are routed, which pass through, and the list that is sent."""

from collections.abc import Callable
from typing import Any

from toolsift.errors import CatalogError
from toolsift.integrations.binding import Binding
from toolsift.integrations.definitions import function_of, is_strict, without_catalog_keys
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json, without
from toolsift.tools.builtins import builtin_name


class Toolbox:
    def __init__(
        self, routing: Routing, body: Json, is_native: Callable[[Json], bool], define: Callable[[Json, bool], Json]
    ) -> None:
        self._routing, self._is_native, self._define = routing, is_native, define
        catalog = routing.router.turn(()).catalog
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
        ending = [*catalog.tools[-1:], *catalog.builtins, *given]
        self.marker: Any = next(
            (tool["cache_control"] for tool in reversed(ending) if type(tool) is dict and tool.get("cache_control")),
            None,
        )

    def listed(self, binding: Binding) -> list[Json]:
        selection, permits = binding.selection, self._routing.permits
        tools = [self.native(tool, name, binding) for tool, name in zip(selection.tools, selection.names, strict=True)]
        if search := binding.search_tool:
            tools.append(self._define(search, False))
        waiting = {name for name in self.deferred_names if name not in selection.names and permits(name)}
        return [*filter(None, tools), *(tool for tool in self._deferred if str(tool.get("name")) in waiting)]

    def native(self, tool: Any, name: str, binding: Binding) -> Json:
        """The caller's own dict, if the provider takes it as it is."""
        if builtin_name(tool):
            return dict(tool)
        if isinstance(tool, dict) and self._is_native(tool):
            return without_catalog_keys(without(tool, "defer_loading") if tool.get("defer_loading") else tool)
        return self._define(function_of(binding.spec(name)), is_strict(tool) is True)
