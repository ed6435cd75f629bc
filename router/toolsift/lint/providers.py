"""What makes a provider refuse a whole request. Each check yields (rule, message)."""

from collections.abc import Iterator
from typing import Any

from toolsift.catalog.refs import ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS, TYPES, Schema, pointed_at
from toolsift.lint.parameters import listed
from toolsift.tools.names import PORTABLE_PARAMETER

_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum")
_BOUNDS = {
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
}
_NAMING = SCHEMA_MAPS | {"$defs", "definitions"}
_NESTING = ONE_SCHEMA | SCHEMA_LISTS | _NAMING


def check_providers(schema: Schema, *, strict: bool) -> Iterator[tuple[str, str]]:
    if names := [name for name in schema.get("properties") or () if not PORTABLE_PARAMETER.fullmatch(name)]:
        yield "invalid-parameter-name", f"Anthropic refuses {listed(names)}"
    nodes = list(_subschemas(schema, ""))
    faults = [f"`{key}` at the top level" for key in _NOT_AT_THE_TOP if key in schema]
    faults += ['no "type": "object" at the top level'] if schema and "type" not in schema else []
    faults += [f"{fault} at {_place(path)}" for path, node in nodes for fault in _faults(node, schema)]
    if faults:
        yield "invalid-schema", _summed_up(faults)
    if strict and (faults := [f"{fault} at {_place(path)}" for path, node in nodes for fault in _strict_faults(node)]):
        yield "invalid-strict-schema", _summed_up(faults)


def _faults(node: Schema, root: Schema) -> Iterator[str]:
    kinds = _kinds(node)
    yield from (f"the unknown type {kind!r:.40}" for kind in kinds if kind not in TYPES)
    if "array" in kinds and "items" not in node:
        yield "an array with no `items`"
    for key in ("required", "enum"):
        if not isinstance(node.get(key, []), list) or (key == "enum" and node.get(key) == []):
            yield f"`{key}` is not a list of values"
    if not _BOUNDS.isdisjoint(node):
        yield from (
            f"`{key}` is not a number" for key in node if key in _BOUNDS and type(node[key]) not in (int, float)
        )
    if not isinstance(node.get("properties", {}), dict):
        yield "`properties` is not an object"
    if "$ref" in node and not _resolves(str(node["$ref"]), root):
        yield "a `$ref` that leads to nothing in the tool"


def _strict_faults(node: Schema) -> Iterator[str]:
    if "object" in _kinds(node) and node.get("additionalProperties") is not False:
        yield 'no "additionalProperties": false'
    required = node["required"] if isinstance(node.get("required"), list) else []
    properties = node["properties"] if isinstance(node.get("properties"), dict) else {}
    if optional := [name for name in properties if name not in required]:
        yield f"optional {listed(optional)}"


def _kinds(node: Schema) -> list[str]:
    """In lower case, since Gemini writes STRING."""
    kind = node.get("type", [])
    return [str(each).lower() for each in kind] if isinstance(kind, list) else [str(kind).lower()]


def _resolves(ref: str, root: Schema) -> bool:
    if not ref.startswith("#/"):
        return ref.startswith("#")  # the root, or an anchor
    try:
        pointed_at(root, ref[1:])
    except (LookupError, ValueError, TypeError):
        return False
    return True


def _subschemas(node: Any, path: str) -> Iterator[tuple[str, Schema]]:
    if not isinstance(node, dict):
        return
    yield path, node
    for key in (key for key in node if key in _NESTING):
        value = node[key]
        if key in _NAMING:
            for name, inner in value.items() if isinstance(value, dict) else ():
                yield from _subschemas(inner, f"{path}.{name}")
        else:
            for inner in value if isinstance(value, list) else [value]:
                yield from _subschemas(inner, path)


def _place(path: str) -> str:
    return f"`{path[1:]}`" if path else "the top level"


def _summed_up(faults: list[str]) -> str:
    return "; ".join(faults[:3]) + (f"; and {len(faults) - 3:,} more" if len(faults) > 3 else "")
