"""A request that is not routed, but whose reply is read."""

from typing import Any

from toolsift.errors import SelectionError
from toolsift.integrations.aliases import Aliases, aliases_of
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json, changed, without
from toolsift.integrations.wire.exchange import Exchange
from toolsift.integrations.wire.guard import Guard

# Each list of tools, and the keys that are an error without it.
_LISTS = {"tools": ("tool_choice", "parallel_tool_calls"), "functions": ("function_call",)}


class Passage:
    """Runs like an `Exchange`, for one round. Only what the permissions forbid is taken out."""

    betas: tuple[str, ...] = ()
    has_work = False

    def __init__(self, routing: Routing, kind: type[Exchange], body: Json) -> None:
        guard = Guard(routing)
        self._body = _permitted(body, kind, guard) if guard.restricted else body
        self.replies = kind.splicer(guard, streaming=bool(body.get("stream")), single=True)

    @classmethod
    def of_stored(cls, routing: Routing, kind: type[Exchange], *, streaming: bool) -> "Passage":
        """For reading what an earlier request made, which may have respelled the catalog's names."""
        passage = cls(routing, kind, {"stream": streaming})
        passage.replies.guard.aliases = Aliases(aliases_of(routing.router.turn(()).catalog))
        return passage

    def request(self) -> Json:
        return self._body

    def repair(self, complaint: str) -> bool:
        return False

    def advance(self) -> bool:
        return False


def _permitted(body: Json, kind: type[Exchange], guard: Guard) -> Json:
    choices: list[Any] = [body.get("tool_choice"), body.get("function_call")]
    if isinstance(history := body.get(kind.history_key), list):
        body = changed(body, **{kind.history_key: kind.permitted_history(history, guard)})
    for key, dependent in _LISTS.items():
        if isinstance(tools := body.get(key), list) and tools:
            kept = guard.permitted(tools)
            body = changed(body, **{key: kept}) if kept else without(body, key, *dependent)
    for name in guard.removed:
        if repr(name) in repr(choices):
            raise SelectionError(f"tool_choice names {name!r}, which `allow` does not permit.")
    return body
