"""Which tools a request may declare, and which of the model's calls reach the caller."""

from collections.abc import Iterable
from typing import Any

from toolsift.errors import SelectionError
from toolsift.integrations.binding import Binding
from toolsift.integrations.providers.aliases import Aliases
from toolsift.integrations.providers.definitions import CALL_KINDS
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import field, plain
from toolsift.tools.builtins import builtin_name


class Guard:
    """Judging can block, as `Permissions` does."""

    def __init__(self, routing: Routing) -> None:
        self._permissions, self._catalog = routing.permissions, routing.router.catalog
        self.restricted = routing.permissions.restricted
        self.aliases = Aliases({})
        self.binding: Binding | None = None
        self.inline = False
        """Whether the request holds changes of tools that the caller did not write."""
        self.offered: set[str] = set()
        """The permitted tools that the request declares."""
        self.removed: set[str] = set()
        self._verdicts: dict[tuple[str, str | None], bool] = {}

    @property
    def search_name(self) -> str | None:
        return self.binding.search_name if self.binding and self.binding.recover else None

    def declared(self, tool: Any) -> Any:
        """The tool, a namespace less its forbidden members, or None."""
        tool = plain(tool)
        name = name_of(tool)
        if builtin_name(tool):
            kept = self._permissions.permitted_builtin(tool)
        else:
            kept = tool if self._permissions.permits(name, self._own_name(name)) else None
        (self.removed if kept is None else self.offered).add(name)
        return kept

    def permitted(self, tools: Iterable[Any]) -> list[Any]:
        return [kept for kept in map(self.declared, tools) if kept is not None]

    def hides(self, name: str, namespace: str | None = None) -> bool:
        """Of a call, as the model spelled it."""
        if namespace and namespace != name:  # a deferred function stands in a namespace of its own name
            return not self._permits(f"{namespace}.{name}", name)
        name = self.aliases.inward(name)
        return name == self.search_name or not self._permits(name)

    def hides_builtin(self, kind: str) -> bool:
        """Of a call that names only the kind of its tool: `computer` for a `computer_use_preview`, say."""
        if not self.restricted or kind in self.offered or kind in map(CALL_KINDS.get, self.offered):
            return False
        if kind.endswith("_toolset") and any(name.startswith(kind) for name in self.offered):
            return False
        return any(name.startswith(kind) for name in self.removed) or not self._permissions.permitted_builtin(
            {"type": kind}
        )

    def passes_early(self, name: str, *, whole: bool) -> bool:
        """Whether a streamed call can be forwarded before it ends. Unless `whole`, more of its name may follow."""
        if self.restricted or self.aliases.inward(name) not in self.offered:
            return False
        others = map(self.aliases.outward, [*self.offered, self.search_name or ""])
        return whole or not any(other != name and other.startswith(name) for other in others)

    def _permits(self, name: str, own_name: str | None = None) -> bool:
        """Asked once, so that a stream and its last event agree."""
        if self.restricted and (name, own_name) not in self._verdicts:
            if self.binding and own_name is None:
                verdict = self.binding.permits(name)
            else:
                try:
                    verdict = self._permissions.permits(name, own_name or self._own_name(name))
                except SelectionError:
                    verdict = False
            self._verdicts[name, own_name] = verdict
        return self._verdicts.get((name, own_name), True)

    def _own_name(self, name: str) -> str:
        row = self._catalog.rows.get(name)
        return name if row is None else self._catalog.specs[row].own_name


def name_of(tool: Any) -> str:
    return builtin_name(tool) or str(field(field(tool, "function") or field(tool, "custom") or tool, "name"))
