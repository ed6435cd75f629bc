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
from pydantic_ai.usage import UsageLimits

from providers import INPUT_TOKENS, OUTPUT_TOKENS, Reply, call, history
from toolsift import ToolRouter, ToolsiftError
from toolsift.integrations.tally import Tally
from untidy import DOTTED

WEATHER = "What's the weather in Hanoi?"
SEARCH = call("search_tools", query="merge a pull request")
MERGE = call("merge_pull_request", number=7)

agents.set_tracing_disabled(True)


class Outcome(NamedTuple):
    output: object
    usage: object
    history: str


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
    async def drain(context, stream):
        async for _ in stream:
            pass

    agent = pydantic_ai.Agent(f"{api}:model", tools=tools, model_settings=settings, output_type=output_type)
    result = await router.wrap(agent, **options).run(text, event_stream_handler=drain if streamed else None)
    return Outcome(result.output, result.usage, repr(result.all_messages()))


async def run_agents(api, streamed, tools, router, text, settings, output_type, **options):
    model, settings = agents_model(api), agents.ModelSettings(include_usage=True, **settings)
    agent = agents.Agent("helper", model=model, tools=tools, model_settings=settings, output_type=output_type)
    agent = router.wrap(agent, **options)
    result = agents.Runner.run_streamed(agent, text) if streamed else await agents.Runner.run(agent, text)
    events = [getattr(event, "data", None) async for event in result.stream_events()] if streamed else []
    return Outcome(result.final_output, result.context_wrapper.usage, repr([result.to_input_list(), events]))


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


def test_a_search_is_an_ordinary_step(run, provider, ran):
    provider.script(SEARCH, MERGE, "Merged.")
    outcome = run(WEATHER)
    assert (outcome.output, ran) == ("Merged.", ["merge_pull_request"])
    assert (outcome.usage.requests, outcome.usage.output_tokens) == (3, 3 * OUTPUT_TOKENS)
    assert "search_tools" in outcome.history
    assert ["merge_pull_request" in request.names for request in provider.requests] == [False, True, True]
    assert all(len(request.names) <= 15 for request in provider.requests)


def test_no_search_tool_is_sent_without_recovery(run, provider):
    run(WEATHER, recover=False)
    assert "get_weather" in provider.requests[0].names
    assert "search_tools" not in provider.requests[0].names


def test_a_tool_that_was_not_bound_runs_beside_a_search(run, provider, ran):
    provider.script(Reply(calls=[*SEARCH.calls, *MERGE.calls]))
    run(WEATHER)
    assert ran == ["merge_pull_request"]
    assert "merge_pull_request" not in provider.requests[0].names


async def not_merging(name):
    return name != "merge_pull_request"


@pytest.mark.parametrize("allow", [not_merging, ["get_*", "send_*", "list_*", "create_*"]], ids=["async", "patterns"])
def test_a_forbidden_tool_is_not_sent_found_or_run(run, provider, ran, allow):
    provider.script(SEARCH, MERGE, "I cannot.")
    assert run("Merge pull request 7", allow=allow).output == "I cannot."
    assert ran == []
    assert not any("merge_pull_request" in request.names for request in provider.requests)
    assert "merge_pull_request" not in json.dumps(history(provider.requests[1].body))


@pytest.mark.parametrize("allow", [lambda name: {"get_weather"}, {"send_email": False}], ids=["set", "mapping"])
def test_an_answer_that_is_not_a_verdict_stops_the_run(run, provider, allow):
    with pytest.raises(ToolsiftError):
        run(WEATHER, allow=allow)
    assert not provider.requests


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
    assert "name='merge_pull_request'" not in outcome.history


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
    outcome = asyncio.run(run_pydantic("openai-chat", False, tools, router, WEATHER, {}, str))
    assert "ToolSearchReturn" in outcome.history
    assert {"search_tools", "toolsift_search_tools"} <= set(provider.requests[0].names)


def test_pydantic_ais_own_search_finds_no_forbidden_tool(router, provider, catalog, ran):
    tools = pydantic_tools(catalog, ran)
    for tool in tools:
        tool.defer_loading = "pull_request" in tool.name
    provider.script(call("search_tools", queries=["merge pull request"]), MERGE, "No.")
    asyncio.run(run_pydantic("openai-chat", False, tools, router, WEATHER, {}, str, allow=not_merging))
    assert "create_pull_request" in provider.requests[1].names
    assert "merge_pull_request" not in json.dumps(history(provider.requests[1].body))
    assert ran == []


def test_wrapping_a_model_names_the_way(router, provider):
    for model in (infer_model("openai-chat:model"), agents_model("chat")):
        with pytest.raises(ToolsiftError, match=r"router\.wrap\(Agent\("):
            router.wrap(model)
    with pytest.raises(ToolsiftError, match="get_model"):
        router.wrap(agents.Agent("helper", model="model"))


def test_a_search_does_not_add_to_one_requests_tokens(router, provider, catalog, ran):
    agent = router.wrap(pydantic_ai.Agent("openai-chat:model", tools=pydantic_tools(catalog, ran)))
    provider.script(SEARCH, MERGE, "Merged.")
    limits = UsageLimits(per_request_input_tokens_limit=INPUT_TOKENS)
    assert asyncio.run(agent.run(WEATHER, usage_limits=limits)).output == "Merged."


def test_a_wrapped_pydantic_agent_takes_tools_and_wrapping_it_again_narrows_it(router, provider, catalog, ran):
    agent = pydantic_ai.Agent("openai-chat:model", tools=pydantic_tools(catalog, ran))
    agent = router.wrap(router.wrap(agent, allow=["get_weather", "whoami"]), allow=["whoami", "send_sms"])

    @agent.tool_plain
    def whoami() -> str:
        return "Lan"

    asyncio.run(agent.run(WEATHER))
    assert provider.requests[0].names == ["whoami"]


def test_structured_output_survives_small_talk(run):
    assert run("Xin chào!", output_type=City).output == City(name="Hanoi")


def test_it_learns_if_asked(run, provider, catalog):
    router, request = ToolRouter(catalog), "Do the Friday ritual"
    provider.script(MERGE)
    run(request, router=router, learn=True)
    assert router.search(request, 1)[0].name == "merge_pull_request"


def test_pydantic_ai_streams_the_answer_after_a_search(router, provider, catalog, ran):
    agent = router.wrap(pydantic_ai.Agent("openai-chat:model", tools=pydantic_tools(catalog, ran)))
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


@pytest.mark.parametrize("kept", [{}, {"auto_previous_response_id": True}, {"conversation_id": "conv_1"}], ids=str)
def test_the_agents_sdk_recovers_wherever_the_history_is_kept(router, provider, catalog, ran, streamed, kept):
    agent = agents.Agent(
        "helper",
        model=agents_model("responses"),
        tools=agents_tools(catalog, ran),
        model_settings=agents.ModelSettings(reasoning={"effort": "low"}),
    )
    agent = router.wrap(agent)
    provider.script(SEARCH, MERGE, Reply(calls=[*SEARCH.calls, *MERGE.calls]), "Merged.")

    async def output():
        if not streamed:
            return (await agents.Runner.run(agent, WEATHER, **kept)).final_output
        result = agents.Runner.run_streamed(agent, WEATHER, **kept)
        async for _ in result.stream_events():
            pass
        return result.final_output

    assert asyncio.run(output()) == "Merged."
    assert all("get_weather" in request.names for request in provider.requests)
    assert "merge_pull_request" in provider.requests[1].names


def test_handoffs_and_a_named_choice_are_kept(router, provider, catalog, ran):
    model = agents_model("responses")
    agent = agents.Agent(
        "helper",
        model=model,
        tools=agents_tools(catalog, ran),
        handoffs=[agents.Agent("billing", model=model)],
        model_settings=agents.ModelSettings(tool_choice="send_sms"),
    )
    asyncio.run(agents.Runner.run(router.wrap(agent), WEATHER))
    assert {"send_sms", "transfer_to_billing"} <= set(provider.requests[0].names)
    assert ran == ["send_sms"]


@pytest.fixture
def helper(provider, catalog, ran):
    return agents.Agent("helper", model=agents_model("responses"), tools=agents_tools(catalog, ran))


def test_the_agents_sdk_still_sees_its_own_model(router, provider):
    class Queueing(agents.OpenAIResponsesModel):
        def get_live_input_mode(self):
            return "queue"

        def _supports_default_prompt_cache_key(self):  # otherwise true only at OpenAI's own address
            return True

    agent = router.wrap(agents.Agent("helper", model=Queueing("model", AsyncOpenAI())))
    asyncio.run(agents.Runner.run(agent, WEATHER))
    assert provider.requests[0].body["prompt_cache_key"]
    assert (agent.model.get_live_input_mode(), isinstance(agent.model, Queueing)) == ("queue", True)


@pytest.mark.parametrize(
    "behavior",
    [
        "stop_on_first_tool",
        {"stop_at_tool_names": ["send_sms", "merge_pull_request"]},
        lambda _, results: agents.ToolsToFinalOutputResult(True, results[0].output),
    ],
    ids=["first", "named", "function"],
)
def test_an_agent_does_not_stop_at_a_search_or_a_refusal(router, provider, helper, behavior):
    agent = router.wrap(helper.clone(tool_use_behavior=behavior), allow=lambda name: name != "send_sms")
    provider.script(SEARCH, call("send_sms"), MERGE)
    assert asyncio.run(agents.Runner.run(agent, WEATHER)).final_output == "done"


def test_a_clone_is_routed_and_the_original_is_not(router, provider, helper, catalog):
    agent = router.wrap(router.wrap(helper, allow=["get_weather", "send_sms"]), allow=["get_*"])
    for made in (agent.clone(name="twin", model=agents_model("responses")), helper):
        provider.script("Hello.")
        asyncio.run(agents.Runner.run(made, WEATHER))
    assert [len(request.names) for request in provider.requests] == [1, len(catalog)]


def test_permissions_hold_under_a_runs_own_model(router, provider, helper, ran):
    provider.script(MERGE, "No.")
    config = agents.RunConfig(model=agents_model("responses"))
    asyncio.run(agents.Runner.run(router.wrap(helper, allow=not_merging), WEATHER, run_config=config))
    assert ran == []


def test_permissions_cover_built_in_tools_that_run_locally(router, provider, helper):
    tools = [*helper.tools, agents.ShellTool(executor=lambda _: "ran"), agents.WebSearchTool()]
    provider.script("Hello.")
    asyncio.run(agents.Runner.run(router.wrap(helper.clone(tools=tools), allow=["get_weather"]), WEATHER))
    assert provider.requests[0].names == ["get_weather", "web_search"]


def test_a_permission_withdrawn_during_an_approval_stops_the_call(router, provider, helper, ran):
    for tool in helper.tools:
        tool.needs_approval = True
    permitted = {"merge_pull_request"}
    agent = router.wrap(helper, allow=permitted.__contains__)
    provider.script(MERGE, "No.")

    async def approve_too_late():
        paused = await agents.Runner.run(agent, WEATHER)
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        permitted.clear()
        return await agents.Runner.run(agent, state)

    assert (asyncio.run(approve_too_late()).final_output, ran) == ("No.", [])


def test_shadow_sends_every_permitted_tool_and_counts_the_misses(run, provider, catalog, ran):
    router = ToolRouter()
    provider.script(MERGE, call("send_sms"), "Merged.")
    assert run(WEATHER, router=router, shadow=True, allow=lambda name: name != "send_sms").output == "Merged."
    assert provider.requests[0].names == [tool["name"] for tool in catalog if tool["name"] != "send_sms"]
    counts = Tally.of(router).counts
    assert (ran, counts.requests, counts.missed) == (["merge_pull_request"], 3, {"merge_pull_request": 1})
