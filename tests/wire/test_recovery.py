"""A miss does not end the task, and the caller never sees the search."""

import threading

import pytest

from providers import Failure, Raw, Reply, call, history, messages_reply
from toolsift.integrations.recovery import MAX_ROUNDS
from wire.callers import SEARCH, WEATHER, user

MISS = call(SEARCH, query="merge a pull request")
FOUND = call("merge_pull_request", number=7)


def everything_seen(answer):
    return repr([answer.raw, answer.events])


def test_a_search_binds_what_it_finds(connect, provider, api, surface, stream):
    caller = connect(api, surface, stream)
    provider.script(MISS, FOUND, "Merged.")
    answer = caller.ask(WEATHER)
    first, second = provider.requests
    assert "merge_pull_request" not in first.names
    assert "merge_pull_request" in second.names
    assert len(second.names) <= 15
    assert (answer.calls, answer.tokens) == (["merge_pull_request"], (200, 80, 20))
    assert SEARCH not in everything_seen(answer)
    assert caller.ask([user(WEATHER), *answer.history]).text == "Merged."
    assert "merge_pull_request" in provider.requests[-1].names


def test_text_before_a_search_reaches_the_caller(connect, provider, api, stream):
    provider.script(Reply("Let me look. ", MISS.calls), "Nothing fits.")
    assert connect(api, stream=stream).ask(WEATHER).text == "Let me look. Nothing fits."


def test_searches_are_bounded(connect, provider, api, surface, stream):
    provider.script(*[MISS] * 10)
    answer = connect(api, surface, stream).ask(WEATHER)
    assert len(provider.requests) == MAX_ROUNDS
    assert SEARCH not in provider.requests[-1].names
    assert (answer.calls, answer.tokens[0]) == ([], 100 * MAX_ROUNDS)


def test_a_search_beside_a_real_call_is_dropped(connect, provider, api, stream):
    caller = connect(api, stream=stream)
    provider.script(Reply(calls=[*MISS.calls, ("get_weather", {"city": "Hanoi"})]), "Sunny.")
    answer = caller.ask(WEATHER)
    assert answer.calls == ["get_weather"]
    assert SEARCH not in everything_seen(answer)
    assert caller.ask([user(WEATHER), *answer.history]).text == "Sunny."


def test_several_searches_and_bad_arguments_are_all_answered(connect, provider, api, stream):
    provider.script(Reply(calls=[(SEARCH, {}), *MISS.calls]), FOUND)
    assert connect(api, stream=stream).ask(WEATHER).calls == ["merge_pull_request"]


def test_a_search_finds_only_permitted_tools(connect, provider, api):
    provider.script(MISS, "No.")
    connect(api, allow=lambda name: name != "merge_pull_request").ask(WEATHER)
    assert "merge_pull_request" not in repr([provider.requests[1].names, history(provider.requests[1].body)])


def test_a_call_to_a_forbidden_tool_never_reaches_the_caller(connect, provider, api, stream):
    provider.script(FOUND, "I cannot.")
    answer = connect(api, stream=stream, allow=["get_weather"]).ask(WEATHER)
    assert (answer.calls, answer.text) == ([], "I cannot.")


def test_recovery_can_be_turned_off(connect, provider, api):
    connect(api, recover=False).ask(WEATHER)
    assert SEARCH not in provider.requests[0].names


def test_several_choices_get_no_search_tool(connect, provider):
    assert len(connect("chat").ask(WEATHER, n=2).raw.choices) == 2
    assert SEARCH not in provider.requests[0].names


def test_a_failure_after_a_search_is_raised(connect, provider, api, surface, stream):
    provider.script(MISS, Failure(429, "Slow down."))
    with pytest.raises(Exception, match="Slow down"):
        connect(api, surface, stream).ask(WEATHER)


@pytest.mark.parametrize("searched", [False, True])
def test_text_streams_before_the_provider_is_done(connect, provider, api, surface, searched):
    hold, released = threading.Event(), []
    provider.script(*[MISS] * searched, Reply("Streamed in pieces.", hold=hold))
    late = threading.Timer(20, hold.set)
    late.start()

    def on_event(event):
        if "Streamed" in repr(event) and not hold.is_set():
            released.append(True)
            hold.set()

    assert connect(api, surface, stream=True).ask(WEATHER, on_event).text == "Streamed in pieces."
    late.cancel()
    assert released


@pytest.mark.parametrize("script", [[], [MISS]], ids=["first round", "second round"])
def test_a_stream_that_drops_is_an_error(connect, provider, api, surface, script):
    provider.script(*script, Reply("This is cut short in the middle.", drop_after=4))
    with pytest.raises(Exception, match=r"(?i)connection|peer closed"):
        connect(api, surface, stream=True).ask(WEATHER)
    assert len(provider.requests) == len(script) + 1


def test_a_responses_stream_is_numbered_without_gaps(connect, provider):
    provider.script(Reply("Looking.", MISS.calls), FOUND)
    events = connect("responses", stream=True).ask(WEATHER).events
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.output_index for event in events if event.type == "response.output_item.done"] == [0, 1]


@pytest.mark.parametrize("store", [True, False])
def test_reasoning_around_a_search_can_be_sent_back(connect, provider, stream, store):
    caller, options = connect("responses", stream=stream), {"reasoning": {"effort": "low"}, "store": store}
    provider.script(MISS, FOUND, "Merged.", "Merged.")
    answer = caller.ask(WEATHER, **options)
    assert caller.ask([user(WEATHER), *answer.history], **options).text == "Merged."
    assert not any(request.rejection for request in provider.requests)
    if stream:  # as a caller does who collects the items of the stream
        items = [event.item for event in answer.events if event.type == "response.output_item.done"]
        assert caller.ask([user(WEATHER), *items, answer.history[-1]], **options).text == "Merged."


def test_usage_gives_the_bill_and_each_rounds_share(connect, provider, api, stream):
    provider.script(MISS, FOUND)
    answer = connect(api, stream=stream).ask(WEATHER)
    usage = next(e.usage for e in answer.events if e.type == "message_delta") if stream and api == "messages" else None
    rounds = (usage or answer.raw.usage).model_dump()["iterations"]
    assert [each.get("input_tokens", each.get("prompt_tokens")) for each in rounds] == [100, 100]
    assert answer.tokens[0] == 200


SERVER_SEARCH = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "Hanoi"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
]


@pytest.mark.parametrize(
    ("api", "extras"),
    [
        ("messages", SERVER_SEARCH),
        ("messages", [{"type": "compaction", "content": "So far."}]),
        ("responses", [{"type": "image_generation_call", "status": "completed", "result": "aGk="}]),
        ("responses", [{"type": kind, "call_id": "call_0"} for kind in ("shell_call", "shell_call_output")]),
    ],
)
def test_what_the_provider_did_beside_a_search_is_replayed_and_returned(connect, provider, api, stream, extras):
    provider.script(Reply(calls=MISS.calls, extras=extras), FOUND)
    answer = connect(api, stream=stream).ask(WEATHER)
    kinds = [extra["type"] for extra in extras]
    assert [item.type for item in (answer.raw.content if api == "messages" else answer.raw.output)][:-1] == kinds
    assert all(kind in repr(history(provider.requests[1].body)) for kind in kinds)


@pytest.mark.parametrize(
    "kind", ["shell_call", "apply_patch_call", "computer_call", "mcp_approval_request", "new_kind"]
)
def test_an_item_that_may_wait_for_the_caller_ends_the_rounds(connect, provider, stream, kind):
    provider.script(Reply(calls=MISS.calls, extras=[{"type": kind, "call_id": "call_0"}]))
    answer = connect("responses", stream=stream).ask(WEATHER)
    assert ([item.type for item in answer.raw.output], len(provider.requests)) == ([kind], 1)


def test_a_container_is_kept_through_a_search(connect, provider):
    container = {"id": "container_1", "expires_at": "2030-01-01T00:00:00Z"}

    def searching(request):
        return Raw(messages_reply(request.body, MISS, provider.new_id)[0] | {"container": container})

    provider.script(searching, FOUND)
    assert connect("messages").ask(WEATHER).raw.container.id == "container_1"
    assert provider.requests[1].body["container"] == "container_1"
