"""Turn the schemas of an OpenAPI description into JSON Schemas that stand alone."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import orjson

from toolsift.catalog.files import SUFFIXES, read_documents, suffix
from toolsift.errors import CatalogError

MAX_INLINE_BYTES = 3000
MAX_INLINE_REFS = 6
MAX_EXPANDED_BYTES = 256 * 2**20

ONE_SCHEMA = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
ONE_SCHEMA |= {"additionalItems", "unevaluatedItems", "unevaluatedProperties", "contentSchema"}
SCHEMA_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems", "items"}
SCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas"}
DROPPED = {"$defs", "definitions", "$id", "$schema", "xml", "externalDocs", "discriminator", "nullable", "readOnly"}
TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
Schema = dict[str, Any]


class Refs:
    """Follows `$ref`s within a description, and into files in or below its folder. Never the network."""

    def __init__(self, document: Schema, path: Path) -> None:
        self._path = os.path.realpath(path)
        self.documents: dict[str, Any] = {self._path: document}

    def target(self, ref: str) -> Any:
        file, _, pointer = ref.partition("#")
        node = self._document(file) if file else self.documents[self._path]
        try:
            return pointed_at(node, pointer)
        except (LookupError, ValueError, TypeError):
            raise CatalogError(f"the $ref {ref!r} points at nothing") from None

    def follow(self, node: Any) -> Any:
        """The end of a chain of `$ref`s. Keys written beside a `$ref` win."""
        seen = set()
        while ref := ref_of(node):
            if ref in seen:
                raise CatalogError(f"the $ref {ref!r} leads only back to itself")
            seen.add(ref)
            target, beside = self.target(ref), {key: node[key] for key in node if key != "$ref"}
            node = _merged(target, beside) if beside and isinstance(target, dict) else target
        return node

    def _document(self, file: str) -> Any:
        if re.match(r"\w{2,}:|//|\\\\", file):
            raise CatalogError(f"the $ref to {file!r} is remote, and nothing is fetched. Bundle it first")
        folder = Path(self._path).parent
        key = os.path.realpath(folder / unquote(file))
        if key not in self.documents:
            path = Path(key)
            if not path.is_relative_to(folder) or suffix(path) not in SUFFIXES:
                raise CatalogError(f"the $ref to {file!r} is not a JSON or YAML file within {folder}")
            self.documents[key] = next((document for _, document in read_documents(path)), None)
            _rebase(self.documents[key], path.relative_to(folder))
        return self.documents[key]


def pointed_at(node: Any, pointer: str) -> Any:
    """What a JSON pointer, as written in a URL, names."""
    first, *steps = unquote(pointer).split("/")
    if first:
        raise KeyError(first)
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        node = node[int(key)] if isinstance(node, list) else node[key]
    return node


def ref_of(node: Any) -> str | None:
    ref = node.get("$ref") if isinstance(node, dict) else None
    return ref if isinstance(ref, str) else None


def _merged(target: Schema, beside: Schema) -> Schema:
    merged = target | beside
    if "properties" in target and "properties" in beside:
        merged["properties"] = target["properties"] | beside["properties"]
    if isinstance(target.get("required"), list) and isinstance(beside.get("required"), list):
        merged["required"] = list(dict.fromkeys(target["required"] + beside["required"]))
    return merged


def _rebase(node: Any, path: Path) -> None:
    """Respell the `$ref`s of another file as the main file would write them."""
    if ref := ref_of(node):
        if ref.startswith("#"):
            node["$ref"] = path.as_posix() + ref
        elif not re.match(r"\w{2,}:|/", ref):
            node["$ref"] = f"{path.parent.as_posix()}/{ref}"
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _rebase(child, path)


class Schemas:
    """Writes small schemas in place. Large and recursive ones go once under `$defs`, so none can explode."""

    def __init__(self, refs: Refs) -> None:
        self._refs = refs
        self._inline_sizes: dict[str, int | None] = {}
        self._names: dict[str, str] = {}
        self._definitions: dict[str, tuple[Any, set[str]]] = {}
        self._spent = 0

    def standalone(self, properties: Schema, required: list[str]) -> Schema:
        needed: set[str] = set()
        properties = {name: self._convert(field, needed) for name, field in properties.items()}
        result: Schema = {"type": "object", "properties": properties, "required": required}
        done: set[str] = set()
        while needed:
            done.add(ref := needed.pop())
            if ref not in self._definitions:
                inner: set[str] = set()
                self._definitions[ref] = self._convert(self._refs.follow({"$ref": ref}), inner), inner
            needed |= self._definitions[ref][1] - done
        if done:
            result["$defs"] = dict(sorted((self._name(ref), self._definitions[ref][0]) for ref in done))
        self._spend(len(orjson.dumps(result)))
        return result

    def _convert(self, node: Any, needed: set[str], hidden: frozenset[str] = frozenset()) -> Any:
        """`hidden` names the read-only properties of the object that `node` is one `allOf` part of."""
        if (ref := ref_of(node)) and (size := self._inline_size(ref)):
            self._spend(size)
            node = self._refs.follow(node)
        if not isinstance(node, dict):
            return node
        result: Schema = {}
        hidden |= self.read_only_names(node)
        for key, value in _without(node, hidden).items():
            if key == "$ref" and isinstance(value, str):
                needed.add(value)
                result[key] = f"#/$defs/{self._name(value)}"
            elif key in SCHEMA_MAPS and isinstance(value, dict):
                result[key] = {name: self._convert(item, needed) for name, item in value.items()}
            elif key in SCHEMA_LISTS and isinstance(value, list):
                result[key] = [self._convert(item, needed, hidden if key == "allOf" else frozenset()) for item in value]
            elif key in ONE_SCHEMA:
                result[key] = self._convert(value, needed)
            elif key not in DROPPED and not key.startswith("x-"):
                result[key] = value
        return _modernised(result, nullable=node.get("nullable") is True)

    def read_only_names(self, node: Schema) -> frozenset[str]:
        """The server fills in read-only properties, so a call never sends them."""
        return frozenset(
            name
            for part in self._all_of(node)
            if isinstance(part.get("properties"), dict)
            for name, field in part["properties"].items()
            if any(inner.get("readOnly") is True for inner in self._all_of(field))
        )

    def _all_of(self, node: Any) -> list[Schema]:
        """The schema, and those that it takes in through `$ref` and `allOf`."""
        parts, seen = [], set()
        for item in (waiting := [node]):
            if (ref := ref_of(item)) not in seen and isinstance(part := self._refs.follow(item), dict):
                seen.update([ref] if ref else [])
                parts.append(part)
                waiting += part["allOf"] if isinstance(part.get("allOf"), list) else []
        return parts

    def _inline_size(self, ref: str) -> int | None:
        """The size of the schema with all that it refers to, or None if that is large, deep or endless."""
        if ref not in self._inline_sizes:
            self._inline_sizes[ref] = self._measure(ref)
        return self._inline_sizes[ref]

    def _measure(self, ref: str) -> int | None:
        size, waiting = 0, [(ref, 1)]
        while waiting:
            ref, depth = waiting.pop()
            target = self._refs.target(ref)
            size += len(orjson.dumps(target))
            if size > MAX_INLINE_BYTES or depth > MAX_INLINE_REFS:
                return None
            waiting += [(inner, depth + 1) for inner in _refs_in(target)]
        return size

    def _name(self, ref: str) -> str:
        if ref not in self._names:
            name = re.sub(r"[^A-Za-z0-9_.-]+", "_", ref.rpartition("/")[2])
            self._names[ref] = f"{name}_{len(self._names)}" if name in self._names.values() else name
        return self._names[ref]

    def _spend(self, size: int) -> None:
        self._spent += size
        if self._spent > MAX_EXPANDED_BYTES:
            raise CatalogError(f"the $refs expand past the limit of {MAX_EXPANDED_BYTES // 2**20} MB")


def _without(node: Schema, names: frozenset[str]) -> Schema:
    node = dict(node)
    if names and isinstance(node.get("properties"), dict):
        node["properties"] = {name: field for name, field in node["properties"].items() if name not in names}
    if names and isinstance(node.get("required"), list):
        node["required"] = [name for name in node["required"] if name not in names]
    return node


def _refs_in(schema: Any) -> list[str]:
    if isinstance(schema, list):
        return [ref for item in schema for ref in _refs_in(item)]
    if not isinstance(schema, dict):
        return []
    inner = [value for key, value in schema.items() if key in ONE_SCHEMA or key in SCHEMA_LISTS]
    inner += [list(value.values()) for key, value in schema.items() if key in SCHEMA_MAPS and isinstance(value, dict)]
    return ([ref] if (ref := ref_of(schema)) else []) + _refs_in(inner)


def _modernised(schema: Schema, *, nullable: bool) -> Schema:
    """Respell what OpenAPI 2 and 3.0 write differently from JSON Schema, and numbers written as text."""
    if schema.get("type") == "file":
        schema |= {"type": "string", "format": "binary"}
    if isinstance(kind := schema.pop("type", None), list):
        schema = {"type": kind} | schema
    elif str(kind).lower() in TYPES:  # any other, such as "int" or "any", would fail the whole request
        schema = {"type": str(kind).lower()} | schema
    if isinstance(schema.get("items"), list):
        schema |= {"prefixItems": schema["items"], "items": schema.pop("additionalItems", {})}
    if "array" in schema.get("type", ()):
        schema.setdefault("items", {})  # OpenAI and Gemini refuse an array without it
    for key in ("examples", "enum"):
        if not (isinstance(schema.get(key), list) and schema[key]):
            schema.pop(key, None)
    for key in ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"):
        if isinstance(schema.get(key), str):
            schema[key] = orjson.loads(schema[key])
    if str(schema.get("additionalProperties")) in ("true", "false"):
        schema["additionalProperties"] = schema["additionalProperties"] == "true"
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if nullable and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    if "example" in schema:
        schema["examples"] = [schema.pop("example")]
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    return schema
