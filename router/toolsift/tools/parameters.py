"""Find a tool's parameters, wherever its author put them. They are never taken for none in silence."""

import re
from collections.abc import Mapping
from typing import Any

from toolsift.errors import CatalogError
from toolsift.tools.builtins import ENVELOPES, SCHEMA_KEYS

Schema = dict[str, Any]

# In lower case, without underscores.
_ALIASES = {"parameters", "params", "arguments", "args", "input", "inputs", "schema", "jsonschema"}
_ALIASES |= {f"{alias}schema" for alias in (*_ALIASES, "parameter", "param")} | {"parameterdefinitions"}
_SUSPECT_KEY = re.compile(r"(?i)param|^arg|schema|input|properties|fields")
_UNRELATED_KEY = re.compile(r"(?i)output|response|return|result|example|meta")
_WRAPPERS = ({"json"}, {"schema"}, {"jsonSchema"})  # the first is Bedrock's
# The keywords that hold schemas or lists. Under any other, an object is a parameter.
_KEYWORDS = {"properties", "required", "additionalProperties", "patternProperties", "unevaluatedProperties", "$defs"}
_KEYWORDS |= {"definitions", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "propertyNames", "examples"}
_KEYWORDS |= {"dependencies", "dependentRequired", "dependentSchemas", "propertyOrdering"}
_ANNOTATIONS = {"title", "description", "$schema", "$id", "$ref", "$comment", "minProperties", "maxProperties"}


def find_parameters(fields: Mapping[str, Any]) -> tuple[str, Schema]:
    """The key that holds them, and their JSON Schema: the tool's own dict, if that is one."""
    for key in SCHEMA_KEYS:
        if given := fields.get(key):
            return key, _as_schema(key, given)
    for key, value in fields.items():
        if not value or key in ENVELOPES or isinstance(value, int) or not isinstance(key, str):
            continue
        if key.lower().replace("_", "").replace("-", "") in _ALIASES:
            return key, _as_schema(key, value)
        holds_schema = isinstance(value, dict) and "properties" in value
        if (holds_schema or _SUSPECT_KEY.search(key)) and not (_UNRELATED_KEY.search(key) or isinstance(value, str)):
            raise CatalogError(f'{key}: if these are its parameters, give them as a JSON Schema under "parameters"')
    return "parameters", {}


def _as_schema(key: str, given: Any) -> Schema:
    if not isinstance(given, dict):
        raise CatalogError(f"{key}: Input should be a JSON Schema object")
    if given.get("properties"):
        return given
    if given.keys() in _WRAPPERS and _is_object_schema(inner := next(iter(given.values()))):
        return _as_schema(key, inner)
    if given.get("properties") == []:  # PHP writes an empty object so
        return _as_schema(key, given | {"properties": {}})
    others = {name: value for name, value in given.items() if name not in _KEYWORDS and str(name)[:2] != "x-"}
    if isinstance(given.get("type"), str | list):
        strays = [name for name, value in others.items() if value and isinstance(value, dict) and name != "default"]
    elif others and all(isinstance(value, dict) for value in others.values()):
        return _from_properties(given)
    else:
        strays = [name for name, value in others.items() if name not in _ANNOTATIONS and value is not None]
    if strays and given.get("type", "object") in ("object", "OBJECT", "dict"):
        raise CatalogError(f'{key}.{strays[0]}: a parameter goes under "properties", as a JSON Schema')
    return given


def _is_object_schema(value: Any) -> bool:
    return isinstance(value, dict) and (not value or "properties" in value or value.get("type") == "object")


def _from_properties(given: Schema) -> Schema:
    """From a bare map of parameters, in which each may say `"required": true`."""
    fields = {name: field for name, field in given.items() if isinstance(field, dict)}
    listed = given["required"] if isinstance(given.get("required"), list) else []
    required = [name for name, field in fields.items() if field.get("required") is True or name in listed]
    properties = {
        name: {key: value for key, value in field.items() if key != "required" or isinstance(value, list)}
        for name, field in fields.items()
    }
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})
