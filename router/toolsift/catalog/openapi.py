"""Make a tool of each operation in an OpenAPI 2 or 3 description."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from toolsift.catalog.collapse import collapse, shortened
from toolsift.catalog.refs import Refs, Schema, Schemas
from toolsift.errors import CatalogError
from toolsift.tools.names import portable_name, portable_parameter_names
from toolsift.tools.spec import BYTES_PER_TOKEN

METHODS = {"get", "put", "post", "delete", "options", "head", "patch", "trace", "query"}
CLIENT_HEADERS = {"accept", "content-type", "authorization"}  # OpenAPI says to ignore these as parameters
NOT_SCHEMA = {"collectionFormat", "allowEmptyValue", "examples"}
JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
# OpenAPI 2's ways to write an array, as OpenAPI 3 names them.
STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
MAX_TOOL_TOKENS = 1500
MAX_DESCRIPTION = 1000  # characters, in a tool that is over that


class Encoding(BaseModel):
    """How a value is written in a URL or a form."""

    style: str | None = None
    explode: bool | None = None
    allow_reserved: bool | None = Field(default=None, alias="allowReserved")
    media_type: str | None = Field(default=None, validation_alias="contentType", serialization_alias="mediaType")

    def hints(self, location: str, schema: Schema) -> Schema:
        """What the description says, and for an array or an object what it leaves to the default."""
        given = self.model_dump(by_alias=True, exclude_none=True, include=set(Encoding.model_fields))
        if self.media_type or not (
            schema.keys() & {"items", "properties"} or schema.get("type") in ("array", "object")
        ):
            return given
        style = self.style or ("simple" if location in ("path", "header") else "form")
        return {"style": style, "explode": style == "form"} | given


class Media(BaseModel):
    value: Any = Field(default={}, alias="schema")
    encoding: dict[str, Encoding] = {}


class Body(BaseModel):
    description: str | None = None
    required: bool | None = None
    content: dict[str, Any] = {}

    @property
    def chosen_type(self) -> str | None:
        return _preferred(list(self.content))

    def media(self, refs: Refs) -> Media:
        return Media.model_validate(refs.follow(self.content.get(self.chosen_type or "")) or {})

    def json_schema(self, refs: Refs) -> Schema:
        return self.described(self.media(refs).value, refs)

    def described(self, schema: Any, refs: Refs) -> Schema:
        schema = refs.follow(schema)
        return (schema if isinstance(schema, dict) else {}) | (
            {"description": self.description.strip()} if self.description else {}
        )


class Parameter(Body, Encoding):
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

    def placement(self, schema: Schema) -> Schema:
        hints = {"mediaType": self.chosen_type} if self.content else self.hints(self.location, schema)
        if self.value is None and schema.get("type") == "array" and not self.content:
            written = (self.model_extra or {}).get("collectionFormat")
            hints |= {"style": STYLES.get(str(written), hints["style"]), "explode": written == "multi"}
        return {"in": self.location, "name": self.name} | hints


class Operation(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = Field(None, alias="operationId")
    summary: str | None = None
    description: str | None = None
    parameters: list[Any] | None = None
    body: Any = Field(None, alias="requestBody")
    consumes: list[str] | str | None = None


class Argument(NamedTuple):
    placement: Schema
    """Its entry under `http`."""
    schema: Any
    required: bool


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
            methods = {key.upper(): value for key, value in item.items() if key.lower() in METHODS}
            methods |= _object(item.get("additionalOperations") or {}, "additionalOperations")
        for method, written in methods.items():
            place = f"{path}, {method} {route}"
            with _reporting(place):
                operation = Operation.model_validate(
                    {"consumes": document.get("consumes")} | _object(refs.follow(written), "an operation")
                )
                found.append((place, _tool(method, route, operation, shared, refs, schemas)))
    if not found:
        raise CatalogError(f'{path}: this OpenAPI description has no operations under "paths".')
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
    found = []
    for (name, location), parameter in parameters.items():
        if location == "body":
            body = parameter
        elif location != "header" or name.lower() not in CLIENT_HEADERS:
            schema = parameter.json_schema(refs)
            found.append(Argument(parameter.placement(schema), schema, parameter.required or location == "path"))
    media_type = _media_type(operation, body, found)
    found += _body_arguments(body, media_type, refs, schemas) if body else []
    keys = portable_parameter_names([(argument.placement["name"], argument.placement["in"]) for argument in found])
    arguments = dict(zip(keys, found, strict=True))

    summary = (operation.summary or shared.summary or "").strip()
    details = (operation.description or shared.description or "").strip()
    description = details if details.startswith(summary) else f"{summary}\n\n{details}".strip()
    tool = {
        "name": operation.id or portable_name(f"{method.lower()} {route}"),
        "description": description or f"{method} {route}",
        "parameters": schemas.standalone(
            {key: argument.schema for key, argument in arguments.items()},
            [key for key, argument in arguments.items() if argument.required],
        ),
    }
    http: Schema = {"method": method, "path": route} | ({"mediaType": media_type} if media_type else {})
    return _within_budget(tool) | {"http": http | {"arguments": {key: arguments[key].placement for key in keys}}}


def _body_arguments(body: Body, media_type: str | None, refs: Refs, schemas: Schemas) -> list[Argument]:
    schema, encodings = body.json_schema(refs), body.media(refs).encoding
    if not schema.get("properties") or schema.keys() & {"allOf", "anyOf", "oneOf"}:
        return [Argument({"in": "body", "name": "body"}, schema, bool(body.required))]
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    hidden, arguments = schemas.read_only_names(schema), []
    for name, field in _object(schema["properties"], "properties").items():
        hints = {}
        if name in encodings or (media_type or "").startswith(FORM):
            hints = encodings.get(name, Encoding()).hints("query", body.described(field, refs))
        if name not in hidden:
            arguments.append(Argument({"in": "bodyField", "name": name} | hints, field, name in required))
    return arguments


def _media_type(operation: Operation, body: Body | None, parameters: list[Argument]) -> str | None:
    """Of the request's body. OpenAPI 2 lists the choices under `consumes`."""
    consumes = [operation.consumes] if isinstance(operation.consumes, str) else operation.consumes or []
    if body:
        declared = body.chosen_type or _preferred(consumes)
        return JSON if declared in (None, "*/*", "application/*") else declared
    if not (fields := [argument.schema for argument in parameters if argument.placement["in"] == "formData"]):
        return None
    has_file = any(field.get("type") == "file" for field in fields)
    return MULTIPART if has_file or (MULTIPART in consumes and FORM not in consumes) else FORM


def _preferred(media_types: list[str]) -> str | None:
    return min(media_types, key=lambda kind: (kind != JSON, "json" not in kind, "form" not in kind), default=None)


def _within_budget(tool: Schema) -> Schema:
    limit = MAX_TOOL_TOKENS * BYTES_PER_TOKEN
    if len(orjson.dumps(tool)) <= limit:
        return tool
    tool = tool | {"description": shortened(tool["description"], MAX_DESCRIPTION)}
    if len(orjson.dumps(tool)) <= limit:
        return tool
    return tool | {"parameters": collapse(tool["parameters"], limit - len(orjson.dumps(tool | {"parameters": {}})))}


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
