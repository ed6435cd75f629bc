"""Small operations on the JSON of requests and replies. None changes its argument."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic_core import from_json

Json = dict[str, Any]


class Call(NamedTuple):
    id: str
    name: str
    arguments: Any


def field(item: Any, key: str) -> Any:
    """An SDK's request may hold its own response objects among the dicts."""
    return item.get(key) if isinstance(item, dict | Mapping) else getattr(item, "__dict__", {}).get(key)


def parts(item: Any) -> list[Any]:
    content = field(item, "content")
    return content if isinstance(content, list) else []


def without(item: Json, *keys: str) -> Json:
    return {key: value for key, value in item.items() if key not in keys} if item.keys() & keys else item


def changed(item: Json, **values: Any) -> Json:
    """`item` itself if it has these values, so that an event that needs no change keeps its bytes."""
    return item if all(item.get(key) == value for key, value in values.items()) else item | values


def parse_object(text: str | bytes | None) -> Json | None:
    try:
        value = from_json(text or "")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def add_usage(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: add_usage(first.get(key), second.get(key)) for key in first | second}
    if isinstance(first, int | float | list) and second is not None and not isinstance(first, bool):
        return first + second
    return first if second is None else second
