"""One tool, in any of the shapes that people hold it in, as a validated `ToolSpec`."""

import reprlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import orjson
from pydantic import AliasChoices, BaseModel, Field, StringConstraints, ValidationError

from toolsift.errors import CatalogError
from toolsift.tools.builtins import ENVELOPES, SCHEMA_KEYS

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


class _Schema(BaseModel):
    type: Literal["object", "OBJECT", "dict"] = "object"
    properties: dict[str, dict[str, Any] | bool] | None = None
    required: list[str] | None = None


class _Definition(BaseModel):
    name: Annotated[str, StringConstraints(pattern=r"\S")]
    original_name: str | None = None
    description: str | None = None
    parameters: _Schema | None = Field(None, validation_alias=AliasChoices(*SCHEMA_KEYS))
    group: str | None = None
    examples: list[str | dict[str, Any]] | None = None


def parse_tool(tool: Any) -> ToolSpec:
    fields = _fields(tool)
    try:
        definition = _Definition.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"][:3]))
        reason = "Input should be a JSON Schema object" if problem["type"] == "model_type" else problem["msg"]
        raise CatalogError(f"Tool {reprlib.repr(fields.get('name') or tool)}: {place}: {reason}") from None
    parameters = next((fields[key] for key in SCHEMA_KEYS if key in fields), None) or {}
    description = definition.description or ""
    try:
        content = orjson.dumps([definition.name, description, parameters], str, orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        if "Recursion" in str(error):
            raise CatalogError(
                f"Tool {definition.name!r}: its schema contains itself or nests more than 250 levels deep"
            ) from None
        content = ascii((description, parameters)).encode()  # valid JSON that orjson refuses, such as a 65-bit maximum
    return ToolSpec(
        name=definition.name,
        own_name=definition.original_name or definition.name,
        description=description,
        parameters=parameters,
        group=definition.group,
        examples=tuple(example for example in definition.examples or () if isinstance(example, str)),
        tokens=len(content) // BYTES_PER_TOKEN,
        checksum=zlib.crc32(content),
    )


def _fields(tool: Any) -> Mapping[str, Any]:
    if isinstance(tool, Mapping):
        fields = dict(tool)
        for envelope in ENVELOPES:
            if isinstance(tool.get(envelope), Mapping):
                fields |= tool[envelope]
        if "toolSpec" in tool and isinstance(fields.get("inputSchema"), Mapping):
            fields["inputSchema"] = fields["inputSchema"].get("json")
        if "name" not in fields and "title" in fields and "properties" in fields:  # a bare JSON Schema
            return {"name": fields["title"], "description": fields.get("description"), "parameters": fields}
        return fields
    if isinstance(tool, BaseModel) and not hasattr(tool, "invoke"):  # an MCP or Gemini SDK object
        return _fields(tool.model_dump(mode="json", by_alias=True, exclude_none=True))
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
