"""One tool, in any of the shapes that people hold it in, as a validated `ToolSpec`."""

import reprlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Required

import orjson
from pydantic import BaseModel, InstanceOf, StringConstraints, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from toolsift.errors import CatalogError
from toolsift.tools.builtins import ENVELOPES
from toolsift.tools.parameters import find_parameters

BYTES_PER_TOKEN = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolSpec:
    name: str
    own_name: str
    """As its author wrote it. It differs from `name` if a loader renamed the tool."""
    description: str
    parameters: dict[str, Any]
    group: str | None
    examples: tuple[str, ...]
    tokens: int
    """An estimate of what the definition adds to a prompt."""
    checksum: int
    """`parameters` is the caller's own dict. This tells when it has been edited in place."""

    def renamed(self, name: str) -> "ToolSpec":
        """What `parse_tool` gives once a loader has renamed the tool."""
        return replace(self, name=name, tokens=self.tokens - _name_tokens(self.name) + _name_tokens(name))


def _name_tokens(name: str) -> int:
    return len(name) // BYTES_PER_TOKEN + 1


class _Schema(TypedDict, total=False):
    type: Literal["object", "OBJECT", "dict"]
    properties: dict[str, InstanceOf[dict] | bool] | None  # type: ignore[type-arg]
    required: list[str] | None


class _Definition(TypedDict, total=False):
    name: Required[Annotated[str, StringConstraints(pattern=r"\S")]]
    original_name: str | None
    description: str | None
    parameters: _Schema
    group: str | None
    examples: list[str | dict[str, Any]] | None


_validate = TypeAdapter(_Definition).validator.validate_python


def parse_tool(tool: Any) -> ToolSpec:
    fields = fields_of(tool)
    key = "parameters"
    try:
        key, parameters = find_parameters(fields)
        definition = _validate({**fields, "parameters": parameters})
    except (ValidationError, CatalogError) as error:
        raise CatalogError(f"Tool {reprlib.repr(fields.get('name') or tool)}: {_explained(error, key)}") from None
    name, description = definition["name"], definition.get("description") or ""
    try:
        content = orjson.dumps([description, parameters], str, orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        if "Recursion" in str(error):
            raise CatalogError(
                f"Tool {name!r}: its schema contains itself or nests more than 250 levels deep"
            ) from None
        content = ascii((description, parameters)).encode()  # valid JSON that orjson refuses, such as a 65-bit maximum
    return ToolSpec(
        name=name,
        own_name=definition.get("original_name") or name,
        description=description,
        parameters=parameters,
        group=definition.get("group"),
        examples=tuple(example for example in definition.get("examples") or () if isinstance(example, str)),
        tokens=len(content) // BYTES_PER_TOKEN + _name_tokens(name),
        checksum=zlib.crc32(content),
    )


def _explained(error: ValidationError | CatalogError, schema_key: str) -> str:
    if isinstance(error, CatalogError):
        return str(error)
    problem = error.errors()[0]
    first, *rest = map(str, problem["loc"][:3])
    reason = "Input should be a JSON Schema object" if problem["type"] == "is_instance_of" else problem["msg"]
    return f"{'.'.join([schema_key if first == 'parameters' else first, *rest])}: {reason}"


def fields_of(tool: Any) -> Mapping[str, Any]:
    """The tool's keys, out of their envelope."""
    if isinstance(tool, dict | Mapping):
        fields = tool
        for envelope in ENVELOPES:
            if envelope in tool and isinstance(tool[envelope], Mapping):
                fields = {**fields, **tool[envelope]}
        if "name" not in fields and "title" in fields and "properties" in fields:  # a bare JSON Schema
            return {"name": fields["title"], "description": fields.get("description"), "parameters": fields}
        return fields
    if isinstance(tool, BaseModel) and not hasattr(tool, "invoke"):  # an MCP or Gemini SDK object
        return fields_of(tool.model_dump(mode="json", by_alias=True, exclude_none=True))
    if not (callable(tool) or hasattr(tool, "invoke")):
        raise CatalogError(
            f"{reprlib.repr(tool)} is not a tool: give a function, a LangChain tool, a pydantic model or a dict"
        )
    return _python_fields(tool)


def _python_fields(tool: Any) -> Mapping[str, Any]:
    from langchain_core.utils.function_calling import convert_to_openai_function

    try:
        fields = convert_to_openai_function(tool)
    except Exception as error:  # LangChain and pydantic raise many kinds for a signature they cannot read
        name = getattr(tool, "name", None) or getattr(tool, "__name__", reprlib.repr(tool))
        raise CatalogError(f"Tool {name!r} has no readable schema: {error}") from error
    metadata = getattr(tool, "metadata", None)
    labels = metadata if isinstance(metadata, Mapping) else {}
    return fields | {key: labels.get(key, getattr(tool, key, None)) for key in ("group", "examples")}
