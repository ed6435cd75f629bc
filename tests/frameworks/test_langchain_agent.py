import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from frameworks.loop import wait
from providers import OUTPUT_TOKENS, call
from toolsift import ToolRouter, ToolRouterMiddleware, ToolsiftError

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
def test_a_search_leaves_no_trace_in_the_state(tools, model, provider, ran, run):
    provider.script(SEARCH, MERGE, "Merged.")
    state = run(create_agent(model, tools, middleware=[ToolRouterMiddleware()]), WEATHER)
    assert ran == ["merge_pull_request"]
    assert texts(state)[1:] == ["", "done", "Merged."]
    assert state["messages"][1].usage_metadata["output_tokens"] == 2 * OUTPUT_TOKENS
    assert ["merge_pull_request" in request.names for request in provider.requests] == [False, True, True]


def test_a_search_is_in_no_stream(tools, model, provider):
    agent = create_agent(model, tools, middleware=[ToolRouterMiddleware()])

    async def events():
        return [event async for event in agent.astream_events(WEATHER)]

    provider.script(*[SEARCH, MERGE, "Merged."] * 2)
    for seen in (list(agent.stream(WEATHER, stream_mode=["messages", "updates"])), wait(events())):
        assert "Merged." in repr(seen)
        assert "search_tools" not in repr(seen)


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


def test_a_tool_that_later_middleware_drops_stays_dropped(tools, model, provider):
    @wrap_model_call
    def drop(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if tool.name != "get_weather"]))

    provider.script(call("search_tools", query="weather"), "No.")
    create_agent(model, tools, middleware=[ToolRouterMiddleware(), drop]).invoke(WEATHER)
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
        ({"allow": lambda request: None}, "must return names"),
        ({"tools": [add, add]}, "Duplicate"),
    ],
)
def test_mistakes_are_named(tools, provider, options, message):
    with pytest.raises(ToolsiftError, match=message):
        create_agent("openai:model", tools, middleware=[ToolRouterMiddleware(**options)]).invoke(WEATHER)
    assert not provider.requests
