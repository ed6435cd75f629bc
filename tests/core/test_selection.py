import asyncio
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from toolsift import ToolRouter
from toolsift.errors import SelectionError
from toolsift.integrations.binding import MAX_SEARCHES, Binding
from toolsift.selection import telemetry

WEATHER = "What's the weather in Hanoi right now?"


def test_hits_come_best_first_with_reasons_and_tools_in_catalog_order(router):
    selection = router.select(WEATHER)
    assert selection.hits[0].name == "get_weather"
    assert selection.hits[0].reason == "similar meaning, shared words"
    assert [hit.score for hit in selection.hits] == sorted((hit.score for hit in selection.hits), reverse=True)
    assert selection.names == [spec.name for spec in router.specs if spec.name in selection.names]
    assert selection.tokens_saved == sum(spec.tokens for spec in router.specs if spec.name not in selection.names)
    assert asyncio.run(router.aselect(WEATHER)) == selection


def test_a_catalog_within_the_cap_is_bound_whole(catalog):
    assert ToolRouter(catalog[:15]).select(WEATHER).tools == catalog[:15]


def test_no_inner_limit_undercuts_the_cap(router):
    assert len(router.search(WEATHER, 90)) == 90
    assert len(router.select(WEATHER, max_tools=500).tools) == len(router.specs)


def test_small_talk_binds_only_pins_unless_switched_off(catalog):
    assert ToolRouter(catalog).select("Xin chào!").tools == []
    assert ToolRouter(catalog, always_include=["send_email"]).select("Xin chào!").names == ["send_email"]
    assert ToolRouter(catalog, skip_small_talk=False).select("Xin chào!").tools


def test_pins_count_toward_the_cap(catalog):
    router = ToolRouter(catalog, max_tools=2, always_include=["send_email"])
    assert set(router.select(WEATHER).names) == {"send_email", "get_weather"}


@pytest.mark.parametrize(
    "choice",
    ["send_email", {"type": "function", "function": {"name": "send_email"}}, {"type": "tool", "name": "send_email"}],
)
def test_a_named_tool_is_kept(router, choice):
    assert router.select(WEATHER, tool_choice=choice, max_tools=1).names == ["send_email"]


@pytest.mark.parametrize("conversation", ["Hello!", "", [], [{"role": "tool", "content": "7"}]])
@pytest.mark.parametrize("choice", ["required", "any", {"type": "any"}])
def test_required_never_meets_an_empty_list(router, conversation, choice):
    assert router.select(conversation, tool_choice=choice).tools


def test_none_binds_nothing(router):
    assert router.select(WEATHER, tool_choice="none").tools == []


def test_mistakes_name_the_culprit(router, catalog):
    with pytest.raises(SelectionError, match=r"send_email, get_weather.*max_tools is 1"):
        ToolRouter(catalog, max_tools=1, always_include=["send_email", "get_weather"])
    with pytest.raises(SelectionError, match="'nope'"):
        ToolRouter(catalog, always_include="nope")
    with pytest.raises(SelectionError, match="max_tools"):
        ToolRouter(catalog, max_tools=0)
    with pytest.raises(SelectionError, match=r"'send_mail'.*Did you mean 'send_email'"):
        router.select(WEATHER, tool_choice="send_mail")
    with pytest.raises(SelectionError, match="tool_choice=3"):
        router.select(WEATHER, tool_choice=3)
    with pytest.raises(SelectionError, match="does not permit"):
        router.select(WEATHER, tool_choice="send_email", allow=["get_weather"])
    with pytest.raises(SelectionError, match="no permitted tool"):
        router.select(WEATHER, tool_choice="required", allow=[])


def test_permissions_apply_before_the_top_k_and_to_pins(catalog):
    router = ToolRouter(catalog, max_tools=3, always_include=["send_email"])
    far = [hit.name for hit in router.search(WEATHER, 100) if hit.name != "send_email"][-20:]
    assert 0 < len(router.select(WEATHER, allow=far).names) <= 3
    assert set(router.select(WEATHER, allow=far).names) <= set(far)
    assert {hit.name for hit in router.search(WEATHER, 50, allow=far.__contains__)} == set(far)


def test_a_requests_tools_are_its_own(router):
    first, second = ({"name": "tide_times", "description": "High and low tides."} for _ in range(2))
    for mine in (first, second):
        assert any(tool is mine for tool in router.select("When is low tide?", tools=[mine]).tools)
    assert "tide_times" not in router.select("When is low tide?").names
    assert "tide_times" not in router.select("When is low tide?", tools=[{"name": "other"}]).names


def test_recovery_stays_within_the_cap_and_permissions_and_ends(router, catalog):
    allowed = [tool["name"] for tool in catalog if tool["group"] != "payments"]
    binding = Binding(router, WEATHER, allow=allowed)
    assert "email" in binding.search_tool["description"]
    assert "payments" not in binding.search_tool["description"]
    assert "send_email" in binding.search({"query": "send an e-mail"})
    assert {"send_email", "get_weather"} <= set(binding.selection.names)
    for _ in range(MAX_SEARCHES - 1):
        assert len(binding.selection.names) < router.max_tools
        binding.search({"query": "refund a payment"})
        assert set(binding.selection.names) <= set(allowed)
    assert binding.search_tool is None


def test_logs_and_spans_say_what_was_bound_but_not_what_was_said(router, caplog, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(telemetry, "_tracer", provider.get_tracer("toolsift"))
    with caplog.at_level(logging.INFO, "toolsift"):
        selection = router.select("What's the weather at 12 Secretstreet?")
    [span] = exporter.get_finished_spans()
    assert span.attributes["toolsift.reasons"] == tuple(hit.reason for hit in selection.hits)
    assert "get_weather" in caplog.text
    assert "secretstreet" not in (caplog.text + span.to_json()).lower()


@given(st.data())
def test_the_cap_and_permissions_hold_for_any_conversation(router, data):
    names = st.sampled_from([spec.name for spec in router.specs])
    texts = st.text(max_size=40) | names | st.sampled_from([WEATHER, "yes", "thanks", "gui mail cho sep"])
    calls = st.lists(names.map(lambda name: {"function": {"name": name}}), max_size=4)
    said = st.fixed_dictionaries({"role": st.just("user"), "content": texts})
    replied = st.fixed_dictionaries({"role": st.just("assistant"), "content": texts, "tool_calls": calls})
    messages = data.draw(st.lists(said | replied, max_size=8))
    allow, cap = data.draw(st.none() | st.sets(names, max_size=30)), data.draw(st.integers(1, 20))
    selection = router.select(messages, allow=allow, max_tools=cap)
    assert len(selection.tools) <= cap
    assert allow is None or set(selection.names) <= allow
    assert sorted(selection.names) == sorted(hit.name for hit in selection.hits)
    router.clear_cache()
    assert router.select(messages, allow=allow, max_tools=cap) == selection
