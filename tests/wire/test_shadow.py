"""In shadow, requests go as they are, and what routing would have done is counted."""

import re

import httpx2
import pytest

from providers import Raw, Reply, call
from toolsift import ToolRouter
from toolsift.integrations.tally import Tally
from toolsift.selection.lists import CACHE_READ, CACHE_WRITE
from wire.callers import WEATHER, native, user

PATH = "/v1/chat/completions"


def metric(caller, name):
    return float(re.search(rf"^toolsift_{name}_total (.+)", httpx2.get(f"{caller.proxy.url}/metrics").text, re.M)[1])


def test_hits_and_misses_are_counted(connect, provider, catalog, api, surface, stream):
    router, tools = ToolRouter(), [native(api, tool) for tool in catalog]
    caller = connect(api, surface, stream, router=router, shadow=True)
    provider.script(Reply(calls=[("get_weather", {}), ("merge_pull_request", {})]))
    assert caller.ask(WEATHER, tools=tools).calls == ["get_weather", "merge_pull_request"]
    assert [request.tools for request in provider.requests] == [tools]
    if surface == "proxy":
        assert [metric(caller, name) for name in ("calls", "missed_calls", "searches")] == [2, 1, 1]
        assert 0 < metric(caller, "cost_routed_tokens") < metric(caller, "cost_all_tokens")
    else:
        counts = Tally.of(router).counts
        assert (counts.requests, counts.calls, counts.missed) == (1, 2, {"merge_pull_request": 1})
        assert counts.tools_bound + counts.tools_left_out == len(catalog)


def test_the_counts_are_the_routers_and_the_cache_is_in_them(connect, router):
    caller, costs = connect("chat", shadow=True), [Tally.of(router).counts.cost_all]
    for _ in range(2):
        caller.ask(WEATHER)
        costs.append(Tally.of(router).counts.cost_all)
    assert (costs[2] - costs[1]) / (costs[1] - costs[0]) == pytest.approx(CACHE_READ / CACHE_WRITE)


def test_savings_are_negative_where_routing_costs_more(connect, provider):
    caller, history = connect("chat", "proxy"), [user("Hello"), {"role": "assistant", "content": "Hello. " * 60_000}]
    for request, tool in ((WEATHER, "get_weather"), ("Thanks, now something else", "merge_pull_request")):
        provider.script(call("search_tools", query=tool), call(tool), "Done.")
        history.append(user(request))
        for _ in range(2):
            history += caller.ask(history).history
    assert metric(caller, "tokens_saved") < 0


@pytest.mark.parametrize("body", [b"{", b'{"model": "m",  "messages": [{"role": "user"}], "tools": [3]}'])
def test_a_request_that_cannot_be_routed_is_the_providers_to_refuse(connect, provider, body):
    caller = connect("chat", "proxy", shadow=True)
    assert "toolsift" not in httpx2.post(caller.proxy.url + PATH, content=body).text
    assert provider.requests[0].headers["content-length"] == str(len(body))
    assert metric(caller, "uncounted_requests") == 1


def test_a_reply_that_cannot_be_read_arrives_as_it_came(connect, provider, stream):
    provider.script(Raw(events=[b'data: {"choices":[null]}\n\n']) if stream else Raw(b'{"choices":[null]}'))
    url, body = connect("chat", "proxy", shadow=True).proxy.url, {"model": "m", "messages": [user(WEATHER)]}
    assert httpx2.post(url + PATH, json=body | {"stream": stream}).text.strip().endswith('{"choices":[null]}')


def test_permissions_still_hold(connect, provider, catalog, api, surface, stream):
    provider.script(Reply(calls=[("send_email", {}), ("get_weather", {})]))
    caller = connect(api, surface, stream, shadow=True, allow=["get_*"])
    assert caller.ask(WEATHER, tools=[native(api, tool) for tool in catalog]).calls == ["get_weather"]
    assert provider.requests[0].names == [tool["name"] for tool in catalog if tool["name"].startswith("get_")]
