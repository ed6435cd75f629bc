"""Catalogs that no provider takes as they are."""

import json

SCHEMA = {"type": "object", "properties": {}}
DOTTED = [{"name": name, "description": "Add.", "parameters": SCHEMA} for name in ("math.add", "math_add", "tính tổng")]


def write_catalogs(folder):
    """An OpenAPI description and a tool in each provider's shape, with names that `load_catalog` changes."""
    paths = {"/weather": {"get": {"operationId": "weather.get", "summary": "Get the weather in a city."}}}
    tools = [
        {"type": "function", "function": {"name": "chat.tool", "parameters": SCHEMA, "examples": ["hi"]}},
        {"type": "function", "name": "responses.tool", "parameters": SCHEMA},
        {"name": "claude.tool", "input_schema": SCHEMA},
    ]
    (folder / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    (folder / "tools.json").write_text(json.dumps(tools))
    return folder
