import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    TodoListMiddleware,
    wrap_model_call,
    wrap_tool_call,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.chat_models import init_chat_model
from langchain.tools import ToolRuntime
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from frameworks.loop import wait
from providers import OUTPUT_TOKENS, Reply, call
from spies import SpyEmbeddings
from toolsift import ToolRouter, ToolRouterMiddleware, ToolsiftError
from toolsift.catalog import load_catalog
from toolsift.integrations.tally import Tally

WEATHER = {"messages": "What's the weather in Hanoi?"}
SEARCH = call("search_tools", query="merge a pull request")
MERGE = call("merge_pull_request", number=7)

sync_and_async = pytest.mark.parametrize(
    "run", [lambda agent, state: agent.invoke(state), lambda agent, state: wait(agent.ainvoke(state))]
)


def add(a: int, b: int) -> int:
    return a + b


class City(BaseModel):
    name: str


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(catalog, ran):
    def runnable(name, description, parameters, **_):
        return StructuredTool(
            name=name, description=description, args_schema=parameters, func=lambda **_: ran.append(name) or "done"
        )

    return [runnable(**definition) for definition in catalog]


def texts(state):
    return [message.text for message in state["messages"]]


@sync_and_async
@pytest.mark.parametrize("source", [list, ToolRouter])
def test_a_function_with_no_docstring_is_found_and_run(catalog, model, provider, source, run):
    agent = create_agent(model, middleware=[ToolRouterMiddleware(source([*catalog, add]))])
    provider.script(call("add", a=4, b=7), "Bằng 11.")
    assert texts(run(agent, {"messages": "Hãy cộng 4 và 7 giúp tôi"}))[2:] == ["11", "Bằng 11."]
    run(agent, {"messages": "Xin chào!"})
    first, second, greeting = provider.requests
    assert "add" in first.names
    assert len(first.names) <= 15
    assert json.dumps(first.tools) == json.dumps(second.tools)
    assert not {"tools", "tool_choice", "parallel_tool_calls"} & greeting.body.keys()


def test_one_tool_needs_no_list():
    assert [tool.name for tool in ToolRouterMiddleware(add).tools] == ["add"]


def test_it_routes_the_agents_own_tools(tools, model, provider, ran):
    middleware = ToolRouterMiddleware(max_tools=4, always_include=["send_sms"])
    provider.script(call("get_weather", city="Hanoi"))
    create_agent(model, tools, middleware=[middleware]).invoke(WEATHER)
    assert ran == ["get_weather"]
    assert {"get_weather", "send_sms"} <= set(provider.requests[0].names)
    assert len(provider.requests[0].names) <= 4


@sync_and_async
def test_a_search_is_an_ordinary_step(tools, model, provider, ran, run):
    provider.script(SEARCH, MERGE, "Merged.")
    state = run(create_agent(model, tools, middleware=[ToolRouterMiddleware()]), WEATHER)
    _, search, found, _, done, answer = state["messages"]
    assert (ran, done.text, answer.text) == (["merge_pull_request"], "done", "Merged.")
    assert (search.tool_calls[0]["name"], found.status) == ("search_tools", "success")
    assert "merge_pull_request" in found.text
    assert search.usage_metadata["output_tokens"] == OUTPUT_TOKENS
    assert ["merge_pull_request" in request.names for request in provider.requests] == [False, True, True]


def test_another_process_can_go_on_from_a_search(tools, provider):
    saver, thread = InMemorySaver(), {"configurable": {"thread_id": "1"}}

    def agent(**options):
        return create_agent("openai:model", tools, middleware=[ToolRouterMiddleware()], checkpointer=saver, **options)

    provider.script(SEARCH, "Found it.")
    agent(interrupt_before=["tools"]).invoke(WEATHER, thread)
    assert texts(agent().invoke(None, thread))[-1] == "Found it."
    assert "merge_pull_request" in provider.requests[1].names


def test_a_search_is_traced_as_a_tool(tools, provider):
    async def tools_started():
        agent = create_agent("openai:model", tools, middleware=[ToolRouterMiddleware()])
        return [event["name"] async for event in agent.astream_events(WEATHER) if event["event"] == "on_tool_start"]

    provider.script(SEARCH, MERGE, "Merged.")
    assert wait(tools_started()) == ["search_tools", "merge_pull_request"]


def test_an_agents_own_search_tools_keeps_its_name(tools, provider):
    own = StructuredTool(name="search_tools", description="Search a hardware shop.", args_schema={}, func=lambda: "saw")
    provider.script(call("search_tools"), "A saw.")
    agent = create_agent("openai:model", [*tools, own], middleware=[ToolRouterMiddleware()])
    assert texts(agent.invoke(WEATHER))[2] == "saw"
    assert "toolsift_search_tools" in provider.requests[0].names


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("text", [WEATHER["messages"], "Xin chào!"])
def test_other_middlewares_tools_are_never_routed_away(tools, provider, order, text):
    class Arithmetic(AgentMiddleware):
        def __init__(self):
            self.tools = [tool(description="Add two numbers.")(add)]

    def sent(**options):
        middleware = [TodoListMiddleware(), ToolRouterMiddleware(max_tools=4, **options), Arithmetic()]
        provider.script("Hello.")
        create_agent("openai:model", tools, middleware=middleware[::order]).invoke({"messages": text})
        return set(provider.requests[-1].names)

    assert {"write_todos", "add"} <= sent()
    assert len(sent()) <= 6
    assert "add" not in sent(allow=lambda name: name != "add")


def test_a_configurable_model_is_routed(tools, provider, ran):
    model = init_chat_model("openai:model", configurable_fields=["model"])
    provider.script(SEARCH, MERGE, "Merged.")
    agent = create_agent(model, tools, middleware=[ToolRouterMiddleware()])
    agent.invoke(WEATHER, {"configurable": {"model": "openai:other"}})
    assert ran == ["merge_pull_request"]
    assert all(len(request.names) <= 15 and request.body["model"] == "other" for request in provider.requests)


def test_its_tools_vectors_are_stored(catalog, tmp_path):
    def embedded():
        spy = SpyEmbeddings()
        ToolRouterMiddleware([*catalog[:5], add], index=tmp_path / "tools.db", model=spy, always_include=["agents_own"])
        return [text for text in spy.documents if "email" in text.lower()]

    assert embedded()
    assert not embedded()


@pytest.mark.parametrize("thinking", [{"type": "adaptive"}, {"type": "enabled", "budget_tokens": 1024}], ids=str)
def test_claudes_thinking_survives_a_search(tools, provider, thinking):
    model = ChatAnthropic(model="model", max_tokens=2000, max_retries=0, thinking=thinking)
    provider.script(SEARCH, MERGE, "Merged.")
    assert texts(create_agent(model, tools, middleware=[ToolRouterMiddleware()]).invoke(WEATHER))[-1] == "Merged."


@pytest.mark.parametrize(
    "allow", [lambda name: not name.startswith("admin."), ["math.add"]], ids=["denying test", "allowing list"]
)
@pytest.mark.parametrize("given_to", ["middleware", "agent"])
def test_rules_see_a_loaded_tools_own_name(tmp_path, model, provider, ran, allow, given_to):
    @wrap_tool_call
    def run_definitions(request, handler):
        ran.append(request.tool_call["name"])
        return ToolMessage("done", tool_call_id=request.tool_call["id"])

    (path := tmp_path / "tools.json").write_text(json.dumps([{"name": "admin.delete_user"}, {"name": "math.add"}]))
    own, agents = (path, []) if given_to == "middleware" else ([], load_catalog(path))
    for order in (1, -1):
        provider.script(Reply(calls=[("admin_delete_user", {}), ("math_add", {})]), call("admin_delete_user"), "Done.")
        middleware = [run_definitions, ToolRouterMiddleware(own, allow=allow)]
        assert texts(create_agent(model, agents, middleware=middleware[::order]).invoke(WEATHER))[-1] == "Done."
    assert ran == ["math_add"] * 2
    assert all(request.names == ["math_add"] for request in provider.requests)


def test_a_name_that_providers_reject_is_respelled_for_them_alone(model, provider):
    provider.script(call("math_add", a=4, b=7), "11.")
    agent = create_agent(model, [tool("math.add", description="Add.")(add)], middleware=[ToolRouterMiddleware()])
    messages = agent.invoke({"messages": "Add 4 and 7"})["messages"]
    assert (messages[1].tool_calls[0]["name"], messages[2].text) == ("math.add", "11")


async def only_weather(name):
    return name == "get_weather"


async def weather_for_all(request):
    return ["get_w*"]


@pytest.mark.parametrize("allow", [only_weather, weather_for_all])
def test_async_permissions_are_awaited_or_refused(tools, provider, ran, allow):
    agent = create_agent("openai:model", tools, middleware=[ToolRouterMiddleware(allow=allow)])
    with pytest.raises(ToolsiftError, match="async"):
        agent.invoke(WEATHER)
    provider.script(MERGE, call("get_weather", city="Hanoi"), "Sunny.")
    wait(agent.ainvoke(WEATHER))
    assert (ran, provider.requests[0].names) == (["get_weather"], ["get_weather"])


def test_a_catalog_tool_that_was_not_bound_runs_with_its_injected_arguments(catalog, model, provider):
    def whoami(runtime: ToolRuntime[dict]) -> str:
        return runtime.context["user"]

    router = ToolRouter(catalog)
    agent = create_agent(model, middleware=[ToolRouterMiddleware(router)])
    router.add(whoami)
    provider.script(call("whoami"))
    assert texts(agent.invoke(WEATHER, context={"user": "Lan"}))[2] == "Lan"
    assert "whoami" not in provider.requests[0].names


def test_permissions_follow_the_request(tools, model, provider, ran):
    middleware = ToolRouterMiddleware(allow=lambda request: request.runtime.context["may"])
    agent = create_agent(model, tools, middleware=[middleware])
    provider.script(MERGE, "I cannot.", MERGE, "Merged.")
    agent.invoke(WEATHER, context={"may": ["get_weather"]})
    assert (ran, provider.requests[0].names) == ([], ["get_weather"])
    agent.invoke(WEATHER, context={"may": ["merge_pull_request"]})
    assert ran == ["merge_pull_request"]


def test_a_permission_withdrawn_during_an_interrupt_stops_the_call(tools, model, provider, ran):
    middleware = [
        HumanInTheLoopMiddleware({"merge_pull_request": True}),
        ToolRouterMiddleware(allow=lambda request: request.runtime.context["may"]),
    ]
    agent = create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    provider.script(MERGE)
    agent.invoke(WEATHER, thread, context={"may": ["merge_pull_request"]})
    state = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread, context={"may": []})
    assert ran == []
    assert state["messages"][2].status == "error"


def test_an_unknown_name_does_not_reveal_the_other_tools(tools, model, provider):
    provider.script(call("made_up"))
    state = create_agent(model, tools, middleware=[ToolRouterMiddleware(allow=["get_weather"])]).invoke(WEATHER)
    assert state["messages"][2].status == "error"
    assert "send_email" not in json.dumps(provider.requests[1].body)


@pytest.mark.parametrize("text", [WEATHER["messages"], "Xin chào!"])
@pytest.mark.parametrize("strategy", [ToolStrategy, ProviderStrategy])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_structured_response_arrives(tools, model, provider, strategy, text, wrapped):
    options = (
        {"model": ToolRouter().wrap(model)} if wrapped else {"model": model, "middleware": [ToolRouterMiddleware()]}
    )
    provider.script(call("City", name="Hanoi") if strategy is ToolStrategy else '{"name": "Hanoi"}')
    state = create_agent(tools=tools, response_format=strategy(City), **options).invoke({"messages": text})
    assert state["structured_response"] == City(name="Hanoi")
    assert ("City" in provider.requests[0].names) == (strategy is ToolStrategy)
    assert len(set(provider.requests[0].names) - {"City"}) <= (0 if text == "Xin chào!" else 15)


@pytest.mark.parametrize("order", [1, -1])
def test_prompt_caching_works_before_or_after_it(tools, provider, order):
    router = ToolRouterMiddleware(allow=lambda name: name != tools[-1].name)  # the marked tool is never sent
    middleware = [AnthropicPromptCachingMiddleware(unsupported_model_behavior="raise"), router]
    provider.script(SEARCH, "No.")
    create_agent(ChatAnthropic(model="model", max_tokens=100), tools, middleware=middleware[::order]).invoke(WEATHER)
    for request in provider.requests:
        assert [sent["name"] for sent in request.tools if "cache_control" in sent] == request.names[-1:]


def test_the_permissions_of_a_wrapped_model_hold_under_it(tools, model, provider, ran):
    wrapped = ToolRouter().wrap(model, allow=lambda name: name != "get_weather")
    provider.script(call("get_weather", city="Hanoi"), "No.")
    create_agent(wrapped, tools, middleware=[ToolRouterMiddleware()]).invoke(WEATHER)
    assert ran == []
    assert all(len(request.names) <= 15 and "get_weather" not in request.names for request in provider.requests)


@pytest.mark.parametrize("order", [1, -1])
def test_a_tool_that_other_middleware_drops_stays_dropped(tools, model, provider, order):
    @wrap_model_call
    def drop(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if tool.name != "get_weather"]))

    provider.script(call("search_tools", query="weather"), "No.")
    create_agent(model, middleware=[ToolRouterMiddleware(tools), drop][::order]).invoke(WEATHER)
    assert ["get_weather" in request.names for request in provider.requests] == [False, False]


@pytest.mark.parametrize("learn", [False, True])
def test_it_learns_from_calls_only_if_asked(tools, model, provider, learn):
    middleware, request = ToolRouterMiddleware(learn=learn), "Do the Friday ritual"

    def score():
        hits = middleware.router.step((), tools=tools).search(request, len(tools))
        return next(hit.score for hit in hits if hit.name == "merge_pull_request")

    before = score()
    provider.script(SEARCH, MERGE)
    create_agent(model, tools, middleware=[middleware]).invoke({"messages": request})
    assert (score() > before) == learn


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"always_include": ["sned_sms"]}, "sned_sms"),
        ({"allow": lambda name: ["get_weather"]}, "True or False"),
        ({"allow": {"send_email": False}}, "list of tool names"),
        ({"allow": lambda request: {"send_email": False}}, "list of tool names"),
        ({"allow": lambda request: None}, "must return names"),
        ({"tools": [add, add]}, "Duplicate"),
    ],
)
def test_mistakes_are_named(tools, provider, options, message):
    with pytest.raises(ToolsiftError, match=message):
        create_agent("openai:model", tools, middleware=[ToolRouterMiddleware(**options)]).invoke(WEATHER)
    assert not provider.requests


@pytest.mark.parametrize("wrapped", [False, True])
def test_shadow_sends_the_request_untouched_and_counts_the_misses(tools, model, provider, wrapped):
    def run(**options):
        router = ToolRouter()
        middleware = [] if wrapped else [ToolRouterMiddleware(router, shadow=True, **options)]
        provider.script(MERGE, "Merged.")
        llm = router.wrap(model, shadow=True, **options) if wrapped else model
        assert texts(create_agent(llm, tools, middleware=middleware).invoke(WEATHER))[-1] == "Merged."
        return Tally.of(router).counts

    provider.script("Sunny.")
    create_agent(model, tools).invoke(WEATHER)
    counts = run()
    assert provider.requests[1].body == provider.requests[0].body
    assert (counts.requests, counts.missed) == (2, {"merge_pull_request": 1})
    assert run(allow=["get_weather"]).calls == 0
    assert provider.requests[-1].names == ["get_weather"]


def test_shadow_adds_no_failure(tools, provider):
    middleware = ToolRouterMiddleware(shadow=True)
    untidy = {"type": "function", "function": {"name": "untidy", "parameters": {"type": "object", "required": "a"}}}
    provider.script("Sunny.")
    assert (
        texts(create_agent("openai:model", [*tools, untidy], middleware=[middleware]).invoke(WEATHER))[-1] == "Sunny."
    )
    assert Tally.of(middleware.router).counts.failures == 1
