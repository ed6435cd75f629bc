"""Signed reasoning, in the places where langchain-google-genai and langchain-openrouter keep it."""

import json
import operator
from functools import reduce

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

WEATHER = "What's the weather in Hanoi?"
SIGNATURES = "__gemini_function_call_thought_signatures__"


class Streaming(BaseChatModel):
    rounds: list
    sent: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _stream(self, messages, **_):
        self.sent.append(list(messages))
        return (ChatGenerationChunk(message=chunk) for chunk in self.rounds.pop(0))

    def _generate(self, messages, **_):
        return generate_from_stream(self._stream(messages))


@pytest.fixture(params=["invoke", "stream"])
def ask(request, router):
    def ask(model):
        llm = router.wrap(model)
        return llm.invoke(WEATHER) if request.param == "invoke" else reduce(operator.add, llm.stream(WEATHER))

    return ask


def calling(name, signature=None):
    made = {"name": name, "args": json.dumps({"query": "merge a pull request"}), "id": f"id of {name}", "index": None}
    signed = {SIGNATURES: {made["id"]: signature}} if signature else {}
    return AIMessageChunk("", tool_call_chunks=[made], additional_kwargs=signed)


def reasoning(**fields):
    return AIMessageChunk(
        "", additional_kwargs={"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]}
    )


def test_geminis_signature_moves_from_a_dropped_search_to_the_first_real_call(ask):
    reply = ask(
        Streaming(rounds=[[calling("search_tools", "signed"), calling("get_weather"), calling("get_forecast")]])
    )
    assert [made["name"] for made in reply.tool_calls] == ["get_weather", "get_forecast"]
    assert reply.additional_kwargs[SIGNATURES] == {"id of get_weather": "signed"}


def test_each_round_keeps_its_own_signature(ask):
    model = Streaming(rounds=[[calling("search_tools", "first")], [calling("merge_pull_request", "second")]])
    assert ask(model).additional_kwargs[SIGNATURES] == {"id of merge_pull_request": "second"}
    assert model.sent[1][1].additional_kwargs[SIGNATURES] == {"id of search_tools": "first"}


def test_openrouters_reasoning_is_replayed_and_returned_round_by_round(ask):
    first = [
        reasoning(text="Search."),
        reasoning(signature="a"),
        AIMessageChunk("One moment."),
        calling("search_tools"),
    ]
    model = Streaming(
        rounds=[first, [reasoning(text="Merge."), reasoning(signature="b"), calling("merge_pull_request")]]
    )
    details = ask(model).additional_kwargs["reasoning_details"]
    assert [(part["index"], part["text"], part["signature"]) for part in details] == [
        (0, "Search.", "a"),
        (1, "Merge.", "b"),
    ]
    assert model.sent[1][1].additional_kwargs["reasoning_details"] == details[:1]
