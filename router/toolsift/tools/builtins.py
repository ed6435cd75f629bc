"""A provider's own tools, which have no description to rank by."""

from typing import Any

ENVELOPES = ("function", "custom", "toolSpec")
SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")

# Kinds that the provider runs itself, and Bedrock's cache marker, in lower case without underscores.
_HOSTED = (
    "websearch", "webfetch", "filesearch", "toolsearch", "codeexecution", "codeinterpreter", "imagegeneration", "mcp",
    "advisor", "googlesearch", "googlemaps", "urlcontext", "retrieval", "enterprisewebsearch", "cachepoint",
    "clock", "programmatictoolcalling",
)  # fmt: skip


def builtin_name(tool: Any) -> str | None:
    """The name of a provider's own tool, or of a kind unknown here; None for a tool to route."""
    if not isinstance(tool, dict):
        return None
    kind = tool.get("type")
    if isinstance(kind, str) and kind not in ("function", "custom", "object"):
        return None if "inputSchema" in tool else str(tool.get("name") or kind)
    if len(tool) == 1:  # Gemini's {"google_search": {}}, Bedrock's {"cachePoint": {...}}
        [(key, value)] = tool.items()
        if isinstance(value, dict) and key not in (*ENVELOPES, *SCHEMA_KEYS):
            return str(key)
    return None


def is_hosted(builtin: dict[str, Any]) -> bool:
    """Whether the provider runs it. The caller runs `bash`, `computer` and the like, and perhaps any unknown kind."""
    return str(builtin.get("type") or builtin_name(builtin)).lower().replace("_", "").startswith(_HOSTED)
