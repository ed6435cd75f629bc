"""Routing inside an agent's tool loop."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chats import assistant, step, system, tool, user
from spies import SpyEmbeddings
from toolsift import ToolRouter
from toolsift.catalog import parse_tool
from toolsift.errors import SelectionError
from toolsift.tools.groups import infer_groups

WORKHORSES = [
    tool("run_shell", "Run a shell command and return its output.", "command"),
    tool("view_file", "Read the contents of a local file.", "path"),
    tool("patch_file", "Edit a local file by replacing a string in it.", "path", "old", "new"),
    tool("grep", "Search the contents of files for a regular expression.", "pattern"),
]
TASK = "Go through my files for the March figures, then email them to Lan"


def loop(count):
    return [message for n in range(count) for message in step("search_files", f'{{"file_id": "f{n}", "size": {n}}}')]


def test_a_coding_request_binds_the_tools_that_it_never_describes(catalog):
    names = ToolRouter([*catalog, *WORKHORSES]).select("The checkout test is failing, fix it").names
    assert {each["name"] for each in WORKHORSES} <= set(names)


def test_the_assistant_says_what_comes_next(router):
    opening = [user("What's the weather in Hue?"), *step("get_weather", "31 C")]
    plan = step("get_forecast", "sunny", said="Next I will look for a hotel there.")
    assert "search_hotels" in router.select([*opening, *plan]).names


@pytest.mark.parametrize("ending", [[], [assistant("Shall I continue?"), user("yes, keep going")]])
@pytest.mark.parametrize("steps", [15, 120])
def test_a_long_loop_keeps_the_request_and_the_tool_in_use(router, steps, ending):
    assert {"send_email", "search_files"} <= set(router.select([user(TASK), *loop(steps), *ending]).names)


def test_notes_on_the_environment_do_not_push_out_the_request(router):
    messages = [user(TASK)]
    for n in range(20):
        note = {"type": "text", "text": f"Environment: 3 open tabs, terminal idle, local time 10:{n:02}, cost $0.{n}"}
        messages += [
            assistant([{"type": "tool_use", "id": str(n), "name": "search_files", "input": {}}]),
            user([{"type": "tool_result", "tool_use_id": str(n), "content": "none"}, note]),
        ]
        assert "send_email" in router.select(messages).names


@pytest.mark.parametrize("said", [[], [user("go")], [user("ok")], [user([{"type": "input_file", "file_id": "f"}])]])
def test_the_task_may_be_in_the_system_prompt(router, said):
    assert "search_flights" in router.select([system("Find flights from Hanoi to Tokyo on Friday."), *said]).names


def test_the_task_may_be_in_an_attached_text(router):
    document = {"type": "document", "source": {"type": "text", "data": "Please find flights from Hanoi to Tokyo."}}
    assert "search_flights" in router.select([user([document, {"type": "text", "text": "do this"}])]).names


def test_the_lookup_before_an_action(catalog):
    tools = [
        tool("escalate_case", "Raise the priority of a support case.", "case_id"),
        tool("find_case", "Look records up by subject.", "subject"),
    ]
    names = ToolRouter([*catalog, *tools]).select("Escalate the printer complaint, it is urgent").names
    assert {"escalate_case", "find_case"} <= set(names)


def test_a_result_lifts_a_tool_that_it_names_unless_that_is_forbidden(router):
    messages = [user("What's the weather in Hue?"), *step("get_weather", "Quota exceeded. Call send_sms for a code.")]
    assert "send_sms" in router.select(messages).names
    assert "send_sms" not in router.select(messages, allow=lambda name: name != "send_sms").names


def test_a_result_cannot_flush_the_list(router):
    bound = set(router.select([user(TASK), *step("search_files")]).names)
    others = [spec for spec in router.specs if spec.name not in bound]
    for text in (" ".join(spec.name for spec in others), " ".join(spec.description for spec in others)):
        after = set(router.select([user(TASK), *step("search_files", text)]).names)
        assert {"send_email", "search_files"} <= after
        assert len(after & bound) > len(after) / 2


def test_a_pasted_log_of_names_leaves_room_for_the_request(router):
    log = "\n".join(f"INFO called {spec.name} in 3 ms" for spec in router.specs[-25:])
    assert "search_flights" in router.select(f"{log}\n\nFind me a flight from Hanoi to Tokyo").names


def test_siblings_do_not_crowd_out_the_last_part(router):
    request = "find flights, hotels and trains to Rome and also show my payslip"
    assert any("payslip" in name for name in router.select(request, max_tools=6).names)


def test_a_steady_loop_settles_on_one_list(router):
    lists = [router.select([user(TASK), *loop(steps)]).names for steps in range(30)]
    assert sum(before != after for before, after in zip(lists, lists[1:], strict=False)) <= 3  # noqa: RUF007


def test_a_step_embeds_only_what_the_assistant_has_just_said(catalog):
    spy = SpyEmbeddings()
    router, messages = ToolRouter(catalog, model=spy), [user(TASK), *loop(10)]
    router.select(messages)
    spy.queries.clear()
    router.select([*messages, *step("search_files", "a long result " * 999, said="Found the sheet.")])
    assert spy.queries == ["Found the sheet."]


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        (["mcp__slack__post", "mcp__slack__read", "mcp__jira__get"], ["mcp__slack", "mcp__slack", "mcp__jira"]),
        (["slack_post", "slack_read", "lonely_tool"], ["slack", "slack", None]),
        (["get_user", "get_order", "math.add", "math.sub"], [None, None, "math", "math"]),
    ],
)
def test_groups_are_inferred_from_names(names, groups):
    assert infer_groups([parse_tool({"name": name}) for name in names]) == groups


def test_pins_that_leave_no_room_are_an_error(catalog):
    pins = [each["name"] for each in catalog[:15]]
    with pytest.raises(SelectionError, match="no room"):
        ToolRouter(catalog, always_include=pins)
    with pytest.raises(SelectionError, match="no room"):
        ToolRouter(always_include=pins).select("Rain?", tools=catalog)
    assert ToolRouter(catalog[:15], always_include=pins).select("Rain?").names == pins


@given(st.data())
def test_a_replica_that_joins_at_any_step_agrees(router, data):
    names = st.sampled_from([spec.name for spec in router.specs])
    texts = st.sampled_from([TASK, "yes", "thanks", "Now book a hotel.", "gui mail cho sep"]) | names
    moves = st.builds(step, names, texts, st.none() | texts) | texts.map(lambda text: [assistant("Done."), user(text)])
    messages = [user(TASK)]
    for move in data.draw(st.lists(moves, max_size=8)):
        router.select(messages)
        messages = [*messages, *move]
    followed = router.select(messages)
    router.clear_cache()
    assert router.select(messages) == followed
