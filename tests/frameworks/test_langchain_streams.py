"""Tool calls streamed as compatible servers send them, through a real `ChatOpenAI`."""

import json
import operator
from functools import reduce

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_openai import ChatOpenAI

from toolsift import ToolsiftError

WEATHER = "What's the weather in Hanoi?"
PERMITTED = ["get_weather", "merge_pull_request"]
NAMES = [*PERMITTED, "search_tools", "send_email", "get_weather_admin", "made_up"]


def streaming(*rounds):
    """A model that streams each round's fragments, a chunk each, and then only text."""
    rounds = list(rounds)

    def respond(request):
        deltas = [{"tool_calls": [fragment]} for fragment in rounds.pop(0)] if rounds else [{"content": "Done."}]
        chunks = [{"id": "1", "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]} for delta in deltas]
        body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        return httpx2.Response(200, text=body, headers={"content-type": "text/event-stream"})

    return ChatOpenAI(model="model", api_key="key", http_client=httpx2.Client(transport=httpx2.MockTransport(respond)))


def fragment(index, name=None, arguments="", id=None):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


SHAPES = {
    "whole": lambda name, text: [(name, text)],
    "name first": lambda name, text: [(name, ""), (None, text[:5]), (None, text[5:])],
    "late name": lambda name, text: [(None, text[:5]), (name, text[5:])],
    "name last": lambda name, text: [(None, text), (name, "")],
    "split name": lambda name, text: [(name[:-6], ""), (name[-6:], ""), (None, text)],
    "repeated name": lambda name, text: [(name, text[:5]), (name, text[5:])],
}


@given(
    calls=st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(list(SHAPES))), min_size=1, max_size=4),
    indexes=st.sampled_from(["own", "zero", "none"]),
)
def test_the_caller_gets_the_permitted_calls_whatever_the_streams_shape(router, calls, indexes):
    fragments = [
        fragment({"own": at, "zero": 0, "none": None}[indexes], *piece, id=None if place else f"call_{at}")
        for at, (name, shape) in enumerate(calls)
        for place, piece in enumerate(SHAPES[shape](name, json.dumps({"query": f"call {at}"})))
    ]
    chunks = list(router.wrap(streaming(fragments), allow=PERMITTED).stream(WEATHER))
    received = [(made["name"], made["args"], made["id"]) for made in reduce(operator.add, chunks).tool_calls]
    expected = [(name, {"query": f"call {at}"}, f"call_{at}") for at, (name, _) in enumerate(calls)]
    assert received == [made for made in expected if made[0] in PERMITTED]
    assert not any(name in repr(chunks) for name in NAMES if name not in PERMITTED)


def test_a_real_call_after_a_search_arrives_when_every_index_is_zero(router):
    search = fragment(0, "search_tools", '{"query": "merge a pull request"}', "a")
    merge = fragment(0, "merge_pull_request", '{"number": 7}', "b")
    reply = reduce(operator.add, router.wrap(streaming([search], [search, merge])).stream(WEATHER))
    assert [(made["name"], made["args"]) for made in reply.tool_calls] == [("merge_pull_request", {"number": 7})]


def test_a_name_cannot_change_once_its_call_was_shown(router):
    llm = router.wrap(streaming([fragment(0, "get_weather", "{", "a"), fragment(0, "_admin", "}")]), allow=PERMITTED)
    with pytest.raises(ToolsiftError, match="name of a call"):
        list(llm.stream(WEATHER))


def test_an_offered_call_streams_as_it_arrives(router):
    llm = router.wrap(streaming([fragment(0, "get_weather", '{"ci', "a"), fragment(0, None, 'ty": "Hanoi"}')]))
    assert [piece["args"] for chunk in llm.stream(WEATHER) for piece in chunk.tool_call_chunks] == [
        '{"ci',
        'ty": "Hanoi"}',
    ]
