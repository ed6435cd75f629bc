"""The tools that a Messages history names: in search results, and in the caller's own changes of tools."""

from collections.abc import Collection, Iterator
from typing import Any

from toolsift.integrations.values import field, parts, plain
from toolsift.integrations.wire.guard import name_of


def references(messages: list[Any]) -> Iterator[str]:
    for message in messages:
        for block in parts(message):
            found = field(field(block, "content"), "tool_references") or []
            yield from filter(None, map(_referent, (block, *parts(block), *found)))


def definitions(messages: list[Any]) -> list[Any]:
    changes = (block for message in messages if field(message, "role") == "system" for block in parts(message))
    return [definition for block in changes if (definition := field(field(block, "tool"), "definition"))]


def without_references(messages: list[Any], names: Collection[str]) -> list[Any]:
    """Less each block that names or defines one of these, and each message that this empties."""
    if not names:
        return messages
    kept = [_without(message, names) for message in messages]
    return [message for message, given in zip(kept, messages, strict=True) if parts(message) or not parts(given)]


def _referent(item: Any) -> str | None:
    """The tool that a `tool_reference` names, or a `tool_addition` or `tool_removal` that holds one."""
    item = field(item, "tool") or item
    if field(item, "type") == "tool_definition":
        return name_of(field(item, "definition"))
    name = field(item, "tool_name") or field(item, "name")
    return name if field(item, "type") == "tool_reference" and isinstance(name, str) else None


def _without(value: Any, names: Collection[str]) -> Any:
    value = plain(value)
    if isinstance(value, list):
        return [_without(item, names) for item in value if _referent(item) not in names]
    if isinstance(value, dict):
        return value | {key: _without(value[key], names) for key in value.keys() & {"content", "tool_references"}}
    return value
