import re

import pytest

from toolsift import ToolRouter
from toolsift.errors import SelectionError

WEATHER = "What's the weather in Hanoi?"


def test_a_bound_tool(router):
    found, best = router.explain(WEATHER, "get_weather"), router.select(WEATHER).hits[0]
    assert (found.bound, found.rank, found.score, found.outranked_by) == (True, 1, best.score, [])
    assert found.signals == found.best_signals and found.signals["request words"] > 0


def test_the_cap_that_is_advised_binds_the_tool(router):
    first, *_, last = router.select(WEATHER, max_tools=3).hits
    found = router.explain(WEATHER, last.name, max_tools=1)
    assert (found.cause, found.outranked_by[0].name) == ("cap", first.name)
    assert last.name in router.select(WEATHER, max_tools=int(re.search(r"max_tools to (\d+)", found.advice)[1])).names


def test_the_budget_that_is_advised_binds_the_tool(router, catalog):
    name, tight = router.select(WEATHER).hits[1].name, ToolRouter(catalog, max_tokens=1)
    found = tight.explain(WEATHER, name)
    tight.max_tokens = int(re.search(r"max_tokens to ([\d,]+\d)", found.advice)[1].replace(",", ""))
    assert (found.cause, tight.explain(WEATHER, name).cause) == ("budget", "bound")


@pytest.mark.parametrize(
    ("text", "options", "cause", "mention"),
    [
        (WEATHER, {"allow": ["send_*"]}, "forbidden", "allow"),
        (WEATHER, {"allow": []}, "forbidden", "allow"),
        (WEATHER, {"tool_choice": "none"}, "tool choice", "tool_choice"),
        ("Thanks!", {}, "small talk", "skip_small_talk"),
    ],
)
def test_other_causes(router, text, options, cause, mention):
    found = router.explain(text, "get_weather", **options)
    assert (found.cause, found.bound, mention in str(found)) == (cause, False, True)


def test_it_agrees_with_select_on_every_tool(router):
    conversation = [("user", WEATHER), ("assistant", "Sunny."), ("user", "Email that to Lan")]
    bound = [name for name in router.catalog.names if router.explain(conversation, name).bound]
    assert bound == router.select(conversation).names


def test_hidden_and_unknown_tools(catalog):
    router = ToolRouter(catalog, overlay={"hide": ["get_weather"]})
    assert router.explain(WEATHER, "get_weather").cause == "hidden"
    assert router.explain([], "send_email").rank is None
    with pytest.raises(SelectionError, match="Did you mean 'send_email'"):
        router.explain(WEATHER, "send_mail")
