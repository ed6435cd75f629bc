"""The caller's constraints on a selection: permissions, `tool_choice` and the cap."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from toolsift.errors import SelectionError
from toolsift.ranking.catalog import IndexedCatalog
from toolsift.ranking.scores import Mask
from toolsift.tools.patterns import check_known
from toolsift.tools.spec import builtin_name

Allow = Iterable[str] | Callable[[str], bool] | None


class Choice(NamedTuple):
    mode: Literal["auto", "none", "required"]
    names: tuple[str, ...] = ()
    """The tools that `tool_choice` names. A provider rejects a request that lacks one."""


def name_list(names: Any) -> list[str]:
    """One name is not a list of letters, and a tool stands for its name."""
    given = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(getattr(name, "name", getattr(name, "__name__", name)) for name in given))


def check_cap(max_tools: object, pins: Iterable[str]) -> None:
    if not isinstance(max_tools, int) or isinstance(max_tools, bool) or max_tools < 1:
        raise SelectionError(f"max_tools must be a whole number of at least 1, not {max_tools!r}.")
    if len(pins := list(pins)) > max_tools:
        raise SelectionError(
            f"{len(pins)} tools are pinned by always_include or tool_choice ({', '.join(pins)}), "
            f"but max_tools is {max_tools}. Pin fewer, or raise max_tools."
        )


def permitted_mask(allow: Allow, catalog: IndexedCatalog) -> Mask | None:
    if allow is None:
        return None
    if callable(allow):
        return np.fromiter(map(allow, catalog.names), np.bool_, len(catalog.names))
    mask = np.zeros(len(catalog.names), np.bool_)
    mask[[catalog.rows[name] for name in name_list(allow) if name in catalog.rows]] = True
    return mask


def parse_choice(tool_choice: Any, catalog: IndexedCatalog) -> Choice:
    """Reads LangChain's, OpenAI's and Anthropic's spellings."""
    match tool_choice:
        case None | False | "auto" | {"type": "auto"}:
            return Choice("auto")
        case "none" | {"type": "none"}:
            return Choice("none")
        case True | "required" | "any" | {"type": "any" | "required"}:
            return Choice("required")
        case {"allowed_tools": {"tools": [*tools]} as allowed} | ({"tools": [*tools]} as allowed):
            names = [name for tool in tools for name in parse_choice(tool, catalog).names]
            return Choice("required" if allowed.get("mode") == "required" else "auto", tuple(names))
        case str(name) | {"function": {"name": str(name)}} | {"custom": {"name": str(name)}} | {"name": str(name)}:
            namespaced = isinstance(tool_choice, Mapping) and tool_choice.keys() & {"namespace", "server_label"}
            if namespaced or name in map(builtin_name, catalog.builtins):
                return Choice("auto")
            check_known([name], catalog.rows, "tool_choice")
            return Choice("required", (name,))
        case {"type": str()} if catalog.builtins:
            return Choice("auto")
    raise SelectionError(
        f"tool_choice={reprlib.repr(tool_choice)} is not auto, none, required, any or the name of a tool."
    )
