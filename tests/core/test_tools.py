from typing import Annotated

import pytest
from langchain_core.tools import InjectedToolArg, tool
from mcp.types import Tool
from pydantic import BaseModel

from toolsift import ToolRouter
from toolsift.catalog import parse_tool
from toolsift.errors import CatalogError

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
NAMED = {"name": "tide_times", "description": "High and low tides."}


def tide_times(city: str):
    """High and low tides."""


@tool("tide_times")
def as_langchain_tool(city: str, user: Annotated[str, InjectedToolArg]):
    """High and low tides."""


SHAPES = {
    "function": tide_times,
    "langchain": as_langchain_tool,
    "pydantic": type("tide_times", (BaseModel,), {"__doc__": "High and low tides.", "__annotations__": {"city": str}}),
    "bare": NAMED | {"parameters": SCHEMA},
    "chat": {"type": "function", "function": NAMED | {"parameters": SCHEMA}},
    "responses": NAMED | {"type": "function", "parameters": SCHEMA},
    "anthropic": NAMED | {"input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}},
    "mcp": NAMED | {"inputSchema": SCHEMA},
    "params": NAMED | {"params": SCHEMA},
    "map": NAMED | {"parameters": {"city": {"type": "string", "required": True}}},
    "mcp object": Tool(**NAMED, input_schema=SCHEMA),
    "bedrock": {"toolSpec": NAMED | {"inputSchema": {"json": SCHEMA}}},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_is_read_alike_and_handed_back(shape, catalog):
    spec = parse_tool(SHAPES[shape])
    assert (spec.name, spec.description) == ("tide_times", "High and low tides.")
    assert list(spec.parameters["properties"]) == ["city"]
    selection = ToolRouter([*catalog, SHAPES[shape]]).select("When is low tide in Hoi An?")
    assert selection.tools[selection.names.index("tide_times")] is SHAPES[shape]


@pytest.mark.parametrize(
    "rest",
    [
        {},
        {"parameters": None},
        {"parameters": []},
        {"parameters": {"type": "object", "properties": []}},
        {"parameters": {"type": "object", "additionalProperties": {"type": "string"}, "x-ui": {"a": 1}}},
        {"inputSchema": {}, "outputSchema": SCHEMA, "input_examples": [{"a": 1}], "eager_input_streaming": True},
    ],
    ids=str,
)
def test_ways_to_have_no_parameters(rest):
    assert not parse_tool(NAMED | rest).parameters.get("properties")


def test_a_bare_map_may_have_parameters_named_like_keywords():
    given = {"type": {"type": "string", "required": True}, "description": {"type": "string"}}
    schema = parse_tool(NAMED | {"parameters": given}).parameters
    assert (list(schema["properties"]), schema["required"]) == (["type", "description"], ["type"])
    assert given["type"]["required"] is True


def test_a_function_needs_no_docstring(catalog):
    def add(a: int, b: int) -> int:
        return a + b

    router = ToolRouter([*catalog, add])
    assert add in router.select("Hãy cộng 4 và 7 giúp tôi").tools
    assert add in router.select("What is 4 plus 7?").tools


def test_built_in_tools_pass_through(catalog):
    builtins = [{"type": "web_search"}, {"type": "bash_20250124", "name": "bash"}, {"google_search": {}}]
    router = ToolRouter([*builtins, *catalog], max_tools=3)
    assert router.select("What's the weather in Hue?").tools[-3:] == builtins
    assert router.select("Hello!").names == ["web_search", "bash", "google_search"]


def nested(depth):
    schema = {"type": "string"}
    for _ in range(depth):
        schema = {"type": "object", "properties": {"inner": schema}}
    return schema


@pytest.mark.parametrize(
    ("bad", "culprit"),
    [
        ({"description": "Nameless."}, "Nameless.*name"),
        ({"name": " "}, "name"),
        ({"name": "a", "description": 3}, "'a'.*description"),
        ({"name": "a", "parameters": "city"}, "'a'.*parameters"),
        ({"name": "a", "parameters": {"type": "array"}}, "'a'.*type"),
        ({"name": "a", "parameters": {"properties": ["city"]}}, "'a'.*properties"),
        ({"name": "a", "parameters": {"properties": {"city": "string"}}}, "'a'.*city"),
        ({"name": "a", "input_schema": {"required": "city"}}, "'a'.*required"),
        ({"name": "a", "parameters": nested(5000)}, "'a'.*levels deep"),
        (42, "42 is not a tool"),
    ],
)
def test_a_malformed_tool_is_named(bad, culprit):
    with pytest.raises(CatalogError, match=f"{culprit}.*position 1"):
        ToolRouter([tide_times, bad])


def test_a_clash_names_both_sources():
    with pytest.raises(CatalogError, match=r"'search'.*jira.*wiki"):
        ToolRouter([{"name": "search", "group": "jira"}, {"name": "search", "group": "wiki"}])


def test_unusual_but_valid_json_is_served():
    odd = {"name": "odd", "description": "half \ud83d emoji", "parameters": {"properties": {"n": {"maximum": 2**70}}}}
    assert ToolRouter([odd]).select("count \ud83d to ten").tools == [odd]
    assert ToolRouter().select("count to ten", tools=[odd]).tools == [odd]
