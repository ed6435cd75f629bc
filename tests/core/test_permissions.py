import asyncio
import json

import pytest

from chats import tool
from toolsift import ToolRouter
from toolsift.errors import SelectionError
from toolsift.selection.permissions import Permissions
from toolsift.tools.patterns import Spelling, ToolNames

REQUEST = "Delete the user and add two numbers"
ADMIN = [tool("admin.delete_user", "Delete a user."), tool("math.add", "Add two numbers.")]


@pytest.fixture
def from_a_file(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(ADMIN))
    return ToolRouter(tmp_path / "tools.json")


@pytest.mark.parametrize(
    "allow", [lambda name: {name}, lambda name: None, lambda name: 1, lambda name: "no", {"send_email": False}, 7, [7]]
)
def test_only_a_plain_true_permits(router, allow):
    with pytest.raises(SelectionError):
        router.select(REQUEST, allow=allow)
    with pytest.raises(SelectionError):
        router.search(REQUEST, allow=allow)


def test_an_async_test_is_awaited_by_an_async_call_and_refused_by_a_sync_one(router):
    async def only_weather(name):
        await asyncio.sleep(0)
        return name == "get_weather"

    assert asyncio.run(router.aselect(REQUEST, allow=only_weather)).names == ["get_weather"]
    with pytest.raises(SelectionError, match="async"):
        router.select(REQUEST, allow=only_weather)


@pytest.mark.parametrize(
    "allow",
    [
        lambda name: not name.startswith("admin."),
        lambda name: name != "admin_delete_user",
        lambda name: name == "math.add",
        ["math.add"],
        ["math_add"],
        ["math.*"],
    ],
)
def test_rules_see_a_loaded_tools_own_name(from_a_file, allow):
    assert from_a_file.select(REQUEST, allow=allow).names == ["math_add"]


def test_a_choice_and_a_lesson_take_either_spelling(from_a_file):
    for name in ("math.add", "math_add"):
        assert from_a_file.select(REQUEST, tool_choice=name, max_tools=1).names == ["math_add"]
    from_a_file.learn("the usual", ["math.add"])
    assert from_a_file.search("the usual", 1)[0].name == "math_add"


NAMES = ["read_file", "Read", "readwise__delete", "mcp__readwise__delete", "mcp__fs__read_file", "a[0]"]


@pytest.mark.parametrize(
    ("pattern", "granted"),
    [
        ("read*", ["read_file", "Read", "mcp__fs__read_file"]),
        ("*read*", ["read_file", "Read", "mcp__fs__read_file"]),
        ("*__read*", ["mcp__fs__read_file"]),
        ("mcp__*", ["mcp__readwise__delete", "mcp__fs__read_file"]),
        ("read_file", ["read_file"]),
        ("read", []),
        ("a[0]", ["a[0]"]),
        ("*", NAMES),
    ],
)
def test_a_pattern_grants_no_more_than_it_says(pattern, granted):
    assert [NAMES[row] for row in ToolNames([Spelling(name, name) for name in NAMES]).find(pattern)] == granted


def test_a_denial_reaches_every_spelling_and_one_that_reaches_nothing_is_named():
    names = ToolNames([Spelling("db__delete_rows", "delete_rows"), Spelling("db__list", "list")])
    assert Permissions(deny=["DELETE_*"]).mask(names).tolist() == [False, True]
    messages = Permissions(deny=["db", "mcp__db__delete_rows", "delete_*,drop_*"]).unmatched_denials(names)
    assert [text.partition("catalog. ")[2] for text in messages] == [
        "Did you mean 'db__*'?",
        "Did you mean 'db__delete_rows'?",
        "Give each pattern by itself.",
    ]


def test_pins_are_patterns_too(catalog):
    slack = [tool("mcp__slack__post", "Post."), tool("mcp__slack__read", "Read.")]
    assert ToolRouter([*catalog, *slack], always_include=["mcp__slack__*"]).select("Hello!").tools == slack
    with pytest.raises(SelectionError, match=r"Did you mean 'mcp__slack__\*'"):
        ToolRouter([*catalog, *slack], always_include=["mcp__slak__*"])


def test_a_built_in_that_the_caller_runs_needs_permission(catalog):
    hosted, shell = {"type": "web_search"}, {"type": "bash_20250124", "name": "bash"}
    router = ToolRouter([*catalog, hosted, shell])
    assert router.select("Rain?", allow=["get_weather"]).names == ["get_weather", "web_search"]
    assert router.select("Rain?", allow=["bash"]).names == ["web_search", "bash"]
