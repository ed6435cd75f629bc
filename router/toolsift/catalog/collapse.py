"""Fit a huge schema into a budget. The result accepts all that the schema does, since it only leaves things out."""

import heapq
import re
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import orjson

from toolsift.catalog.refs import Schema, ref_of

NOTE = "Some nested fields are not shown. They are accepted all the same."

# Parts are added in the order of their distance from the root, which is the sum of these.
REQUIRED_FIELD, OPTIONAL_FIELD, UNWANTED_FIELD = 0.2, 1.0, 3.0
CONSTRAINTS, TOP_DESCRIPTION, NESTED_DESCRIPTION, LONG_DESCRIPTION = 0.1, 0.3, 1.3, 3.0
BYTES_A_STEP = 500  # an enum of hundreds waits for the fields beside it

BRIEF, LONG = 140, 600  # characters
_UNWANTED = re.compile(r"(?i)^\W*deprecated|read-only\.|populated by the system\.")
# Each holds by itself, whatever is left out beside it. `not`, `if` and `additionalProperties: false` do not.
_CONSTRAINTS = ["enum", "const", "format", "pattern", "default", "minimum", "maximum", "exclusiveMinimum"]
_CONSTRAINTS += ["exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"]


def collapse(schema: Schema, budget: int) -> Schema:
    """In about `budget` bytes, and with no `$ref`. Every top-level parameter stays, even if that takes more."""
    return _Outline(schema.get("$defs", {}), budget).draw(schema)


def shortened(text: str, limit: int) -> str:
    """As many whole sentences as fit, or else as many words."""
    text = " ".join(text.split())
    if len(text) <= limit:
        return text
    sentences = re.match(r".{20,}[.!?。](?=\s)", text[: limit + 1])
    return sentences[0] if sentences else text[:limit].rsplit(" ", 1)[0] + "..."


class _Outline:
    def __init__(self, definitions: Schema, budget: int) -> None:
        self._definitions, self._left = definitions, budget
        self._waiting: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()

    def draw(self, schema: Schema) -> Schema:
        fields = {name: self._parts([field]) for name, field in schema["properties"].items()}
        properties = {name: self._stub(parts) for name, parts in fields.items()}
        root = {"type": "object", "description": NOTE, "properties": properties, "required": schema["required"]}
        self._left -= len(orjson.dumps(root))
        for name, parts in fields.items():
            self._plan(properties[name], parts, _distance(parts, name in schema["required"]), TOP_DESCRIPTION)
        while self._waiting and self._left > 0:
            heapq.heappop(self._waiting)[2]()
        return root

    def _parts(self, schemas: list[Any]) -> list[Schema]:
        """What a value must satisfy all of, with `$ref` and `allOf` opened."""
        parts, seen = [], set()
        for schema in (waiting := list(schemas)):
            if isinstance(schema, dict):
                parts.append(schema)
                waiting += schema["allOf"] if isinstance(schema.get("allOf"), list) else []
                if (ref := ref_of(schema)) and ref not in seen:
                    seen.add(ref)
                    waiting.append(self._definitions[ref.rpartition("/")[2]])
        return parts

    def _items(self, parts: list[Schema]) -> list[Schema]:
        return self._parts([part.get("items") for part in parts if "prefixItems" not in part])

    def _stub(self, parts: list[Schema], levels: int = 3) -> Schema:
        stub = next(({"type": part["type"]} for part in parts if "type" in part), {})
        if "array" in str(stub.get("type")):  # providers refuse an array with no `items`
            stub["items"] = self._stub(self._items(parts), levels - 1) if levels else {}
        return stub

    def _later(self, distance: float, step: Callable[[], object]) -> None:
        heapq.heappush(self._waiting, (distance, next(self._order), step))

    def _set(self, node: Schema, key: str, value: Any) -> bool:
        """If there is room."""
        before = len(orjson.dumps({key: node[key]})) if key in node else 1
        if (cost := len(orjson.dumps({key: value})) - before) > self._left:
            return False
        node[key], self._left = value, self._left - cost
        return True

    def _set_later(self, distance: float, node: Schema, key: str, value: Any) -> None:
        self._later(distance + len(orjson.dumps(value)) / BYTES_A_STEP, lambda: self._set(node, key, value))

    def _plan(self, node: Schema, parts: list[Schema], distance: float, describing: float = NESTED_DESCRIPTION) -> None:
        """Queue all that could be added to a stub."""
        if text := _description(parts):
            self._set_later(distance + describing, node, "description", shortened(text, BRIEF))
            self._set_later(distance + LONG_DESCRIPTION, node, "description", shortened(text, LONG))
        for key, value in {key: part[key] for part in parts for key in _CONSTRAINTS if key in part}.items():
            if key != "default" or value:
                self._set_later(distance + CONSTRAINTS, node, key, value)
        if "items" in node:
            self._plan(node["items"], self._items(parts), distance, LONG_DESCRIPTION)
        self._plan_fields(node, parts, distance)
        for part in parts:
            if isinstance(options := part.get("anyOf") or part.get("oneOf"), list):
                self._later(distance + REQUIRED_FIELD, partial(self._add_options, node, options, distance))
                break
        if len(parts) == 1 and not parts[0].keys() & {"properties", "patternProperties"}:  # a map
            values = self._parts([parts[0].get("additionalProperties")])
            if stub := self._stub(values):
                self._later(distance + OPTIONAL_FIELD, lambda: self._add_values(node, stub, values, distance))

    def _plan_fields(self, node: Schema, parts: list[Schema], distance: float) -> None:
        required = [name for part in parts for name in part.get("required", ())]
        fields: dict[str, list[Any]] = {}
        for part in parts:
            for name, field in part["properties"].items() if isinstance(part.get("properties"), dict) else ():
                fields.setdefault(name, []).append(field)
        for name, schemas in fields.items():
            inner, needed = self._parts(schemas), name in required
            away = distance + _distance(inner, needed)
            self._later(away, partial(self._add_field, node, name, inner, needed, away))

    def _add_field(self, node: Schema, name: str, parts: list[Schema], needed: bool, distance: float) -> None:
        stub = self._stub(parts)
        if self._set(node, "properties", node.get("properties", {}) | {name: stub}):
            if needed:
                self._set(node, "required", [*node.get("required", ()), name])
            self._plan(stub, parts, distance)

    def _add_options(self, node: Schema, options: list[Any], distance: float) -> None:
        """As `anyOf`: once details are left out, a value may fit several."""
        every = [self._parts([option]) for option in options]
        if self._set(node, "anyOf", stubs := [self._stub(parts) for parts in every]):
            for stub, parts in zip(stubs, every, strict=True):
                self._plan(stub, parts, distance + REQUIRED_FIELD)

    def _add_values(self, node: Schema, stub: Schema, parts: list[Schema], distance: float) -> None:
        if self._set(node, "additionalProperties", stub):
            self._plan(stub, parts, distance + OPTIONAL_FIELD)


def _description(parts: list[Schema]) -> str:
    return next((part["description"] for part in parts if isinstance(part.get("description"), str)), "")


def _distance(parts: list[Schema], required: bool) -> float:
    if required:
        return REQUIRED_FIELD
    unwanted = any(part.get("deprecated") for part in parts) or _UNWANTED.search(_description(parts))
    return UNWANTED_FIELD if unwanted else OPTIONAL_FIELD
