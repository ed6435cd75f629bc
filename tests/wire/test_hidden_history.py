"""Conversations that the provider holds."""

import pytest

from providers import Reply, call
from wire.callers import SEARCH, WEATHER, native, user

MISS = call(SEARCH, query="merge a pull request")


@pytest.fixture(params=["previous_response_id", "conversation"])
def after(request, provider):
    """The options that continue from an answer, or that begin."""
    conversation = provider.new_id("conv")

    def after(answer=None):
        if request.param == "conversation":
            return {"conversation": conversation}
        return {"previous_response_id": answer.raw.id} if answer else {}

    return after


def test_a_tool_loop_keeps_its_list(connect, provider, surface, stream, after):
    caller = connect("responses", surface, stream)
    provider.script(call("get_weather", city="Hanoi"), "Sunny.")
    answer = caller.ask(WEATHER, **after())
    assert caller.ask(answer.history[-1:], **after(answer)).text == "Sunny."
    assert provider.requests[0].tools == provider.requests[1].tools


def test_a_confirmation_keeps_the_tool(connect, provider, after):
    caller = connect("responses")
    provider.script("Shall I send the e-mail now?")
    caller.ask("do it", **after(caller.ask("Email Lan the March report", **after())))
    assert "send_email" in provider.requests[1].names


@pytest.mark.parametrize(
    "script",
    [[MISS, call("merge_pull_request")], [Reply(calls=[*MISS.calls, ("get_weather", {})])]],
    ids=["search, then call", "search beside a call"],
)
def test_the_conversation_goes_on_after_a_search(connect, provider, stream, after, script):
    caller = connect("responses", stream=stream)
    provider.script(*script, "Done.")
    answer = caller.ask(WEATHER, **after())
    assert caller.ask(answer.history[-1:], **after(answer)).text == "Done."
    assert answer.calls[0] in provider.requests[-1].names


@pytest.mark.parametrize("reply", [call("get_weather"), Reply("Shall I?")], ids=["tool result", "confirmation"])
def test_another_process_can_still_search(connect, provider, after, reply):
    provider.script(reply, "Done.")
    answer = connect("responses").ask(WEATHER, **after())
    connect("responses").ask(answer.history[-1:] if answer.calls else [user("ok thanks")], **after(answer))
    assert SEARCH in provider.requests[1].names
    assert len(provider.requests[1].names) <= 15


@pytest.mark.parametrize("tool_changes", ["auto", "inline"])
def test_an_anthropic_thread_takes_its_tools_once(connect, provider, empty_router, catalog, stream, tool_changes):
    caller = connect("messages", stream=stream, router=empty_router, tool_changes=tool_changes)
    provider.script(call("get_weather"), MISS, call("merge_pull_request"), "Done.")
    answer = caller.ask(WEATHER, thread={"type": "create"}, tools=[native("messages", tool) for tool in catalog])
    for _ in range(2):
        answer = caller.ask(answer.history[-1:], thread={"type": "continue", "previous_message_id": answer.raw.id})
    accepted = [request for request in provider.requests if not request.rejection]
    assert len(provider.requests) - len(accepted) == (tool_changes == "auto")  # which did not know this server
    assert ("merge_pull_request" in accepted[-1].callable, answer.text) == (True, "Done.")
    assert all(len(request.callable) <= 15 for request in accepted)
    assert len({request.body["thread"].get("previous_message_id") for request in accepted}) == 4


@pytest.mark.parametrize(
    "script",
    [
        [MISS, call("merge_pull_request")],
        [Reply(calls=[*MISS.calls, ("get_weather", {})])],
    ],
    ids=["search, then call", "search beside a call"],
)
def test_another_process_continues_from_a_reply_that_searched(connect, provider, stream, after, script):
    provider.script(*script, "Done.")
    answer = connect("responses", stream=stream).ask(WEATHER, reasoning={"effort": "low"}, **after())
    assert connect("responses", stream=stream).ask(answer.history[-1:], **after(answer)).text == "Done."


def test_the_id_that_a_stream_began_with_can_be_continued(connect, provider):
    caller = connect("responses", stream=True)
    provider.script(Reply("Looking.", MISS.calls), call("merge_pull_request"), "Done.")
    answer = caller.ask(WEATHER)
    assert caller.ask(answer.history[-1:], previous_response_id=answer.raw.id).text == "Done."
