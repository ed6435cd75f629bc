"""Make a tool of each operation in an OpenAPI 2, 3.0 or 3.1 description."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from toolsift.catalog.refs import Refs, Schema, Schemas
from toolsift.errors import CatalogError
from toolsift.tools.names import portable_name

METHODS = {"get", "put", "post", "delete", "options", "head", "patch", "trace"}
CLIENT_HEADERS = {"accept", "content-type", "authorization"}  # OpenAPI says to ignore these as parameters
NOT_SCHEMA = {"collectionFormat", "allowEmptyValue", "style", "explode", "allowReserved", "examples"}


class Media(BaseModel):
    value: Any = Field({}, alias="schema")


class Body(BaseModel):
    description: str | None = None
    required: bool | None = None
    content: dict[str, Media | None] = {}

    def json_schema(self, refs: Refs) -> Schema:
        kinds = sorted(self.content, key=lambda kind: "json" not in kind)
        media = self.content[kinds[0]] if kinds else None
        return self.described(media.value if media else {}, refs)

    def described(self, schema: Any, refs: Refs) -> Schema:
        schema = refs.follow(schema)
        return (schema if isinstance(schema, dict) else {}) | (
            {"description": self.description.strip()} if self.description else {}
        )


class Parameter(Body):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    name: str
    location: str = Field(alias="in")
    value: Any = Field(None, alias="schema")

    def json_schema(self, refs: Refs) -> Schema:
        if self.content:
            return super().json_schema(refs)
        # OpenAPI 2 writes the schema's keys on the parameter itself.
        own = {key: value for key, value in (self.model_extra or {}).items() if key not in NOT_SCHEMA}
        return self.described(own if self.value is None else self.value, refs)


class Operation(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = Field(None, alias="operationId")
    summary: str | None = None
    description: str | None = None
    parameters: list[Any] | None = None
    body: Any = Field(None, alias="requestBody")


def operations(document: Schema, path: Path, parts: set[str]) -> list[tuple[str, Schema]]:
    """(place, tool) for each operation. The files that its `$ref`s lead to are added to `parts`."""
    refs = Refs(document, path)
    schemas = Schemas(refs)
    found = []
    with _reporting(str(path)):
        routes = _object(document.get("paths") or {}, "paths")
    for route, item in routes.items():
        if route.startswith("x-"):
            continue
        with _reporting(f"{path}, {route}"):
            item = _object(refs.follow(item) or {}, "a path")
            shared = Operation.model_validate(item)
        for method in (key for key in item if key.lower() in METHODS):
            place = f"{path}, {method.upper()} {route}"
            with _reporting(place):
                operation = Operation.model_validate(refs.follow(item[method]))
                found.append((place, _tool(method.upper(), route, operation, shared, refs, schemas)))
    parts.update(list(refs.documents)[1:])
    uses = Counter(tool["name"] for _, tool in found)
    for _, tool in found:
        if uses[tool["name"]] > 1:  # ids should be unique, but often are not
            tool["original_name"] = tool["name"]
            tool["name"] += " {method} {path}".format_map(tool["http"])
    return found


def _tool(method: str, route: str, operation: Operation, shared: Operation, refs: Refs, schemas: Schemas) -> Schema:
    listed = (shared.parameters or []) + (operation.parameters or [])
    # An operation's parameter replaces its path's parameter of the same name and location.
    parameters = {(p.name, p.location): p for p in (Parameter.model_validate(refs.follow(p)) for p in listed)}
    body = None if operation.body is None else Body.model_validate(refs.follow(operation.body))
    properties: Schema = {}
    required: list[str] = []
    arguments: dict[str, dict[str, str]] = {}

    def add(name: str, location: str, schema: Any, needed: bool | None) -> None:
        key = name
        while key in properties:
            key = f"{key}_{location}"
        properties[key], arguments[key] = schema, {"in": location, "name": name}
        required.extend([key] if needed else [])

    for (name, location), parameter in parameters.items():
        if location == "body":
            body = parameter
        elif location != "header" or name.lower() not in CLIENT_HEADERS:
            add(name, location, parameter.json_schema(refs), parameter.required or location == "path")
    if body:
        schema = body.json_schema(refs)
        if schema.get("properties") and not schema.keys() & {"allOf", "anyOf", "oneOf"}:
            needed = schema["required"] if isinstance(schema.get("required"), list) else []
            for name, field in _object(schema["properties"], "properties").items():
                add(name, "bodyField", field, name in needed)
        else:
            add("body", "body", schema, body.required)

    summary = (operation.summary or shared.summary or "").strip()
    details = (operation.description or shared.description or "").strip()
    description = details if details.startswith(summary) else f"{summary}\n\n{details}".strip()
    schema = schemas.standalone({"type": "object", "properties": properties, "required": required})
    return {
        "name": operation.id or portable_name(f"{method.lower()} {route}"),
        "description": description or f"{method} {route}",
        "parameters": schema,
        "http": {
            "method": method,
            "path": route,
            "arguments": {k: arguments[k] for k in schema["properties"]},
        },
    }


def _object(value: Any, what: str) -> Schema:
    if not isinstance(value, dict):
        raise CatalogError(f"{what} must be an object, not {value!r:.40}")
    return value


@contextmanager
def _reporting(place: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join([error.title.lower(), *map(str, first["loc"])])
        raise CatalogError(f"{place}: {field}: {first['msg']}.") from error
    except (RecursionError, orjson.JSONEncodeError) as error:
        raise CatalogError(f"{place}: a schema is nested too deeply.") from error
    except CatalogError as error:
        raise CatalogError(f"{place}: {str(error).rstrip('.')}.") from error
    except (TypeError, ValueError) as error:
        raise CatalogError(f"{place}: a schema is malformed: {error}.") from error
