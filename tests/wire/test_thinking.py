"""Replayed thinking blocks never cost the caller a request."""

import json

from providers import Failure, call, referenced
from toolsift.integrations.binding import MAX_SEARCHES
from wire.callers import SEARCH, WEATHER, user

THINKING = {"type": "adaptive"}
MISS = call(SEARCH, query="merge a pull request")


def thoughts(request):
    return json.dumps(request.body["messages"]).count('"signature"')


def converse(caller, *turns):
    history = []
    for turn in turns:
        history.append(user(turn))
        while True:
            answer = caller.ask(history, thinking=THINKING)
            history += answer.history
            if not answer.calls:
                break
    return history


def test_thinking_stays_until_the_list_changes(connect, provider, surface, stream):
    converse(connect("messages", surface, stream), "Xin chào!", WEATHER, "Deploy the billing service", "thanks")
    assert not any(request.rejection for request in provider.requests)
    assert [thoughts(request) for request in provider.requests][:5] == [0, 0, 1, 0, 1]


def test_earlier_turns_keep_their_thinking_under_the_same_list(connect, provider):
    converse(connect("messages", allow=["get_weather"]), WEATHER, "And the weather in Hue?")
    assert [thoughts(request) for request in provider.requests] == [0, 1, 2, 3]


def test_a_search_defers_what_it_finds(connect, provider, surface, stream):
    provider.script(call("get_weather"), MISS, call("merge_pull_request"), "Merged.")
    history = converse(connect("messages", surface, stream), WEATHER)
    assert not any(request.rejection for request in provider.requests)
    assert len({tuple(request.names) for request in provider.requests}) == 1
    assert "merge_pull_request" in referenced(provider.requests[2].body)
    assert [thoughts(request) for request in provider.requests] == [0, 1, 2, 2]
    assert SEARCH not in repr(history)


def test_the_last_search_takes_the_search_tool_away(connect, provider):
    provider.script(*[MISS] * MAX_SEARCHES, call("merge_pull_request"), "Merged.")
    converse(connect("messages"), WEATHER)
    assert not any(request.rejection for request in provider.requests)
    assert SEARCH not in provider.requests[MAX_SEARCHES].names


def test_a_choice_of_none_keeps_the_list(connect, provider):
    caller = connect("messages")
    answer = caller.ask(WEATHER, thinking=THINKING)
    caller.ask([user(WEATHER), *answer.history], thinking=THINKING, tool_choice={"type": "none"})
    assert provider.requests[0].tools == provider.requests[1].tools


def test_a_change_that_the_messages_do_not_show_is_mended(connect, provider, surface):
    answer = connect("messages").ask(WEATHER, thinking=THINKING)
    connect("messages", surface, allow=["get_weather"]).ask([user(WEATHER), *answer.history], thinking=THINKING)
    assert [bool(request.rejection) for request in provider.requests] == [False, True, False]


def test_a_thread_asks_the_provider_to_drop_stale_thinking(connect, provider, surface):
    provider.script(Failure(400, "The block is bound to a different conversation."))
    thread = {"type": "continue", "previous_message_id": "msg_0"}
    connect("messages", surface).ask(WEATHER, thread=thread, betas=["other"])
    assert provider.requests[1].body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert provider.requests[1].headers["anthropic-beta"].startswith("other,thinking-binding-controls")


def test_a_server_without_deferred_loading_gets_a_plain_list(connect, provider):
    provider.script(MISS, Failure(400, "tools.15.defer_loading: Extra inputs are not permitted"), "Merged.")
    assert connect("messages").ask(WEATHER, thinking=THINKING).text == "Merged."
    assert "merge_pull_request" in provider.requests[2].names
