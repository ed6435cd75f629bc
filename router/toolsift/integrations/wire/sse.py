"""Server-sent events, with their bytes kept so that most can be forwarded as they came."""

import re
from typing import NamedTuple

from pydantic_core import to_json

from toolsift.integrations.values import Json, parse_object

_END = re.compile(rb"\r?\n\r?\n")


class Event(NamedTuple):
    raw: bytes
    data: Json | None

    @classmethod
    def parse(cls, raw: bytes) -> "Event":
        return cls(raw, parse_object(b"\n".join(line[5:] for line in raw.splitlines() if line.startswith(b"data:"))))

    def carrying(self, data: Json | None) -> bytes:
        if data is self.data:
            return self.raw
        return b"" if data is None else encode(data)


def encode(data: Json) -> bytes:
    name = b"event: %s\n" % data["type"].encode() if "type" in data else b""
    return b"%sdata: %s\n\n" % (name, to_json(data))


class Splitter:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        searched = max(len(self._pending) - 3, 0)
        self._pending += chunk
        events, start = [], 0
        for end in [match.end() for match in _END.finditer(self._pending, searched)]:
            events.append(Event.parse(bytes(self._pending[start:end])))
            start = end
        del self._pending[:start]
        return events

    def rest(self) -> list[Event]:
        return [Event.parse(bytes(self._pending))] if self._pending else []


class Fragments:
    """Gathers streamed text into the fields of a reply, in linear time."""

    def __init__(self) -> None:
        self._fields: dict[tuple[int, str], tuple[Json, list[str]]] = {}

    def add(self, target: Json, key: str, text: str) -> None:
        self._fields.setdefault((id(target), key), (target, [target.get(key) or ""]))[1].append(text)

    def join(self) -> None:
        for (_, key), (target, texts) in self._fields.items():
            target[key] = "".join(texts)
        self._fields.clear()
