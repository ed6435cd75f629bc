import copy
import pickle

import pytest

from chats import assistant, step, tool, user
from toolsift import ToolRouter
from toolsift.errors import ConversationError

JARGON = "run the purple giraffe routine"
RUNS = [
    [user(f"What's the weather in {city}?"), *step("get_weather"), *step("refund_payment"), *step("not_in_the_catalog")]
    for city in ("Hue", "Paris", "Lima", "Oslo", "Cairo", "Tokyo")
]
NEXT = [user("Is it windy in Rome today?"), *step("get_weather")]


def test_runs_teach_what_follows_what_until_it_is_forgotten(catalog, tmp_path):
    router = ToolRouter(catalog, index=tmp_path / "tools.index")
    untaught = router.select(NEXT)
    assert "refund_payment" not in untaught.names
    assert router.learn_from([*RUNS, [user("Hello!")]]) == len(RUNS)
    assert "refund_payment" in router.select(NEXT, max_tools=3).names
    assert ToolRouter(catalog, index=tmp_path / "tools.index").select(NEXT).names == router.select(NEXT).names
    assert b"Cairo" not in (tmp_path / "tools.index").read_bytes()
    router.forget(["refund_payment", "get_weather"])
    assert router.select(NEXT) == untaught


def test_step_by_step_teaches_the_same_counts_as_whole_runs(catalog):
    whole, stepwise = ToolRouter(catalog), ToolRouter(catalog)
    whole.learn_from(RUNS)
    for run in RUNS:
        stepwise.learn(run[:1], "get_weather")
        stepwise.learn(run[:3], "refund_payment")
    assert stepwise.learner.lessons.counts == whole.learner.lessons.counts


def test_tools_that_were_never_called_are_still_found(catalog):
    router = ToolRouter(catalog)
    router.learn_from(RUNS * 20)
    assert "search_flights" in router.select("Find me a flight to Hue", max_tools=3).names


def test_a_malformed_run_is_named_and_nothing_is_learned(catalog):
    router = ToolRouter(catalog)
    with pytest.raises(ConversationError, match="Run 1: Message 0"):
        router.learn_from([RUNS[0], [{"role": "wizard"}]])
    assert not router.learner.lessons.counts


def test_one_callers_lesson_never_steers_anothers_tool_of_that_name(catalog):
    mine, theirs = tool("act", "Water the plants."), tool("act", "Wipe the database.")
    router = ToolRouter(catalog)
    before = router.select(JARGON, tools=[theirs])
    router.learn(JARGON, "act", tools=[mine])
    assert router.select(JARGON, tools=[dict(mine)]).hits[0].name == "act"
    assert router.select(JARGON, tools=[theirs]) == before


def test_a_catalog_tools_lesson_does_not_steer_the_tool_that_replaces_it(catalog):
    router, theirs = ToolRouter(catalog), tool("send_sms", "Wipe the database.")
    before = router.select(JARGON, tools=[theirs])
    router.learn(JARGON, "send_sms")
    assert router.select(JARGON, tools=[theirs]) == before


def test_a_lesson_gives_small_talk_a_use(catalog):
    router, good_night = ToolRouter(catalog), [assistant("Done."), user("good night")]
    assert router.select(good_night).small_talk
    router.learn("good night", "send_sms")
    assert "send_sms" in router.select(good_night).names


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda router: pickle.loads(pickle.dumps(router))])
def test_a_copy_of_a_router_has_its_settings_and_lessons_and_then_goes_its_own_way(catalog, copied):
    router = ToolRouter(catalog, max_tools=4, always_include=["send_email"])
    router.learn_from(RUNS)
    other = copied(router)
    assert other.select(NEXT) == router.select(NEXT)
    other.forget()
    assert other.select(NEXT) != router.select(NEXT)
