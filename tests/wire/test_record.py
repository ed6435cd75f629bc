import json
import stat

import pytest

from providers import Reply, call
from toolsift.errors import StorageError
from toolsift.integrations.record import Recorder, is_record, read_runs
from wire.callers import SEARCH, WEATHER, native, user


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.jsonl"


def outline(run):
    return [
        (m["role"], m["content"], *(made["function"]["name"] for made in m.get("tool_calls", []))) for m in run.messages
    ]


LOOP = [("user", WEATHER), ("assistant", "Looking.", "get_weather"), ("tool", "done"), ("assistant", "Sunny.")]


@pytest.mark.parametrize("shadow", [False, True])
def test_a_conversation_is_stored_once(connect, provider, empty_router, catalog, path, api, stream, shadow):
    tools, history = [native(api, tool) for tool in catalog], [user(WEATHER)]
    search = [] if shadow else [call(SEARCH, query="weather")]
    provider.script(*search, Reply("Looking.", [("get_weather", {"city": "Huế"})]), "Sunny.")
    for _ in range(2):  # each step in a process of its own
        caller = connect(api, "proxy", stream, router=empty_router, record=path, shadow=shadow)
        history += caller.ask(history, tools=tools, extra_headers={"authorization": "Bearer secret"}).history
    [run] = read_runs(path)
    assert outline(run) == LOOP
    assert json.loads(run.messages[1]["tool_calls"][0]["function"]["arguments"]) == {"city": "Huế"}
    assert [tool["name"] for tool in run.tools] == [tool["name"] for tool in catalog]
    assert (len(path.read_bytes().splitlines()), b"secret" in path.read_bytes()) == (5, False)
    assert (stat.S_IMODE(path.stat().st_mode), is_record(path)) == (0o600, True)


def test_a_history_that_the_provider_holds_is_joined_up_without_its_keys(connect, provider, path):
    caller = connect("responses", record=path)
    options = {"instructions": "Be brief.", "tools": [{"type": "mcp", "server_label": "a", "authorization": "secret"}]}
    provider.script(Reply("Looking.", [("get_weather", {})]), "Sunny.")
    answer = caller.ask(WEATHER, **options)
    caller.ask(answer.history[-1:], previous_response_id=answer.raw.id, **options)
    assert [outline(run) for run in read_runs(path)] == [[("system", "Be brief."), *LOOP]]
    assert b"secret" not in path.read_bytes()


def test_a_kill_at_any_byte_loses_only_what_was_being_written(router, path):
    Recorder(path).write([user("First"), {"role": "assistant", "content": "One."}], router.specs[:1], [])
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        Recorder(path).write([user("Second")], router.specs[:1], [])
        last = list(read_runs(path))[-1]
        assert (outline(last), len(last.tools)) == ([("user", "Second")], 1)


def test_another_file_is_not_written_to(path):
    path.write_text("notes\n")
    with pytest.raises(StorageError, match="something else"):
        Recorder(path)
    with pytest.raises(StorageError, match="Cannot record"):
        Recorder(path / "inside")
