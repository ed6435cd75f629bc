"""pydantic-ai and the OpenAI Agents SDK, held to the same behaviour."""

import asyncio
import json
from typing import NamedTuple

import agents
import pydantic_ai
import pytest
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai.models import infer_model

from providers import OUTPUT_TOKENS, Reply, call
from toolsift import ToolRouter, ToolsiftError
from toolsift.integrations.recovery import MAX_ROUNDS
from untidy import DOTTED

WEATHER = "What's the weather in Hanoi?"
SEARCH = call("search_tools", query="merge a pull request")
MERGE = call("merge_pull_request", number=7)

agents.set_tracing_disabled(True)


class Outcome(NamedTuple):
    output: object
    output_tokens: int
    seen: str
    """The history and every streamed event."""


class City(BaseModel):
    name: str


@pytest.fixture
def ran():
    return []


def pydantic_tools(catalog, ran):
    def runnable(name, description, parameters, **_):
        return pydantic_ai.Tool.from_schema(lambda **_: ran.append(name) or "done", name, description, parameters)

    return [runnable(**definition) for definition in catalog]


def agents_tools(catalog, ran):
    def runnable(name, description, parameters, **_):
        async def run(*_):
            return ran.append(name) or "done"

        return agents.FunctionTool(name, description, parameters, run, strict_json_schema=False)

    return [runnable(**definition) for definition in catalog]


def agents_model(api):
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    return kind("model", AsyncOpenAI(max_retries=0))


async def run_pydantic(api, streamed, tools, router, text, settings, output_type, **options):
    events = []

    async def record(_, stream):
        events.extend([event async for event in stream])

    model = router.wrap(infer_model(f"{api}:model"), **options)
    agent = pydantic_ai.Agent(model, tools=tools, model_settings=settings, output_type=output_type)
    result = await agent.run(text, event_stream_handler=record if streamed else None)
    return Outcome(result.output, result.usage.output_tokens, repr([result.all_messages(), events]))


async def run_agents(api, streamed, tools, router, text, settings, output_type, **options):
    model = router.wrap(agents_model(api), **options)
    settings = agents.ModelSettings(include_usage=True, **settings)
    agent = agents.Agent("helper", model=model, tools=tools, model_settings=settings, output_type=output_type)
    result = agents.Runner.run_streamed(agent, text) if streamed else await agents.Runner.run(agent, text)
    events = [getattr(event, "data", None) async for event in result.stream_events()] if streamed else []
    usage = result.context_wrapper.usage
    return Outcome(result.final_output, usage.output_tokens, repr([result.to_input_list(), events]))


SURFACES = {
    **{
        f"pydantic-{api}": (run_pydantic, pydantic_tools, api)
        for api in ("openai-chat", "openai-responses", "anthropic")
    },
    **{f"agents-{api}": (run_agents, agents_tools, api) for api in ("chat", "responses")},
}


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture(params=SURFACES)
def run(request, streamed, provider, router, catalog, ran):
    runner, make_tools, api = SURFACES[request.param]

    def run(text, *, router=router, settings=None, output_type=str, only=None, **options):
        tools = make_tools(catalog[:only], ran)
        return asyncio.run(runner(api, streamed, tools, router, text, settings or {}, output_type, **options))

    return run


def test_a_tool_loop_sends_one_short_list(run, provider, ran):
    provider.script(call("get_weather", city="Hanoi"), "Sunny.")
    assert run(WEATHER).output == "Sunny."
    first, second = provider.requests
    assert ran == ["get_weather"]
    assert "get_weather" in first.names
    assert len(first.names) <= 15
    assert json.dumps(first.tools) == json.dumps(second.tools)


def test_small_talk_sends_no_tool_keys(run, provider):
    assert run("Xin chào!", settings={"parallel_tool_calls": False, "tool_choice": "auto"}).output
    assert not {"tools", "tool_choice", "parallel_tool_calls"} & provider.requests[0].body.keys()


@pytest.mark.parametrize("preamble", ["", "One moment."])
def test_a_search_is_unseen_and_its_usage_counted(run, provider, ran, preamble):
    provider.script(Reply(preamble, SEARCH.calls), MERGE, "Merged.")
    outcome = run(WEATHER)
    assert (outcome.output, outcome.output_tokens, ran) == ("Merged.", 3 * OUTPUT_TOKENS, ["merge_pull_request"])
    assert "search_tools" not in outcome.seen
    assert ["merge_pull_request" in request.names for request in provider.requests] == [False, True, True]
    assert all(len(request.names) <= 15 for request in provider.requests)


def test_a_tool_that_was_not_bound_runs_and_a_search_beside_it_is_dropped(run, provider, ran):
    provider.script(Reply(calls=[*SEARCH.calls, *MERGE.calls]))
    assert "search_tools" not in run(WEATHER).seen
    assert ran == ["merge_pull_request"]
    assert "merge_pull_request" not in provider.requests[0].names


def test_a_forbidden_tool_is_not_sent_found_or_run(run, provider, ran):
    provider.script(SEARCH, MERGE, "I cannot.")
    assert run("Merge pull request 7", allow=lambda name: name != "merge_pull_request").output == "I cannot."
    assert ran == []
    assert not any("merge_pull_request" in request.names for request in provider.requests)


def test_the_search_tool_is_withdrawn_in_the_end(run, provider):
    provider.script(*[SEARCH] * (MAX_ROUNDS - 1), "I give up.")
    assert run(WEATHER).output == "I give up."
    assert "search_tools" not in provider.requests[-1].names


def test_only_tools_that_the_agent_can_run_are_sent(run, provider, catalog):
    provider.script("No.")
    run(WEATHER, only=2)
    assert provider.requests[0].names == [definition["name"] for definition in catalog[:2]]


def test_names_that_providers_reject_are_respelled_for_them_alone(run, provider, catalog, ran):
    for definition in catalog:
        definition["name"] = definition["name"].replace("_", ".")
    provider.script(SEARCH, call("send_sms"), MERGE, "Merged.")
    outcome = run(WEATHER, router=ToolRouter(catalog), allow=lambda name: name != "send.sms")
    assert (outcome.output, ran) == ("Merged.", ["merge.pull.request"])
    assert "'merge_pull_request'" not in outcome.seen


@pytest.mark.parametrize("framework", ["pydantic", "agents"])
def test_a_respelled_tool_can_be_chosen_by_name(router, provider, ran, framework):
    provider.script(call("tinh_tong"))
    if framework == "agents":
        arguments = ("chat", False, agents_tools(DOTTED, ran), router, WEATHER, {"tool_choice": "tính tổng"}, str)
        asyncio.run(run_agents(*arguments))
    else:
        settings = {"tool_choice": pydantic_ai.settings.ToolOrOutput(["tính tổng"])}
        asyncio.run(run_pydantic("openai-chat", False, pydantic_tools(DOTTED, ran), router, WEATHER, settings, str))
    assert ran == ["tính tổng"]
    assert "tinh_tong" in repr(provider.requests[0].body["tool_choice"])


def test_pydantic_ais_own_search_tool_is_left_to_it(router, provider, catalog, ran):
    tools = pydantic_tools(catalog, ran)
    tools[0].defer_loading = True
    provider.script(call("search_tools", queries=["send email"]), "Done.")
    assert "ToolSearchReturn" in asyncio.run(run_pydantic("openai-chat", False, tools, router, WEATHER, {}, str)).seen
    assert {"search_tools", "toolsift_search_tools"} <= set(provider.requests[0].names)


@pytest.mark.parametrize("agent", [pydantic_ai.Agent(), agents.Agent("helper")], ids=["pydantic", "agents"])
def test_an_agent_is_not_a_model(router, agent):
    with pytest.raises(ToolsiftError, match="or a model of"):
        router.wrap(agent)


def test_structured_output_survives_small_talk(run):
    assert run("Xin chào!", output_type=City).output == City(name="Hanoi")


def test_it_learns_if_asked(run, provider, catalog):
    router, request = ToolRouter(catalog), "Do the Friday ritual"
    provider.script(MERGE)
    run(request, router=router, learn=True)
    assert router.search(request, 1)[0].name == "merge_pull_request"


def test_pydantic_ai_streams_the_answer_after_a_search(router, provider, catalog, ran):
    agent = pydantic_ai.Agent(router.wrap(infer_model("openai-chat:model")), tools=pydantic_tools(catalog, ran))
    provider.script(SEARCH, "It is sunny in Hanoi.")

    async def texts():
        prompt = [WEATHER, pydantic_ai.BinaryContent(b"png", media_type="image/png")]
        async with agent.run_stream(prompt) as result:
            return [text async for text in result.stream_text(delta=True, debounce_by=None)]

    assert asyncio.run(texts()) == ["It is su", "nny in H", "anoi."]


def test_claudes_thinking_survives_a_search_in_pydantic_ai(router, provider, catalog, ran, streamed):
    provider.script(SEARCH, MERGE, "Merged.")
    settings, tools = {"anthropic_thinking": {"type": "adaptive"}}, pydantic_tools(catalog, ran)
    assert asyncio.run(run_pydantic("anthropic", streamed, tools, router, WEATHER, settings, str)).output == "Merged."


def test_a_pydantic_ai_stream_can_be_cancelled(router, provider):
    agent = pydantic_ai.Agent(router.wrap(infer_model("openai-chat:model")))
    provider.script("It is sunny in Hanoi.")

    async def cancelled():
        async with agent.run_stream(WEATHER) as result:
            await result.cancel()
            return result.response

    assert asyncio.run(cancelled()).state == "interrupted"


@pytest.mark.parametrize("history", [{}, {"auto_previous_response_id": True}, {"conversation_id": "conv_1"}], ids=str)
def test_the_agents_sdk_recovers_wherever_the_history_is_kept(router, provider, catalog, ran, streamed, history):
    agent = agents.Agent(
        "helper",
        model=router.wrap(agents_model("responses")),
        tools=agents_tools(catalog, ran),
        model_settings=agents.ModelSettings(reasoning={"effort": "low"}),
    )
    provider.script(SEARCH, MERGE, Reply(calls=[*SEARCH.calls, *MERGE.calls]), "Merged.")

    async def output():
        if not streamed:
            return (await agents.Runner.run(agent, WEATHER, **history)).final_output
        result = agents.Runner.run_streamed(agent, WEATHER, **history)
        async for _ in result.stream_events():
            pass
        return result.final_output

    assert asyncio.run(output()) == "Merged."
    assert all("get_weather" in request.names for request in provider.requests)


def test_handoffs_and_a_named_choice_are_kept(router, provider, catalog, ran):
    model = router.wrap(agents_model("responses"))
    agent = agents.Agent(
        "helper",
        model=model,
        tools=agents_tools(catalog, ran),
        handoffs=[agents.Agent("billing", model=model)],
        model_settings=agents.ModelSettings(tool_choice="send_sms"),
    )
    asyncio.run(agents.Runner.run(agent, WEATHER))
    assert {"send_sms", "transfer_to_billing"} <= set(provider.requests[0].names)
    assert ran == ["send_sms"]
