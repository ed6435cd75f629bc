"""Server-sent events, with their bytes kept so that most can be forwarded as they came."""

import codecs
import re
from typing import NamedTuple

from toolsift.integrations.values import Json, dumps, parse_object

_END = re.compile(rb"\r?\n\r?\n|\r\r")


class Event(NamedTuple):
    raw: bytes
    data: Json | None

    @classmethod
    def parse(cls, raw: bytes) -> "Event":
        lines = raw.removeprefix(codecs.BOM_UTF8).splitlines()
        return cls(raw, parse_object(b"\n".join(line[5:] for line in lines if line.startswith(b"data:"))))

    @property
    def unreadable(self) -> bool:
        """Whether it holds JSON that is not one event's data."""
        return self.data is None and any(b"{" in line for line in self.raw.splitlines() if line[:1] != b":")

    def carrying(self, data: Json) -> "Event":
        return self if data is self.data else Event.of(data)

    @classmethod
    def of(cls, data: Json) -> "Event":
        name = b"event: %s\n" % dumps(data["type"]).strip(b'"') if "type" in data else b""
        return cls(b"%sdata: %s\n\n" % (name, dumps(data)), data)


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
        """Some servers do not end their last event."""
        return [Event.parse(bytes(self._pending).rstrip() + b"\n\n")] if self._pending.strip() else []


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
