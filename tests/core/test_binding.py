"""What an integration sends: when the list changes, the token budget, and the search."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chats import assistant, step, system, tool, user
from toolsift import ToolRouter
from toolsift.integrations.binding import Binding

WEATHER = user("What's the weather in Hanoi right now?")
LONG_PROMPT = system("Be brief and polite. " * 1000)


def huge(name, description, tokens):
    return {"name": name, "description": description, "parameters": {"properties": {"x": {"title": "x" * 4 * tokens}}}}


def test_the_directory_names_every_permitted_tool_that_is_not_bound(router):
    binding = Binding(router, [WEATHER], allow=lambda name: "email" not in name)
    listed = {
        name for line in binding.search_tool["description"].split("\n")[1:] for name in line.split(": ")[1].split(", ")
    }
    permitted = {spec.name for spec in router.specs if "email" not in spec.name}
    assert listed == permitted - set(binding.selection.names)


def test_a_large_directory_has_a_line_for_each_group():
    tools = [tool(f"app{n % 20}__fetch_invoice_number_{n}", "Fetch.") for n in range(600)]
    description = Binding(ToolRouter(tools, max_tokens=4000), [WEATHER]).search_tool["description"]
    assert len(description) < 4000
    assert "app7 (30 tools): invoice, number" in description


@pytest.mark.parametrize(
    "query",
    [
        "send_sms, search_hotels",
        "send_sms search_hotels",
        ["`send_sms`", "Search_Hotels"],
        "text a phone; find a hotel",
    ],
)
def test_one_search_finds_several_tools(router, query):
    binding = Binding(router, [WEATHER])
    answer = binding.search({"query": query})
    for name in ("send_sms", "search_hotels"):
        assert name in answer
        assert name in binding.selection.names
    assert len(binding.selection.names) < router.max_tools


def test_an_exact_name_always_works(router):
    for spec in router.specs:
        assert f" {spec.name}." in Binding(router, [WEATHER]).search({"query": spec.name})


@pytest.mark.parametrize("query", ["feed the goldfish", "launch a satellite into orbit", "xyzzy"])
def test_a_search_that_fits_nothing_says_so_and_changes_nothing(router, query):
    binding = Binding(router, [WEATHER])
    before = binding.selection.names
    assert binding.search({"query": query}).startswith("No tool fits")
    assert binding.selection.names == before


@pytest.mark.parametrize(("query", "on_any_replica"), [("send_sms", True), ("send a text message to a phone", False)])
def test_one_miss_costs_one_change(catalog, query, on_any_replica):
    router = ToolRouter(catalog)
    binding = Binding(router, [LONG_PROMPT, WEATHER])
    binding.search({"query": query})
    sent = binding.selection.names, binding.search_tool
    if on_any_replica:
        router.clear_cache()
    following = Binding(router, [LONG_PROMPT, WEATHER, *step("send_sms")])
    assert (following.selection.names, following.search_tool) == sent


def test_what_a_frameworks_own_search_found_is_read_from_the_history(router):
    answer = Binding(router, ()).search({"query": "send_sms, search_hotels"})
    messages = [WEATHER, *step("search_tools", answer)]
    assert {"send_sms", "search_hotels"} <= set(Binding(router, messages).selection.names)
    assert "search_hotels" in Binding(router, [*messages, *step("send_sms")]).selection.names


def test_thanks_keeps_the_list_only_if_the_history_is_worth_more(router):
    done = [WEATHER, *step("get_weather"), assistant("It is 31 degrees.")]
    assert Binding(router, [*done, user("Thanks!")]).selection.names == []
    kept = Binding(router, [LONG_PROMPT, *done, user("Thanks!")])
    assert kept.selection.names == Binding(router, [LONG_PROMPT, *done[:-1]]).selection.names


def test_a_plain_change_of_subject_changes_the_list(router):
    messages = [LONG_PROMPT, WEATHER, assistant("Hot."), user("Refund the payment for invoice 12")]
    assert "refund_payment" in Binding(router, messages).selection.names


def test_a_huge_tool_gives_way_unless_it_is_the_best(catalog):
    tools = [*catalog, huge("storm_model", "Simulate a storm's path with a weather model.", 30_000)]
    router = ToolRouter(tools)
    selection = router.select([WEATHER])
    assert "storm_model" not in selection.names
    assert selection.tokens_sent == sum(spec.tokens for spec in router.specs if spec.name in selection.names)
    assert router.select("Simulate the path of the storm").tools == tools[-1:]


def test_a_catalog_within_the_cap_is_still_held_to_the_budget():
    router = ToolRouter([huge(name, f"Work with {name}.", 9000) for name in ("pods", "nodes", "secrets", "volumes")])
    binding = Binding(router, "show me the pods")
    assert "pods" in binding.selection.names
    assert binding.selection.tokens_sent <= router.max_tokens
    assert "volumes" in binding.search({"query": "volumes"})


def test_a_lesson_never_rewrites_the_changes_that_were_sent(catalog):
    router, messages = ToolRouter(catalog), [user("run the purple giraffe routine")]
    sent = Binding(router, messages, inline=True).changes
    router.learn(messages, ["send_sms", "search_hotels"])
    assert Binding(router, [*messages, *step("get_weather")], inline=True).changes[:1] == sent
    assert "send_sms" in Binding(router, messages, inline=True).selection.names


@given(st.data())
def test_inline_changes_only_grow_and_stay_within_the_limits(router, data):
    names = st.sampled_from([spec.name for spec in router.specs])
    texts = st.sampled_from(["yes", "thanks", "Now book a hotel.", "gui mail cho sep"]) | names
    moves = st.builds(step, names, texts, st.none() | texts) | texts.map(lambda text: [assistant("Done."), user(text)])
    messages, sent = [WEATHER], []
    for move in data.draw(st.lists(moves, max_size=6)):
        messages = [*messages, *move]
        if data.draw(st.booleans()):
            router.clear_cache()
        binding, callable_ = Binding(router, messages, inline=True), set()
        assert binding.changes[: len(sent)] == sent
        for _, added, removed in (sent := binding.changes):
            callable_ = callable_.difference(removed).union(added)
            assert len(callable_) < router.max_tools
        assert callable_ == set(binding.selection.names)
