import copy
import json
import operator
import threading
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.chat_models import init_chat_model
from langchain_anthropic import ChatAnthropic
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel

from frameworks.loop import wait
from providers import OUTPUT_TOKENS, Failure, Reply, call
from toolsift import ToolRouter, ToolsiftError
from toolsift.integrations.recovery import MAX_ROUNDS
from untidy import write_catalogs

WEATHER = "What's the weather in Hanoi?"
SEARCH = call("search_tools", query="merge a pull request")
MERGE = call("merge_pull_request", number=7)
TOOL_KEYS = {"tools", "tool_choice", "parallel_tool_calls"}


def add(a: int, b: int) -> int:
    return a + b


async def collect(chunks):
    return [chunk async for chunk in chunks]


WAYS = {
    "invoke": lambda llm, messages: llm.invoke(messages),
    "ainvoke": lambda llm, messages: wait(llm.ainvoke(messages)),
    "stream": lambda llm, messages: reduce(operator.add, llm.stream(messages)),
    "astream": lambda llm, messages: reduce(operator.add, wait(collect(llm.astream(messages)))),
    "events": lambda llm, messages: llm.stream_events(messages, version="v3").output,
}
every_way = pytest.mark.parametrize("ask", WAYS.values(), ids=WAYS)
whole_and_streamed = pytest.mark.parametrize("ask", [WAYS["invoke"], WAYS["stream"]], ids=["invoke", "stream"])


def answered(messages, reply):
    return [*messages, reply, *(ToolMessage("done", tool_call_id=made["id"]) for made in reply.tool_calls)]


def names(reply):
    return [made["name"] for made in reply.tool_calls]


def claude(provider, **options):
    return ChatAnthropic(model="model", base_url=provider.url, max_tokens=2000, max_retries=0, **options)


def test_a_function_with_no_docstring_is_found_called_and_answered(catalog, model, provider):
    llm = ToolRouter([*catalog, add]).wrap(model)
    provider.script(call("add", a=4, b=7), "Bằng 11.")
    messages = [HumanMessage("Hãy cộng 4 và 7 giúp tôi")]
    reply = llm.invoke(messages)
    [made] = reply.tool_calls
    final = llm.invoke([*messages, reply, ToolMessage(str(add(**made["args"])), tool_call_id=made["id"])])
    first, second = provider.requests
    assert "add" in first.names
    assert len(first.names) <= 15
    assert json.dumps(first.tools) == json.dumps(second.tools)
    assert final.text == "Bằng 11."


@whole_and_streamed
def test_small_talk_sends_no_tool_keys(router, model, provider, ask):
    llm = router.wrap(model).bind_tools([add], tool_choice="auto", parallel_tool_calls=False)
    assert ask(llm, "Xin chào!").text
    assert not TOOL_KEYS & provider.requests[0].body.keys()


@every_way
def test_a_search_is_unseen_and_its_usage_counted(router, model, provider, ask):
    llm, messages = router.wrap(model), [HumanMessage(WEATHER)]
    provider.script(SEARCH, MERGE)
    reply = ask(llm, messages)
    assert [(made["name"], made["args"]) for made in reply.tool_calls] == MERGE.calls
    assert "search_tools" not in repr(reply)
    assert reply.usage_metadata["output_tokens"] == 2 * OUTPUT_TOKENS
    assert reply.response_metadata["model_name"] == "model"
    assert ask(llm, answered(messages, reply)).text
    assert ["merge_pull_request" in request.names for request in provider.requests] == [False, True, True]
    assert all(len(request.names) <= 15 for request in provider.requests)


@pytest.mark.parametrize("version", ["v0", "v1"])
def test_text_streamed_before_a_search_joins_the_answer(router, model, provider, version):
    llm, messages = router.wrap(model.model_copy(update={"output_version": version})), [HumanMessage(WEATHER)]
    provider.script(Reply("One moment. ", SEARCH.calls), Reply("Merging it.", MERGE.calls))
    chunks = list(llm.stream(messages))
    reply = reduce(operator.add, chunks)
    assert "search_tools" not in repr(chunks)
    assert len({chunk.id for chunk in chunks}) == 1
    assert (reply.text, reply.tool_calls[0]["args"]) == ("One moment. Merging it.", {"number": 7})
    assert llm.invoke(answered(messages, reply)).text


@whole_and_streamed
def test_a_search_beside_a_real_call_is_dropped(router, model, provider, ask):
    llm, messages = router.wrap(model), [HumanMessage(WEATHER)]
    provider.script(Reply(calls=[*SEARCH.calls, ("get_weather", {"city": "Hanoi"})]))
    reply = ask(llm, messages)
    assert [(made["name"], made["args"]) for made in reply.tool_calls] == [("get_weather", {"city": "Hanoi"})]
    assert "pull request" not in repr(reply)
    assert ask(llm, answered(messages, reply)).text


@whole_and_streamed
def test_a_model_that_only_searches_is_stopped(router, model, provider, ask):
    provider.script(*[SEARCH] * 20)
    assert not ask(router.wrap(model), WEATHER).tool_calls
    assert len(provider.requests) == MAX_ROUNDS
    assert "search_tools" not in provider.requests[-1].names


@whole_and_streamed
def test_a_forbidden_tool_is_not_sent_found_or_returned(router, model, provider, ask):
    provider.script(SEARCH, MERGE, "I cannot.")
    reply = ask(router.wrap(model, allow=lambda name: name != "merge_pull_request"), "Merge pull request 7")
    assert (reply.text, reply.tool_calls) == ("I cannot.", [])
    assert not any("merge_pull_request" in request.names for request in provider.requests)


def test_a_call_can_narrow_permissions_but_not_widen_them(router, model, provider):
    llm = router.wrap(model, allow=iter(["get_weather", "get_forecast"]))
    llm.invoke(WEATHER, allow=["get_weather", "send_email"])
    llm.bind(allow=["get_forecast"]).bind_tools([add]).invoke(WEATHER)
    llm.invoke(WEATHER)
    assert [r.names for r in provider.requests] == [["get_weather"], ["get_forecast"], ["get_weather", "get_forecast"]]


def test_text_is_not_held_back(router, model, provider):
    release = threading.Event()
    provider.script(Reply("It is sunny in Hanoi.", hold=release))
    chunks = router.wrap(model).stream(WEATHER)
    assert next(chunks).text == "It is su"
    release.set()
    assert "".join(chunk.text for chunk in chunks) == "nny in Hanoi."


@whole_and_streamed
def test_callbacks_see_one_run(router, model, provider, ask):
    seen = []

    class Recorder(BaseCallbackHandler):
        def on_llm_new_token(self, token, *, chunk, **_):
            seen.append(chunk)

        def on_llm_end(self, response, **_):
            seen.extend(["end", response])

    provider.script(SEARCH, MERGE)
    with get_usage_metadata_callback() as usage:
        ask(router.wrap(model.model_copy(update={"callbacks": [Recorder()]})), WEATHER)
    assert seen.count("end") == 1
    assert "search_tools" not in repr(seen)
    assert usage.usage_metadata["model"]["output_tokens"] == 2 * OUTPUT_TOKENS


def test_chains_and_batches_route_each_input(router, model, provider):
    chain = ChatPromptTemplate([("system", "Be brief."), ("user", "{text}")]) | router.wrap(model) | StrOutputParser()
    provider.script(*["Yes."] * 4)
    inputs = [{"text": WEATHER}, {"text": "Xin chào!"}]
    assert chain.batch(inputs) == wait(chain.abatch(inputs)) == ["Yes."] * 2
    assert sorted("get_weather" in request.names for request in provider.requests) == [False, False, True, True]


def test_a_graph_runs_the_found_tool_and_streams_no_search(router, model, provider):
    tools = [tool(description="Add two numbers.")(add)]
    llm = router.wrap(model).bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": llm.invoke(state["messages"])})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    provider.script(call("search_tools", query="add two numbers"), call("add", a=4, b=7), "Done.")
    streamed = [message for message, _ in graph.compile().stream({"messages": WEATHER}, stream_mode="messages")]
    assert "".join(message.text for message in streamed) == "11Done."
    assert "search_tools" not in repr(streamed)


def test_structured_output_gets_no_catalog_tools(router, model, provider):
    class City(BaseModel):
        name: str

    assert router.wrap(model).with_structured_output(City).invoke(WEATHER) == City(name="Hanoi")
    assert set(provider.requests[0].names) <= {"City"}


def test_a_named_choice_is_kept_even_for_small_talk(router, model, provider):
    assert names(router.wrap(model).bind_tools([add], tool_choice="add").invoke("Xin chào!")) == ["add"]


def test_a_model_with_tools_retries_or_fallbacks_can_be_wrapped(router, model, provider):
    bound = model.bind_tools([add], tool_choice="add")
    provider.script(Failure(500))
    assert names(router.wrap(bound.with_fallbacks([bound.with_retry()])).invoke(WEATHER)) == ["add"]
    assert all({"add", "get_weather"} <= set(request.names) for request in provider.requests)


def test_it_is_still_the_model_that_it_wraps(router, model, provider):
    llm = router.wrap(model)
    assert isinstance(llm, type(model))
    llm.model_copy(update={"temperature": 0.25}).invoke(WEATHER)
    model.invoke(WEATHER)
    routed, plain = provider.requests
    assert routed.body["temperature"] == 0.25
    assert routed.names
    assert not {"tools", "temperature"} & plain.body.keys()


def test_what_is_not_a_chat_model_is_refused(router):
    with pytest.raises(ToolsiftError, match="StrOutputParser"):
        router.wrap(StrOutputParser())


def test_every_shape_of_tool_arrives_whole_and_is_left_unchanged(model, provider):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [
        {"name": "mcp", "inputSchema": schema, "annotations": {}},
        {"name": "claude", "input_schema": schema, "group": "g"},
        {"type": "function", "name": "flat", "parameters": schema},
        {"type": "function", "function": {"name": "nested", "parameters": schema}, "group": "g"},
        {"name": "bare"},
    ]
    before = copy.deepcopy(tools)
    ToolRouter(tools).wrap(model).invoke(WEATHER)
    sent = json.dumps(provider.requests[0].tools)
    assert provider.requests[0].names == ["mcp", "claude", "flat", "nested", "bare"]
    assert (sent.count('"city"'), sent.count('"group"')) == (4, 0)
    assert tools == before


@whole_and_streamed
def test_names_that_providers_reject_are_respelled_for_them_alone(model, provider, ask):
    llm = ToolRouter([{"name": "math.add"}, {"name": "math_add"}, {"name": "tính tổng"}]).wrap(model)
    messages = [HumanMessage("Add 4 and 7")]
    reply = ask(llm.bind_tools([], tool_choice="math.add"), messages)
    assert names(reply) == ["math.add"]
    ask(llm, answered(messages, reply))
    assert provider.requests[1].names[1:] == ["math_add", "tinh_tong"]
    assert "math.add" not in json.dumps(provider.requests[1].body)


def test_a_langchain_tool_is_respelled_on_a_copy(model, provider):
    dotted = tool("math.add", description="Add two numbers.")(add)
    model.bind_tools([dotted])  # LangChain remembers a tool's schema
    reply = ToolRouter([dotted]).wrap(model).invoke("Add two numbers")
    assert (names(reply), provider.requests[0].names, dotted.name) == (["math.add"], ["math_add"], "math.add")


def test_what_load_catalog_adds_is_not_sent(model, provider, tmp_path):
    ToolRouter(write_catalogs(tmp_path)).wrap(model).invoke(WEATHER)
    assert provider.requests[0].names == ["weather_get", "chat_tool", "responses_tool", "claude_tool"]


def test_the_cache_marker_moves_to_the_last_tool_sent(router, provider):
    marked = tool(description="Add two numbers.", extras={"cache_control": {"type": "ephemeral"}})(add)
    router.wrap(claude(provider)).bind_tools([marked]).invoke(WEATHER)
    *others, last = provider.requests[0].tools
    assert last["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in json.dumps(others)


def test_built_in_and_deferred_tools_pass_through(router, provider):
    search = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
    deferred = tool(description="Add two numbers.", extras={"defer_loading": True})(add)
    router.wrap(claude(provider)).bind_tools([search, deferred]).invoke("Xin chào!")
    assert [sent["name"] for sent in provider.requests[0].tools] == ["tool_search_tool_bm25", "add"]


@whole_and_streamed
@pytest.mark.parametrize("thinking", [{"type": "adaptive"}, {"type": "enabled", "budget_tokens": 1024}], ids=str)
def test_claudes_thinking_survives_a_changed_list(router, provider, ask, thinking):
    llm, messages = router.wrap(claude(provider, thinking=thinking)), [HumanMessage(WEATHER)]
    provider.script(SEARCH, MERGE, "Merged.", "You are welcome.")
    reply = ask(llm, messages)
    assert [block["type"] for block in reply.content] == ["thinking", "tool_use"]
    messages = answered(messages, reply)
    assert ask(llm, [*messages, ask(llm, messages), HumanMessage("thanks")]).text == "You are welcome."
    assert thinking["type"] == "enabled" or not any(request.rejection for request in provider.requests)


@whole_and_streamed
@pytest.mark.parametrize("stored", [False, True])
def test_reasoning_and_stored_responses_replay_after_a_search(router, provider, ask, stored):
    model = ChatOpenAI(model="model", reasoning={"effort": "low"}, use_previous_response_id=stored, max_retries=0)
    llm, messages = router.wrap(model), [HumanMessage(WEATHER)]
    provider.script(SEARCH, MERGE, Reply(calls=[*SEARCH.calls, *MERGE.calls]), "Merged.")
    for _ in range(2):
        messages = answered(messages, ask(llm, messages))
    assert ask(llm, messages).text == "Merged."


def test_a_cached_reply_is_not_served_under_other_permissions(router, provider):
    llm = router.wrap(ChatOpenAI(model="model", cache=InMemoryCache()))
    replies = [llm.invoke(WEATHER, allow=[name]) for name in ("get_weather", "get_weather", "get_forecast")]
    assert [names(reply) for reply in replies] == [["get_weather"], ["get_weather"], ["get_forecast"]]
    assert len(provider.requests) == 2


def test_routing_runs_off_the_event_loop(router, model):
    threads = set()
    llm = router.wrap(model, allow=lambda name: not threads.add(threading.current_thread()))
    WAYS["ainvoke"](llm, WEATHER)
    WAYS["astream"](llm, WEATHER)
    assert threads
    assert threading.current_thread() not in threads


class Scripted(FakeMessagesListChatModel):
    sent: list = []  # noqa: RUF012

    def bind_tools(self, tools, **_):
        self.sent.append([tool["name"] for tool in tools])
        return self

    def _generate(self, messages, stop, run_manager, **kwargs):  # LangChain does not ask for defaults
        return super()._generate(messages, stop, run_manager, **kwargs)


def test_a_model_of_ones_own_can_be_copied_and_reply_in_any_role(router):
    llm = router.wrap(Scripted(responses=[ChatMessage("Sunny.", role="bot")]))
    assert copy.deepcopy(llm).invoke(WEATHER).text == "Sunny."


def test_a_model_that_cannot_bind_tools_is_named(router):
    with pytest.raises(ToolsiftError, match="FakeMessagesListChatModel: it has no bind_tools"):
        router.wrap(FakeMessagesListChatModel(responses=[AIMessage("")])).invoke(WEATHER)


@pytest.mark.parametrize("script", [[], [SEARCH]], ids=["first round", "second round"])
def test_a_stream_that_drops_is_an_error(router, model, provider, script):
    provider.script(*script, Reply("This is cut short in the middle.", drop_after=6))
    with pytest.raises(Exception, match=r"(?i)connection"):
        list(router.wrap(model).stream(WEATHER))
    assert len(provider.requests) == len(script) + 1


def test_sixteen_threads_send_what_one_does(router, model, provider):
    texts = [WEATHER, "Gửi email cho Lan", "Xin chào!", "Book a taxi"] * 8
    for threads in (16, 1):
        router.clear_cache()
        router.wrap(model).batch(texts, {"max_concurrency": threads})
    sent = [json.dumps(request.body) for request in provider.requests]
    assert sorted(sent[: len(texts)]) == sorted(sent[len(texts) :])


CALLABLE = ["search_tools", "get_weather", "merge_pull_request", "send_email"]


@given(
    script=st.lists(st.lists(st.sampled_from(CALLABLE), max_size=3), min_size=1, max_size=7),
    denied=st.sets(st.sampled_from(CALLABLE[1:])),
    way=st.sampled_from(["invoke", "stream"]),
)
def test_whatever_a_model_calls_the_cap_permissions_and_bound_hold(router, script, denied, way):
    arguments = {"query": "merge a pull request, send an email"}
    replies = [
        AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"{at}"} for at, name in enumerate(calls)])
        for calls in script
    ]
    model = Scripted(responses=replies)
    reply = WAYS[way](router.wrap(model, allow=lambda name: name not in denied), WEATHER)
    assert not {"search_tools", *denied} & set(names(reply))
    assert 1 <= len(model.sent) <= MAX_ROUNDS
    assert all(len(sent) <= 15 and not denied & set(sent) for sent in model.sent)


@whole_and_streamed
def test_text_written_before_a_search_reaches_the_caller(router, model, provider, ask):
    llm, messages = router.wrap(model), [HumanMessage(WEATHER)]
    provider.script(Reply("One moment. ", SEARCH.calls), Reply("Merging it.", MERGE.calls))
    reply = ask(llm, messages)
    assert (reply.text, names(reply)) == ("One moment. Merging it.", ["merge_pull_request"])
    assert llm.invoke(answered(messages, reply)).text


@whole_and_streamed
def test_a_call_to_an_unknown_tool_is_held_to_the_permissions(router, model, provider, ask):
    provider.script(call("drop_database"), "I cannot.")
    reply = ask(router.wrap(model, allow=["get_weather"]), WEATHER)
    assert "drop_database" not in repr(reply)


@pytest.mark.parametrize("way", ["ainvoke", "astream"])
def test_async_permissions_are_awaited(router, provider, way):
    async def allow(name):
        return name in ("get_weather", "served_elsewhere")

    llm = router.wrap(ChatOpenAI(model="model", cache=InMemoryCache()), allow=allow)
    provider.script(Reply(calls=[*MERGE.calls, ("served_elsewhere", {}), ("drop_database", {})]))
    assert names(WAYS[way](llm, WEATHER)) == ["served_elsewhere"]
    with pytest.raises(ToolsiftError, match="async"):
        llm.invoke(WEATHER)
    assert [request.names for request in provider.requests] == [["get_weather"]]


def test_no_choice_among_several_holds_a_forbidden_call(router, provider):
    provider.script(Reply(calls=[*MERGE.calls, ("get_weather", {})]))
    [choices] = (
        router.wrap(ChatOpenAI(model="model", n=2), allow=["get_*"]).generate([[HumanMessage(WEATHER)]]).generations
    )
    assert [names(choice.message) for choice in choices] == [["get_weather"]] * 2


def test_functions_are_refused_under_permissions(router, provider):
    with pytest.raises(ToolsiftError, match="functions"):
        router.wrap(ChatOpenAI(model="model"), allow=["get_weather"]).invoke(WEATHER, functions=[{"name": "send_sms"}])
    assert not provider.requests


def test_tools_beside_a_structured_output_are_refused_under_permissions(router, provider):
    llm = router.wrap(ChatOpenAI(model="model"), allow=["get_weather"])
    with pytest.raises(ToolsiftError, match="cannot be enforced"):
        llm.with_structured_output({"title": "City"}, tools=[add], strict=True, include_raw=True)


@whole_and_streamed
@pytest.mark.parametrize("name", ["web_search", "crm"])
def test_a_hosted_tool_or_a_namespace_permits_no_function_of_its_name(provider, ask, name):
    crm = {"type": "namespace", "name": "crm", "description": "CRM", "tools": [{"type": "function", "name": "find"}]}
    llm = ToolRouter().wrap(ChatOpenAI(model="model", use_responses_api=True), allow=["crm.find"])
    provider.script(call(name), "I cannot.")
    reply = ask(llm.bind_tools([{"type": "web_search"}, crm]), WEATHER)
    assert (names(reply), reply.text) == ([], "I cannot.")


@pytest.mark.parametrize("allow", [["crm.find"], lambda name: name != "crm.erase"], ids=["list", "test"])
def test_permissions_cover_the_members_of_a_namespace(provider, allow):
    members = [{"type": "function", "name": name, "parameters": {"type": "object"}} for name in ("find", "erase")]
    llm = ToolRouter().wrap(ChatOpenAI(model="model", use_responses_api=True), allow=allow)
    provider.script(Reply(calls=[("erase", {}), ("find", {})]))
    reply = llm.bind_tools([{"type": "namespace", "name": "crm", "description": "CRM", "tools": members}]).invoke(
        WEATHER
    )
    assert names(reply) == ["find"]
    assert "erase" not in json.dumps(provider.requests[0].tools)


@whole_and_streamed
@pytest.mark.parametrize("made", ["init_chat_model", "before wrapping", "after wrapping"])
def test_a_configurable_model_is_routed_as_configured(router, provider, ask, made):
    field = {"model_name": ConfigurableField("model")}
    llm = {
        "init_chat_model": lambda: router.wrap(init_chat_model(model_provider="openai", configurable_fields=["model"])),
        "before wrapping": lambda: router.wrap(ChatOpenAI(model="model").configurable_fields(**field)),
        "after wrapping": lambda: router.wrap(ChatOpenAI(model="model")).configurable_fields(**field),
    }[made]()
    llm = llm.bind(allow=["add", "get_weather"]).bind_tools([add]).with_config(configurable={"model": "gpt-other"})
    assert names(ask(llm, WEATHER)) == ["get_weather"]
    assert (provider.requests[0].body["model"], provider.requests[0].names) == ("gpt-other", ["get_weather", "add"])


PATCH = {
    "id": "apc_1",
    "type": "apply_patch_call",
    "call_id": "call_patch",
    "operation": {"type": "delete_file", "path": "a.txt"},
    "status": "completed",
}
PICTURE = {"id": "ig_1", "type": "image_generation_call", "result": "cGljdHVyZQ==", "status": "completed"}
WEB_SEARCH = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "Hanoi"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
]


def kinds(reply):
    return [block["type"] for block in reply.content if block.get("text") != ""]


@whole_and_streamed
@pytest.mark.parametrize(("api", "extras"), [("responses", [PICTURE]), ("messages", WEB_SEARCH)])
def test_what_the_provider_did_beside_a_search_is_replayed_and_returned(router, provider, ask, api, extras):
    model = claude(provider) if api == "messages" else ChatOpenAI(model="model", use_responses_api=True)
    provider.script(Reply(calls=SEARCH.calls, extras=extras), "Done.")
    assert kinds(ask(router.wrap(model), WEATHER)) == [*(item["type"] for item in extras), "text"]
    assert extras[0]["id"] in json.dumps(provider.requests[1].body)


@whole_and_streamed
@pytest.mark.parametrize(("allow", "expected"), [(None, ["apply_patch_call"]), (["get_*", "send_*", "list_*"], [])])
def test_a_built_in_call_beside_a_search_is_the_callers_if_permitted(router, provider, ask, allow, expected):
    llm = router.wrap(ChatOpenAI(model="model", use_responses_api=True), allow=allow).bind_tools(
        [{"type": "apply_patch"}]
    )
    provider.script(Reply(calls=SEARCH.calls, extras=[PATCH]))
    assert kinds(ask(llm, WEATHER)) == expected
    assert ["apply_patch" in request.names for request in provider.requests] == [bool(expected)]


def test_a_handoff_is_never_routed_away(router, provider):
    handoff = tool("transfer_to_billing", description="Ask billing.")(lambda: "billing")
    payment = tool("transfer_to_account", description="Send money.")(add)
    router.wrap(ChatOpenAI(model="model")).bind_tools([handoff, payment]).invoke("Xin chào!")
    assert provider.requests[0].names == ["transfer_to_billing"]


@whole_and_streamed
def test_a_picture_beside_a_search_is_returned_in_the_older_format_too(router, provider, ask):
    provider.script(Reply(calls=SEARCH.calls, extras=[PICTURE]), "Done.")
    reply = ask(router.wrap(ChatOpenAI(model="model", use_responses_api=True, output_version="v0")), WEATHER)
    assert [item["result"] for item in reply.additional_kwargs["tool_outputs"]] == [PICTURE["result"]]
