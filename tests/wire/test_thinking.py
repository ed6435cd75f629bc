"""Replayed thinking blocks never cost the caller a request."""

import json

from providers import Failure, call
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


def test_claude_is_asked_to_drop_thinking_that_a_new_list_makes_stale(connect, provider, surface, stream):
    provider.script("Hello.", call("get_weather"), MISS, call("merge_pull_request"), "Merged.")
    history = converse(
        connect("messages", surface, stream), "Xin chào!", WEATHER, "Deploy the billing service", "thanks"
    )
    assert not any(request.rejection for request in provider.requests)
    assert SEARCH not in repr(history)


def test_a_choice_of_none_keeps_the_list(connect, provider):
    caller = connect("messages")
    answer = caller.ask(WEATHER, thinking=THINKING)
    caller.ask([user(WEATHER), *answer.history], thinking=THINKING, tool_choice={"type": "none"})
    assert provider.requests[0].tools == provider.requests[1].tools


def test_a_thread_asks_the_provider_to_drop_stale_thinking(connect, provider, surface):
    provider.script(Failure(400, "The block is bound to a different conversation."))
    thread = {"type": "continue", "previous_message_id": "msg_0"}
    connect("messages", surface, tool_changes="inline").ask(WEATHER, thread=thread, betas=["other"])
    assert provider.requests[1].body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert provider.requests[1].headers["anthropic-beta"].startswith("other,")


def test_a_server_that_cannot_drop_thinking_is_asked_once(connect, provider, surface):
    caller = connect("messages", surface)
    history = [user(WEATHER), *connect("messages", allow=["get_weather"]).ask(WEATHER, thinking=THINKING).history]
    provider.reset()
    provider.script(Failure(400, "thinking.block_binding: Extra inputs are not permitted"), "Sunny.", "Sunny.")
    assert [caller.ask(history, thinking=THINKING).text for _ in range(2)] == ["Sunny."] * 2
    assert sum("block_binding" in request.body["thinking"] for request in provider.requests) == 1
    assert thoughts(provider.requests[-1]) == 0


def test_a_refusal_in_unknown_words_is_tried_once_as_the_caller_wrote_it(connect, provider):
    caller = connect("messages")
    history = [user(WEATHER), *caller.ask(WEATHER, thinking=THINKING).history]
    provider.script(Failure(400, "Malformed input request."), "Sunny.")
    assert caller.ask(history, thinking=THINKING).text == "Sunny."
    assert (provider.requests[-1].body["thinking"], thoughts(provider.requests[-1])) == (THINKING, 1)
