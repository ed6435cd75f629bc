"""Providers reject a name such as `math.add`. The model sees `math_add`; the caller never does."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from operator import is_
from typing import Any

from pydantic import BaseModel

# What providers and frameworks nest definitions, calls and references in. Arguments and schemas are never entered.
_HOLDERS = {"tools", "tool_choice", "allowed_tools", "function", "custom", "tool", "tool_references", "tool_calls"}
_HOLDERS |= {"choices", "message", "delta", "response", "output", "item", "content", "content_block", "parts", "part"}
_HOLDERS |= {"definition", "add", "remove", "replace"}
_OTHER_OWNERS = ("namespace", "server_label", "server_name")


class Aliases:
    """`outward` and `inward` respell a name, or the names in messages, tools, choices, replies and events."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self.real = {alias: name for name, alias in aliases.items()}
        self.outward, self.inward = partial(_respelled, aliases), partial(_respelled, self.real)


def _respelled(spellings: Mapping[str, str], value: Any) -> Any:
    if isinstance(value, str):
        return spellings.get(value, value)
    return _walk(value, spellings) if spellings else value


def _walk(value: Any, spellings: Mapping[str, str]) -> Any:
    """Copies only what changes, so an event that names no such tool keeps its bytes."""
    if isinstance(value, list | tuple):
        items = [_walk(item, spellings) for item in value]
        return value if all(map(is_, items, value)) else items
    fields = _fields(value)
    update = {key: _walk(fields[key], spellings) for key in fields.keys() & _HOLDERS}
    if not any(map(fields.get, _OTHER_OWNERS)):
        names = {key: fields[key] for key in ("name", "tool_name") if isinstance(fields.get(key), str)}
        update |= {key: spellings.get(name, name) for key, name in names.items()}
    if all(new is fields[key] for key, new in update.items()):
        return value
    if isinstance(value, BaseModel):
        return value.model_copy(update=update)
    value = copy(value)
    _fields(value).update(update)
    return value


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseModel):
        return vars(value) | (value.model_extra or {})  # with the fields that an SDK does not know yet
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})
