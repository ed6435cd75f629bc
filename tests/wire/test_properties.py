import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from providers import Reply, name_of
from toolsift import ToolRouter
from toolsift.catalog import BUNDLED
from toolsift.integrations.wire.sse import Splitter
from wire.callers import APIS, SEARCH, WEATHER, Caller, native, user

TOOLS = json.loads(BUNDLED.read_text(encoding="utf-8"))[::4]
NAMES = [tool["name"] for tool in TOOLS]
BUILTINS = {"responses": {"type": "web_search"}, "messages": {"type": "web_search_20250305", "name": "web_search"}}
EXTRAS = {"chat": {}, "responses": {"reasoning": {"effort": "low"}}, "messages": {"thinking": {"type": "adaptive"}}}

said = st.sampled_from([WEATHER, "thanks", "Xin chào!", "do it", "Gửi email cho Lan", "Book a taxi and pay the bill"])
searches = st.sampled_from(["send money", "pull requests", ""]).map(lambda query: (SEARCH, {"query": query}))
calls = st.sampled_from(NAMES).map(lambda name: (name, {"text": "é\n"}))
replies = st.builds(Reply, st.sampled_from(["", "Shall I?"]), st.lists(searches | calls, min_size=1, max_size=2))


@pytest.fixture(scope="module")
def small_router():
    return ToolRouter(TOOLS[:5])


@settings(max_examples=120)
@given(
    api=st.sampled_from(APIS),
    surface=st.sampled_from(["sync", "async", "proxy"]),
    stream=st.booleans(),
    thinks=st.booleans(),
    changes=st.sampled_from(["inline", "list"]),
    cap=st.integers(1, 8),
    rows=st.sets(st.integers(0, len(TOOLS) - 1)),
    forbidden=st.sets(st.sampled_from(NAMES)),
    marked=st.booleans(),
    builtin=st.booleans(),
    turns=st.lists(st.tuples(said, st.lists(replies, max_size=3)), min_size=1, max_size=3),
)
def test_any_conversation_is_valid_capped_permitted_and_unchanged(
    running_provider, small_router, api, surface, stream, thinks, changes, cap, rows, forbidden, marked, builtin, turns
):
    provider, router = running_provider, small_router
    provider.reset()
    router.max_tools = cap
    tools = [native(api, TOOLS[row]) for row in sorted(rows)] + ([BUILTINS[api]] if builtin and api in BUILTINS else [])
    if marked and tools and api == "messages":
        tools[-1] = tools[-1] | {"cache_control": {"type": "ephemeral"}}
    original, history = copy.deepcopy(tools), []
    caller = Caller(
        provider, router, api, surface, stream, allow=lambda name: name not in forbidden, tool_changes=changes
    )
    try:
        for text, script in turns:
            history.append(user(text))
            provider.script(*script, "Done.")
            while provider.replies:
                before = copy.deepcopy(history)
                answer = caller.ask(history, **({"tools": tools} if tools else {}), **(EXTRAS[api] if thinks else {}))
                assert history == before
                assert not set(answer.calls) & {SEARCH, *forbidden}
                if not answer.calls:
                    provider.replies.clear()
                history += answer.history if answer.calls or answer.text else []
    finally:
        caller.close()
    assert tools == original
    for request in provider.requests:
        assert request.rejection is None
        assert len(request.callable) <= cap
        assert not forbidden & {*request.callable, *map(name_of, request.tools)}


@given(st.lists(st.text(), max_size=5), st.sampled_from(["\n", "\r\n"]), st.integers(1, 20))
def test_events_survive_any_chunking(texts, newline, size):
    lines = [f": note{newline}data:{json.dumps({'text': text}, ensure_ascii=False)}{newline * 2}" for text in texts]
    data, splitter = "".join(lines).encode(), Splitter()
    events = [event for start in range(0, len(data), size) for event in splitter.feed(data[start : start + size])]
    assert [event.data for event in events] == [{"text": text} for text in texts]
    assert b"".join(event.raw for event in events) == data
