"""What is sent, on every API and surface."""

import copy
import json
import re
from contextlib import suppress

import anthropic
import openai
import pytest

from providers import Failure, call, name_of
from spies import SpyEmbeddings
from toolsift import ToolRouter
from toolsift.catalog import load_catalog
from toolsift.errors import ToolsiftError
from untidy import DOTTED, write_catalogs
from wire.callers import SEARCH, WEATHER, native, user

MARKER = {"type": "ephemeral"}
REQUIRED = {"chat": "required", "responses": "required", "messages": {"type": "any"}}


def named(api, name):
    if api == "chat":
        return {"type": "function", "function": {"name": name}}
    return {"type": "tool" if api == "messages" else "function", "name": name}


def test_a_tool_loop_sends_the_same_few_tools(connect, provider, api, surface, stream):
    caller = connect(api, surface, stream)
    provider.script(call("get_weather", city="Hanoi"), "Sunny.")
    first = caller.ask(WEATHER)
    second = caller.ask([user(WEATHER), *first.history])
    assert (first.calls, second.text, second.tokens) == (["get_weather"], "Sunny.", (100, 40, 10))
    before, after = provider.requests
    assert {"get_weather", SEARCH} <= set(before.names)
    assert len(before.names) <= 15
    assert json.dumps(before.tools) == json.dumps(after.tools)
    assert not any({"group", "examples"} & set(tool.get("function", tool)) for tool in before.tools)


def test_a_requests_tools_are_routed_unchanged_and_stay_its_own(connect, provider, empty_router, catalog, api, surface):
    caller = connect(api, surface, router=empty_router)
    tools = [native(api, tool) | {"vendor_key": 1} for tool in catalog]
    original = copy.deepcopy(tools)
    caller.ask(WEATHER, tools=tools)
    caller.ask(WEATHER)
    with_tools, without = provider.requests
    assert "get_weather" in with_tools.names
    assert all(tool in original for tool in with_tools.tools if name_of(tool) != SEARCH)
    assert tools == original
    assert "tools" not in without.body


def test_a_requests_tools_are_embedded_once(connect, provider, catalog):
    spy = SpyEmbeddings()
    router = ToolRouter([], model=spy)
    caller, tools = connect("chat", router=router), [native("chat", tool) for tool in catalog[:30]]
    caller.ask(WEATHER, tools=tools)
    spy.documents.clear()
    caller.ask(WEATHER, tools=copy.deepcopy(tools))
    assert spy.documents == []
    assert provider.requests[0].tools == provider.requests[1].tools


def test_small_talk_leaves_out_every_tool_key(connect, provider, catalog, api, surface):
    options = {"tool_choice": "auto", "parallel_tool_calls": True}
    options = {"tool_choice": {"type": "auto"}} if api == "messages" else options
    connect(api, surface).ask("Xin chào!", tools=[native(api, catalog[0])], **options)
    assert not {"tools", "tool_choice", "parallel_tool_calls"} & set(provider.requests[0].body)


def test_small_talk_after_tool_calls_is_valid(connect, provider, api):
    caller, history = connect(api), [user(WEATHER)]
    provider.script(call("get_weather", city="Hanoi"), "It is sunny in Hanoi.", "You are welcome.")
    for _ in range(2):
        history += caller.ask(history).history
    assert caller.ask([*history, user("thanks")]).text == "You are welcome."


def test_tool_choice_is_honoured(connect, provider, api):
    caller = connect(api)
    assert caller.ask(WEATHER, tool_choice=named(api, "play_music")).calls == ["play_music"]
    assert caller.ask("Xin chào!", tool_choice=REQUIRED[api]).calls
    caller.ask(WEATHER, tool_choice={"type": "none"} if api == "messages" else "none")
    assert "tools" not in provider.requests[-1].body
    with pytest.raises(ToolsiftError, match="no_such_tool"):
        caller.ask(WEATHER, tool_choice=named(api, "no_such_tool"))


@pytest.mark.parametrize(
    ("api", "builtin"),
    [("responses", {"type": "web_search"}), ("messages", {"type": "web_search_20250305", "name": "web_search"})],
)
def test_built_in_tools_pass_through(connect, provider, api, builtin):
    connect(api).ask(WEATHER, tools=[builtin])
    assert builtin in provider.requests[0].tools


def test_functions_are_sent_in_the_providers_shape(connect, provider, api):
    def get_weather(city: str, unit: str = "C") -> str:
        """Get the current weather in a city."""

    mcp_tool = {"name": "ping", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    assert connect(api, router=ToolRouter([get_weather, mcp_tool])).ask(WEATHER).calls == ["get_weather"]
    assert provider.requests[0].names == ["get_weather", "ping"]
    assert api != "responses" or provider.requests[0].tools[0]["strict"] is False


def test_what_load_catalog_adds_is_not_sent(connect, provider, api, surface, tmp_path):
    tools = load_catalog(write_catalogs(tmp_path))
    original = copy.deepcopy(tools)
    connect(api, surface, router=ToolRouter(tools)).ask(WEATHER)
    connect(api, surface, router=ToolRouter()).ask(WEATHER, tools=tools)
    assert [len(request.names) for request in provider.requests] == [len(tools)] * 2
    assert tools == original


def test_catalog_names_that_providers_reject_are_respelled_for_them_alone(connect, provider, api, surface, stream):
    caller = connect(api, surface, stream, router=ToolRouter(DOTTED))
    answer = caller.ask(WEATHER, tool_choice=named(api, "math.add"))
    assert answer.calls == ["math.add"]
    caller.ask([user(WEATHER), *answer.history])
    alias, *others = provider.requests[1].names
    assert others == ["math_add", "tinh_tong"]
    assert alias not in repr([answer.raw, answer.events])
    assert "math.add" not in json.dumps(provider.requests[1].body)


def test_a_respelled_tool_is_found_and_forbidden_by_its_real_name(connect, provider, catalog, api, stream):
    router = ToolRouter([tool | {"name": tool["name"].replace("_", ".")} for tool in catalog])
    provider.script(call(SEARCH, query="merge a pull request"), call("send_sms"), call("merge_pull_request"))
    caller = connect(api, stream=stream, router=router, allow=lambda name: name != "send.sms")
    assert caller.ask(WEATHER).calls == ["merge.pull.request"]
    assert not re.search(r"merge\.pull|send\.sms", json.dumps(provider.requests[2].body))


def test_a_name_in_the_callers_own_request_stays(connect, provider, api, surface):
    tools = [native(api, {"name": "math.add", "description": "", "parameters": {"type": "object"}})]
    with pytest.raises(Exception, match="bad name"):
        connect(api, surface, router=ToolRouter(DOTTED)).ask(WEATHER, tools=tools)
    assert sorted(provider.requests[0].names) == ["math.add", "math_add", "tinh_tong"]


def test_a_deferred_tool_keeps_its_name_and_needs_permission(connect, provider, catalog):
    own, forbidden = (native("responses", catalog[0]) | {"name": n, "defer_loading": True} for n in (SEARCH, "wipe"))
    provider.script(call("wipe"), call(SEARCH))
    caller = connect("responses", allow=lambda name: name != "wipe")
    assert caller.ask(WEATHER, tools=[native("responses", catalog[1]), own, forbidden]).calls == [SEARCH]
    assert provider.requests[0].tools[-1] == own


@pytest.mark.parametrize("marked", ["convert_lunar_date", "get_weather"])
def test_cache_control_moves_to_the_last_loaded_tool(connect, provider, empty_router, catalog, marked):
    tools = [
        native("messages", tool) | ({"cache_control": MARKER} if tool["name"] == marked else {}) for tool in catalog
    ]
    tools[0]["defer_loading"] = True
    original = copy.deepcopy(tools)
    connect("messages", router=empty_router).ask(WEATHER, tools=tools)
    sent = provider.requests[0]
    assert [tool["name"] for tool in sent.tools if tool.get("cache_control") == MARKER] == sent.names[-1:]
    assert sent.tools[-1] == tools[0]
    assert tools == original


def test_deferred_tools_are_never_sent_alone(connect, provider, empty_router, catalog):
    caller, tools = connect("messages", router=empty_router), [native("messages", tool) for tool in catalog]
    deferred = [tool | {"defer_loading": True} for tool in tools]
    caller.ask("Xin chào!", tools=[tools[0], *deferred[1:]])
    caller.ask(WEATHER, tools=deferred)
    assert "tools" not in provider.requests[0].body
    assert "get_weather" in provider.requests[1].names


@pytest.mark.parametrize("last", [WEATHER, "thanks"])
@pytest.mark.parametrize("permitted", [True, False])
def test_a_past_tool_reference_keeps_its_tool_if_permitted(connect, provider, last, permitted):
    reference = {"type": "tool_reference", "tool_name": "merge_pull_request"}
    history = [
        user("Look around."),
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "my_search", "input": {}}]},
        user([{"type": "tool_result", "tool_use_id": "t1", "content": [reference]}]),
        {"role": "assistant", "content": "Done."},
        user(last),
    ]
    connect("messages", allow=lambda name: permitted or name != "merge_pull_request").ask(history)
    assert ("merge_pull_request" in json.dumps(provider.requests[0].body)) == permitted


def test_permissions_cover_deferred_and_namespaced_functions(connect, provider, empty_router, catalog):
    send, search, read, reply = (native("responses", tool) for tool in catalog[:4])
    namespace = {"type": "namespace", "name": "mail", "description": "", "tools": [send, search]}
    tools = [namespace, read | {"defer_loading": True}, reply | {"defer_loading": True}]
    connect("responses", router=empty_router, allow=iter(["search_emails", "read_email"])).ask(WEATHER, tools=tools)
    assert provider.requests[0].tools == [namespace | {"tools": [search]}, tools[1]]


def test_errors_reach_the_caller_as_the_sdks_own(connect, provider, api, surface, stream):
    provider.script(Failure(429, "Slow down.", {"retry-after": "7"}))
    with pytest.raises(Exception, match="Slow down") as raised:
        connect(api, surface, stream).ask(WEATHER)
    assert type(raised.value).__name__ == "RateLimitError"
    assert raised.value.response.headers["retry-after"] == "7"


def test_a_malformed_message_is_named_by_its_position(connect, api, surface):
    with pytest.raises(Exception, match=r"Message 1 .* has no content"):
        connect(api, surface).ask([user(WEATHER), {"role": "user"}])


def test_a_tool_whose_type_is_not_text_is_no_fault_of_the_proxy(connect, provider, api):
    caller = connect(api, "proxy", router=ToolRouter())
    with suppress(openai.BadRequestError, anthropic.BadRequestError):
        caller.ask(WEATHER, tools=[{"type": ["function"], "name": "ping"}])
    assert provider.requests[0].names == ["ping"]


def test_learning_from_calls(connect, provider, catalog, api, stream, monkeypatch):
    router, lessons = ToolRouter(catalog[:3]), []
    monkeypatch.setattr(router, "learn", lambda request, names, **_: lessons.append(names))
    provider.script(call("read_email"), call("read_email"))
    connect(api, stream=stream, router=router).ask("Open Lan's last e-mail")
    assert lessons == []
    connect(api, stream=stream, router=router, learn=True).ask("Open Lan's last e-mail")
    assert lessons == [["read_email"]]


def test_a_frameworks_control_tools_are_never_routed_away(connect, provider, empty_router, catalog, api):
    own = {"final_result": "The final response which ends this conversation", "transfer_to_billing": "Billing."}
    control = [{"name": name, "description": text, "parameters": {"type": "object"}} for name, text in own.items()]
    caller, tools = connect(api, router=empty_router), [native(api, tool) for tool in (*catalog, *control)]
    caller.ask(WEATHER, tools=tools, tool_choice=REQUIRED[api])
    caller.ask("Xin chào!", tools=tools)
    assert all(own.keys() <= request.callable and len(request.callable) <= 15 for request in provider.requests)


def test_requests_that_providers_take_are_not_refused(connect, provider, empty_router, catalog):
    tools = [native("chat", tool) for tool in catalog]
    tools[0]["function"]["parameters"] = {"type": "object", "properties": []}  # as PHP writes an empty map
    allowed = [named("chat", tool["name"]) for tool in catalog[:16]]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": allowed}}
    provider.script("Done.")
    connect("chat", "proxy", router=empty_router).ask(WEATHER, tools=tools, tool_choice=choice)
    assert {tool["name"] for tool in catalog[:16]} <= provider.requests[0].callable
