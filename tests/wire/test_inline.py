"""Tools change inside the history, so each request extends the one before."""

import json
from itertools import pairwise

import httpx2
import pytest

from providers import Failure, Reply, call, history
from toolsift import ToolRouter
from toolsift.errors import SelectionError
from wire.callers import SEARCH, WEATHER, make_client, user

MISS = call(SEARCH, query="merge_pull_request")
THINKING = {"responses": {"reasoning": {"effort": "low"}}, "messages": {"thinking": {"type": "adaptive"}}}
SYSTEM = {"responses": {"instructions": "Be brief."}, "messages": {"system": "Be brief."}}
TURNS = [
    (WEATHER, [call("get_weather"), MISS, call("merge_pull_request"), "Sunny, and merged."]),
    ("Send Lan an email about it", [call("send_email"), "Sent."]),
    ("Play some music", [call("play_music"), "Playing."]),
    ("And the weather in Hue?", [call("get_weather"), "Rainy."]),
    ("thanks", ["You are welcome."]),
]
OFFICIAL = {"responses": ("api.openai.com", "gpt-6.1-terra"), "messages": ("api.anthropic.com", "claude-sonnet-5-6")}


@pytest.fixture(params=["responses", "messages"])
def api(request):
    return request.param


def has_changes(value):
    return any(kind in repr(value) for kind in ("tool_addition", "tool_removal", "configuration_update"))


def converse(provider, caller_for_step, **options):
    """The first request of each step."""
    messages, firsts = [], []
    for text, script in TURNS:
        messages.append(user(text))
        provider.script(*script)
        while provider.replies:
            firsts.append(len(provider.requests))
            answer = caller_for_step().ask(messages, **options)
            assert not has_changes([answer.raw, answer.events])
            messages += answer.history
    assert not any(request.rejection for request in provider.requests)
    assert all(len(request.callable) <= 15 for request in provider.requests)
    return [provider.requests[at] for at in firsts]


def assert_each_extends_the_last(requests):
    assert len({json.dumps(request.tools) for request in requests}) == 1
    for before, after in pairwise(requests):
        assert json.dumps(history(after.body)[: len(history(before.body))]) == json.dumps(history(before.body))


def test_each_request_extends_the_last_and_keeps_its_thinking(connect, provider, api, surface, stream):
    caller = connect(api, surface, stream, tool_changes="inline")
    firsts = converse(provider, lambda: caller, **THINKING[api], **SYSTEM[api])
    assert_each_extends_the_last(firsts)
    assert "merge_pull_request" in provider.requests[2].callable - provider.requests[1].callable
    assert provider.requests[2].tools == firsts[0].tools
    assert any("play_music" in request.callable for request in firsts)
    assert "block_binding" not in repr(provider.requests)


def test_any_process_sends_the_same_bytes(connect, provider, catalog, api):
    assert_each_extends_the_last(
        converse(provider, lambda: connect(api, router=ToolRouter(catalog), tool_changes="inline"))
    )


def test_respelled_names_are_respelled_inline_too(connect, provider, catalog, api):
    router = ToolRouter([tool | {"name": tool["name"].replace("_", ".")} for tool in catalog])
    caller = connect(api, router=router, tool_changes="inline")
    assert_each_extends_the_last(converse(provider, lambda: caller))


def test_thinking_about_a_greeting_costs_no_request(connect, provider):
    caller, messages = connect("messages", tool_changes="inline"), []
    for text in ("Xin chào!", WEATHER):
        messages += [user(text), *caller.ask([*messages, user(text)], **THINKING["messages"]).history]
    assert [request.rejection for request in provider.requests] == [None, None]


def test_a_choice_of_none_or_of_a_name_keeps_the_list(connect, provider, api):
    caller = connect(api, tool_changes="inline")
    messages = [user(WEATHER), *caller.ask(WEATHER).history]
    caller.ask(messages, tool_choice={"type": "none"} if api == "messages" else "none")
    named = {"type": "tool" if api == "messages" else "function", "name": "play_music"}
    assert caller.ask(messages, tool_choice=named).calls == ["play_music"]
    assert len({json.dumps(request.tools) for request in provider.requests}) == 1


def test_no_change_follows_a_prefill(connect, provider):
    said = [user(WEATHER), {"role": "assistant", "content": "Sunny."}, user("Play some music")]
    connect("messages", tool_changes="inline").ask([*said, {"role": "assistant", "content": "I will send an email"}])
    assert history(provider.requests[0].body)[-1]["role"] == "assistant"
    assert "play_music" in provider.requests[0].callable


@pytest.mark.parametrize("elsewhere", [False, True], ids=["one process", "another process"])
def test_a_history_that_the_provider_holds(connect, provider, elsewhere):
    caller, after = connect("responses", tool_changes="inline"), {}
    provider.script(MISS, Reply("Done."))
    for text, tool in ((WEATHER, "get_weather"), ("Play some music", "play_music"), ("Email Lan", "send_email")):
        caller = connect("responses", tool_changes="inline") if elsewhere else caller
        after = {"previous_response_id": caller.ask(text, **after).raw.id}
        provider.script("Done.")
        assert tool in provider.requests[-1].callable
    assert all(len(request.callable) <= 15 and SEARCH in request.callable for request in provider.requests)
    assert elsewhere or len({json.dumps(request.tools) for request in provider.requests}) == 1


def ask_at(router, provider, api, host, model, **options):
    """Asks through a client with this host in its URL, whose requests all go to the loopback provider."""

    class Loopback(httpx2.HTTPTransport):
        def handle_request(self, request):
            request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=provider.server_port)
            return super().handle_request(request)

    http = httpx2.Client(transport=Loopback(verify=False), trust_env=False)
    client = router.wrap(make_client(api, f"https://{host}", http_client=http), **options)
    said = [user(WEATHER), {"role": "assistant", "content": "Sunny."}, user("Play some music")]
    if api == "responses":
        return lambda **more: client.responses.create(model=model, input=said, **more)
    return lambda **more: client.messages.create(model=model, messages=said, max_tokens=100, **more)


def test_auto_is_inline_only_for_a_known_provider_and_model(router, provider, api):
    host, model = OFFICIAL[api]
    ask_at(router, provider, api, host, model)()
    ask_at(router, provider, api, host, "claude-sonnet-5" if api == "messages" else "gpt-5.4")()
    ask_at(router, provider, api, "127.0.0.1", model)()
    ask_at(router, provider, api, host, model, tool_changes="list")()
    compacted = {"context_management": {"edits": [{"type": "compact_20260112"}]}}
    ask_at(router, provider, api, host, model)(extra_body=compacted)
    assert [has_changes(request.body) for request in provider.requests] == [True, False, False, False, False]


@pytest.mark.parametrize(("complaint", "again"), [("tool_addition is not supported", False), ("Unusual.", True)])
def test_auto_falls_back_to_a_list(router, provider, api, complaint, again):
    ask = ask_at(router, provider, api, *OFFICIAL[api])
    provider.script(Failure(400, complaint))
    ask(), ask()
    assert [has_changes(request.body) for request in provider.requests] == [True, False, again]
    assert "play_music" in provider.requests[1].names
    assert "anthropic-beta" not in provider.requests[1].headers


def test_inline_is_not_given_up_when_it_was_asked_for(router, provider, api):
    provider.script(Failure(400, "tool_addition is not supported"))
    with pytest.raises(Exception, match="not supported"):
        ask_at(router, provider, api, *OFFICIAL[api], tool_changes="inline")()
    with pytest.raises(SelectionError, match="tool_changes must be"):
        ask_at(router, provider, api, *OFFICIAL[api], tool_changes="inlined")


def test_a_thread_that_opens_with_a_greeting_can_search_later(connect, provider):
    caller = connect("messages", tool_changes="inline")
    provider.script("Hello.", MISS, call("merge_pull_request"))
    thread = {"type": "continue", "previous_message_id": caller.ask("Xin chào!", thread={"type": "create"}).raw.id}
    assert caller.ask(WEATHER, thread=thread).calls == ["merge_pull_request"]
    assert {SEARCH, "get_weather"} <= provider.requests[1].callable


def test_another_process_offers_the_search_on_a_confirmation(connect, provider):
    provider.script("Shall I?", "Done.")
    first = connect("responses", tool_changes="inline").ask(WEATHER)
    connect("responses", tool_changes="inline").ask("ok thanks", previous_response_id=first.raw.id)
    assert SEARCH in provider.requests[1].callable


def test_searches_are_bounded_though_the_search_tool_stays(connect, provider, api):
    provider.script(*[MISS] * 10)
    assert connect(api, tool_changes="inline").ask(WEATHER).calls == []
    assert (len(provider.requests), "is not available" in repr(provider.requests[-1].body)) == (5, True)
