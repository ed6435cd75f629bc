"""Small operations on the JSON of requests and replies. None changes its argument."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

Json = dict[str, Any]

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19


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


def changed(item: Json, /, **values: Any) -> Json:
    """`item` itself if it has these values, so that an event that needs no change keeps its bytes."""
    return item if all(item.get(key) == value for key, value in values.items()) else item | values


def plain(item: Any) -> Any:
    """An SDK's response object as the dict that it stands for."""
    return item.to_dict() if hasattr(item, "to_dict") else item


def loads(data: bytes) -> Any:
    """orjson refuses a lone surrogate, and rounds an integer of over 64 bits."""
    if _LONG_NUMBER not in data.translate(_DIGITS_TO_ZERO):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(data)
    return json.loads(data)


def dumps(value: Any, default: Callable[[Any], Any] | None = None) -> bytes:
    try:
        return orjson.dumps(value, default)
    except orjson.JSONEncodeError:
        return json.dumps(value, default=default).encode()


def parse_object(text: str | bytes | None) -> Json | None:
    try:
        value = loads(text.encode(errors="surrogatepass") if isinstance(text, str) else text or b"")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def add_usage(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: add_usage(first.get(key), second.get(key)) for key in first | second}
    if isinstance(first, int | float | list) and second is not None and not isinstance(first, bool):
        return first + second
    return first if second is None else second
