"""A miss does not end the task, and the caller never sees the search."""

import threading

import pytest

from providers import Failure, Reply, call, history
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


def test_text_before_a_search_is_kept_only_where_it_was_streamed(connect, provider, api, stream):
    provider.script(Reply("Let me look. ", MISS.calls), "Nothing fits.")
    assert connect(api, stream=stream).ask(WEATHER).text == ("Let me look. " if stream else "") + "Nothing fits."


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
