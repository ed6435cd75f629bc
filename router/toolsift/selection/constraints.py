"""The caller's constraints on a selection: `tool_choice` and the cap."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from toolsift.errors import SelectionError
from toolsift.ranking.catalog import IndexedCatalog
from toolsift.tools.builtins import builtin_name


class Choice(NamedTuple):
    mode: Literal["auto", "none", "required"]
    names: tuple[str, ...] = ()
    """The tools that `tool_choice` names. A provider rejects a request that lacks one."""


def check_limit(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise SelectionError(f"{name} must be a whole number of at least 1, not {value!r}.")


def check_pins(pins: Sequence[str], max_tools: int, available: int) -> None:
    if len(pins) > max_tools or available > len(pins) == max_tools:
        raise SelectionError(
            f"{len(pins)} tools are pinned ({', '.join(pins[:20])}) and max_tools is {max_tools}, "
            "which leaves no room for any other. Pin fewer, or raise max_tools."
        )


def parse_choice(tool_choice: Any, catalog: IndexedCatalog, builtins: Sequence[Any]) -> Choice:
    """Reads LangChain's, OpenAI's and Anthropic's spellings."""
    match tool_choice:
        case None | False | "auto" | {"type": "auto"}:
            return Choice("auto")
        case "none" | {"type": "none"}:
            return Choice("none")
        case True | "required" | "any" | {"type": "any" | "required"}:
            return Choice("required")
        case {"allowed_tools": {"tools": [*tools]} as allowed} | ({"tools": [*tools]} as allowed):
            names = [name for tool in tools for name in parse_choice(tool, catalog, builtins).names]
            return Choice("required" if allowed.get("mode") == "required" else "auto", tuple(names))
        case str(name) | {"function": {"name": str(name)}} | {"custom": {"name": str(name)}} | {"name": str(name)}:
            namespaced = isinstance(tool_choice, Mapping) and tool_choice.keys() & {"namespace", "server_label"}
            if namespaced or name in map(builtin_name, builtins):
                return Choice("auto")
            return Choice("required", (catalog.resolve(name, "tool_choice"),))
        case {"type": str()} if builtins:
            return Choice("auto")
    raise SelectionError(
        f"tool_choice={reprlib.repr(tool_choice)} is not auto, none, required, any or the name of a tool."
    )
