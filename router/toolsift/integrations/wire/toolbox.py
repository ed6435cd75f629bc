"""A request's tools: which are routed, which pass through, and the list that is sent."""

from collections.abc import Callable, Sequence
from typing import Any

from toolsift.errors import CatalogError
from toolsift.integrations.binding import Binding
from toolsift.integrations.providers.definitions import function_of, is_control_tool, is_strict, without_catalog_keys
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json, without
from toolsift.integrations.wire.guard import Guard, name_of
from toolsift.tools.builtins import builtin_name


class Toolbox:
    def __init__(
        self,
        routing: Routing,
        body: Json,
        guard: Guard,
        is_native: Callable[[Json], bool],
        define: Callable[[Json, bool], Json],
    ) -> None:
        self._is_native, self._define = is_native, define
        given = body.get("tools") or []
        if not isinstance(given, list):
            raise CatalogError("The request's tools must be a list.")
        # A deferred tool costs no prompt until the caller's own search loads it, so it is not routed.
        forced = repr(body.get("tool_choice"))
        self.routed: list[Any] = []
        deferred: list[Json] = []
        for tool in given:
            waits = type(tool) is dict and tool.get("defer_loading") and not builtin_name(tool)
            (deferred if waits and repr(tool.get("name")) not in forced else self.routed).append(tool)
        if not self.routed:  # so the caller has no search, and nothing else would load them
            self.routed, deferred = deferred, []
        self._deferred = guard.permitted(deferred)
        self.control_names = [name_of(tool) for tool in self.routed if is_control_tool(tool)]
        ending = [*routing.router.last_tools, *given]
        self.marker: Any = next(
            (tool["cache_control"] for tool in reversed(ending) if type(tool) is dict and tool.get("cache_control")),
            None,
        )

    def listed(self, binding: Binding, routed: Sequence[str] | None = None) -> list[Json]:
        """With the `routed` tools, if given, in place of those that are bound now."""
        selection = binding.selection
        named = list(zip(selection.tools, selection.names, strict=True))
        if routed is not None:
            named = [*((binding.permitted_tool(name), name) for name in routed), *named[len(selection.hits) :]]
        tools = [self.native(tool, name, binding) for tool, name in named]
        if search := binding.search_tool:
            tools.append(self._define(search, False))
        return [*tools, *(tool for tool in self._deferred if name_of(tool) not in selection.names)]

    def defined(self, name: str, binding: Binding) -> Json:
        return self.native(binding.permitted_tool(name), name, binding)

    def native(self, tool: Any, name: str, binding: Binding) -> Json:
        """The caller's own dict, if the provider takes it as it is."""
        if builtin_name(tool):
            return dict(tool)
        if isinstance(tool, dict) and self._is_native(tool):
            return without_catalog_keys(without(tool, "defer_loading") if tool.get("defer_loading") else tool)
        return self._define(function_of(binding.spec(name)), is_strict(tool) is True)
