import json

import pytest
from click.testing import CliRunner
from openai import OpenAI

from providers import Provider
from toolsift import ToolRouter
from toolsift.cli import main
from toolsift.errors import CatalogError
from toolsift.integrations.binding import Binding
from toolsift.lint import lint

REQUEST = "Feed the office goldfish"
OPAQUE = {"name": "svc_op_17", "description": "Runs operation 17."}


@pytest.mark.parametrize("addition", [{"examples": ["feed the goldfish"]}, {"description": "Feeds the goldfish."}])
@pytest.mark.parametrize("is_own", [True, False], ids=["in the catalog", "in the request"])
def test_an_addition_ranks_the_tool_and_is_not_sent(router, catalog, addition, is_own):
    assert "svc_op_17" not in router.select(REQUEST, tools=[OPAQUE], max_tools=2).names
    own, given = ([OPAQUE], []) if is_own else ([], [OPAQUE])
    overlaid = ToolRouter([*catalog, *own], overlay={"tools": {"svc_*": addition | {"group": "pets"}}})
    binding = Binding(overlaid, REQUEST, tools=given)
    assert binding.selection.hits[0].name == "svc_op_17"
    assert binding.permitted_tool("svc_op_17") == {"name": "svc_op_17", "description": "Runs operation 17."}
    assert (binding.spec("svc_op_17").description, binding.spec("svc_op_17").group) == ("Runs operation 17.", "pets")


@pytest.mark.parametrize("is_own", [True, False], ids=["in the catalog", "in the request"])
def test_a_hidden_tool_is_not_bound_listed_found_or_called(catalog, tmp_path, is_own):
    (tmp_path / "overlay.yaml").write_text("hide: [get_weath*]\n")
    router = ToolRouter(catalog * is_own, always_include=["get_weather"], overlay=tmp_path / "overlay.yaml")
    binding = Binding(router, "Call get_weather for Hanoi", tools=[] if is_own else catalog)
    shown = [binding.search_tool["description"], binding.search({"query": "get_weather"}), *binding.selection.names]
    assert "get_weather" not in " ".join(shown)
    assert not binding.permits("get_weather")


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ({"get_weather": {"examples": ["x"]}}, "get_weather: unknown key"),
        ({"tools": {"a": {"example": "x"}}}, "tools: a: example: unknown key"),
        ({"tools": {"a": ["x"]}}, "tools: a: expected keys"),
        ({"hide": "a, b"}, "Give a list"),
        ("missing.yaml", "Cannot read missing.yaml"),
    ],
)
def test_a_mistake_is_named(overlay, message):
    with pytest.raises(CatalogError, match=message):
        ToolRouter(overlay=overlay)


def test_a_name_that_matches_nothing_is_warned_of(catalog, caplog):
    ToolRouter(catalog, overlay={"hide": ["get_wether"]})
    assert "Did you mean 'get_weather'?" in caplog.text


def test_lint_judges_tools_as_overlaid(tmp_path):
    tools = [{"name": "feed_fish"}, {"name": "walk_dog"}, {"name": "wash_car"}]
    overlay = {"tools": {"feed_fish": {"description": "Feeds the fish."}}, "hide": ["walk_dog", "wash_cat"]}
    found = [(finding.tool, finding.rule.code) for finding in lint(tools, select=["TS201", "TS604"], overlay=overlay)]
    assert found == [(None, "TS604"), ("wash_car", "TS201")]
    for name, content in (("tools.json", tools), ("overlay.json", overlay)):
        (tmp_path / name).write_text(json.dumps(content))
    result = CliRunner().invoke(
        main, ["lint", str(tmp_path / "tools.json"), "--overlay", str(tmp_path / "overlay.json")]
    )
    assert ("wash_cat" in result.stdout, "walk_dog" in result.stdout) == (True, False)


@pytest.mark.parametrize("shadow", [False, True])
def test_a_wrapped_client_never_sends_a_hidden_tool(shadow):
    tools = [{"type": "function", "function": {"name": name}} for name in ("get_weather", "drop_table")]
    with Provider() as provider, OpenAI(base_url=provider.openai_url, api_key="key") as plain:
        client = ToolRouter(overlay={"hide": "drop_*"}).wrap(plain, shadow=shadow)
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Drop the table"}], tools=tools)
        assert [request.names for request in provider.requests] == [["get_weather"]]
