"""Tools that change inline, in LangChain and pydantic-ai."""

import json
from itertools import pairwise

import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

from frameworks.loop import wait
from providers import Failure, call, history
from toolsift import ToolRouter, ToolRouterMiddleware
from toolsift.integrations.providers import inline

TURNS = [
    ("What's the weather in Hanoi?", [call("get_weather", city="Hanoi"), "Sunny."]),
    ("Play some jazz", [call("play_music"), "Playing."]),
    ("And the weather in Hue?", [call("get_weather", city="Hue"), "Rainy."]),
]
SEARCHING = ("Now the usual", [call("search_tools", query="merge a pull request"), call("merge_pull_request"), "Done."])


def langchain(api, catalog, wrapped, thinking, **options):
    if api == "messages":
        model = ChatAnthropic(model="model", max_tokens=2000, max_retries=0, thinking=thinking and {"type": "adaptive"})
    else:
        model = ChatOpenAI(
            model="model", use_responses_api=True, max_retries=0, reasoning=thinking and {"effort": "low"}
        )
    tools = [
        StructuredTool(name=t["name"], description=t["description"], args_schema=t["parameters"], func=lambda **_: "ok")
        for t in catalog
    ]
    if wrapped:
        agent = create_agent(ToolRouter().wrap(model, **options), tools)
    else:
        caching = AnthropicPromptCachingMiddleware(unsupported_model_behavior="ignore")
        agent = create_agent(model, tools, middleware=[ToolRouterMiddleware(**options), caching])
    return lambda messages, text: agent.invoke({"messages": [*messages, HumanMessage(text)]})["messages"]


def pydantic(api, catalog, thinking, **options):
    tools = [
        pydantic_ai.Tool.from_schema(lambda **_: "ok", t["name"], t["description"], t["parameters"]) for t in catalog
    ]
    settings = {"anthropic_thinking": {"type": "adaptive"}, "openai_reasoning_effort": "low"} if thinking else {}
    model = "anthropic:model" if api == "messages" else "openai-responses:model"
    agent = pydantic_ai.Agent(model, tools=tools, model_settings={"anthropic_cache_tool_definitions": True, **settings})
    agent = ToolRouter().wrap(agent, **options)
    return lambda messages, text: wait(agent.run(text, message_history=messages)).all_messages()


@pytest.fixture(params=["responses", "messages"])
def api(request):
    return request.param


@pytest.fixture(params=["middleware", "wrapper", "pydantic-ai"])
def surface(request):
    return request.param


@pytest.fixture
def converse(api, surface, provider, catalog):
    def converse(turns, thinking=None, **options):
        if surface == "pydantic-ai":
            ask = pydantic(api, catalog, thinking, **options)
        else:
            ask = langchain(api, catalog, surface == "wrapper", thinking, **options)
        messages = []
        for text, script in turns:
            provider.script(*script)
            messages = ask(messages, text)
        assert not has_changes(messages)
        assert not [request.rejection for request in provider.requests if request.rejection]
        assert all(len(request.callable) <= 15 for request in provider.requests)
        return provider.requests

    return converse


@pytest.fixture
def known_model(monkeypatch):
    monkeypatch.setattr(inline, "_KNOWN", dict.fromkeys(["messages", "responses"], ("127.0.0.1", ("model",))))


def has_changes(value):
    return any(f"'{kind}'" in repr(value) for kind in ("tool_addition", "tool_removal", "configuration_update"))


def prompt(request):
    """Less the cache markers, which move."""
    return json.loads(json.dumps(history(request.body)), object_hook=lambda each: each | {"cache_control": None})


@pytest.mark.parametrize("thinking", [None, True])
def test_each_request_continues_the_one_before(converse, thinking):
    requests = converse(TURNS, thinking, tool_changes="inline")
    assert ["play_music" in request.callable for request in requests[:3]] == [False, False, True]
    assert has_changes(requests[-1].body)
    for before, after in pairwise(requests):
        assert json.dumps(after.tools) == json.dumps(before.tools)
        assert prompt(after)[: len(prompt(before))] == prompt(before)


def test_what_a_search_finds_is_added_inline(converse):
    *_, searching, found, _ = converse([TURNS[0], SEARCHING], tool_changes="inline")
    assert ["merge_pull_request" in request.callable for request in (searching, found)] == [False, True]
    assert found.tools == searching.tools
    assert prompt(found)[: len(prompt(searching))] == prompt(searching)


def test_an_unknown_provider_gets_a_list(converse):
    assert not has_changes([request.body for request in converse(TURNS[:2])])


@pytest.mark.parametrize(("mode", "expected"), [("auto", True), ("list", False)])
def test_a_known_provider_gets_changes_unless_told_otherwise(converse, known_model, mode, expected):
    assert has_changes(converse(TURNS[:2], tool_changes=mode)[-1].body) == expected


def test_a_refusal_is_followed_by_lists(converse, known_model):
    text, script = TURNS[1]
    requests = converse([TURNS[0], (text, [Failure(400, "tool_addition is not supported"), *script])])
    assert [has_changes(request.body) for request in requests[2:]] == [True, False, False]
    assert "play_music" in requests[3].names
