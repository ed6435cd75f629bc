"""A wrapped client is used exactly like the original."""

import asyncio
import threading

import anthropic
import openai
import pytest
from pydantic import BaseModel

from providers import Failure, call
from toolsift.errors import ToolsiftError
from wire.callers import SEARCH, WEATHER, make_client, native, user

MISS = call(SEARCH, query="merge a pull request")
CHAT = {"model": "model", "messages": [user(WEATHER)]}
MESSAGE = {**CHAT, "max_tokens": 100}


class Report(BaseModel):
    city: str


def test_the_original_is_untouched_and_copies_route(router, provider):
    client = make_client("chat", provider.url)
    client.chat.completions.create(**CHAT)
    wrapped = router.wrap(client)
    client.chat.completions.create(**CHAT)
    wrapped.with_options(timeout=30).copy().chat.completions.create(**CHAT)
    assert isinstance(wrapped, openai.OpenAI)
    assert [bool(request.tools) for request in provider.requests] == [False, False, True]
    assert [model.id for model in wrapped.models.list()] == ["model"]


def test_parse_helpers_recover(router, provider):
    gpt, claude = (router.wrap(make_client(api, provider.url)) for api in ("chat", "messages"))
    provider.script(*[MISS, '{"city": "Hanoi"}'] * 4)
    parsed = [
        gpt.chat.completions.parse(**CHAT, response_format=Report).choices[0].message.parsed,
        gpt.responses.parse(model="model", input=WEATHER, text_format=Report).output_parsed,
        claude.messages.parse(**MESSAGE, output_format=Report).parsed_output,
        claude.beta.messages.parse(**MESSAGE, output_format=Report).parsed_output,
    ]
    assert parsed == [Report(city="Hanoi")] * 4
    assert provider.requests[2].body["input"] == WEATHER


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_raw_and_streaming_responses(router, provider, api):
    client = router.wrap(make_client(api, provider.url))
    resource, options = (client.chat.completions, CHAT) if api == "chat" else (client.messages, MESSAGE)
    provider.script(*[MISS, "Done."] * 3)
    raw = resource.with_raw_response.create(**options)
    assert raw.headers["x-ratelimit-remaining-requests"] == "99"
    assert "Done." in repr(raw.parse())
    assert raw.elapsed.total_seconds() > 0
    for stream in (False, True):
        with resource.with_streaming_response.create(**options, stream=stream) as response:
            text = "".join(response.iter_text())
        assert "Done." in text
        assert SEARCH not in text


def test_anthropics_tool_runner(empty_router, provider, catalog):
    @anthropic.beta_tool
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        return "Sunny."

    others = [native("messages", tool) for tool in catalog if tool["name"] != "get_weather"]
    provider.script(call("get_weather", city="Hanoi"), "It is sunny.")
    client = empty_router.wrap(make_client("messages", provider.url))
    final = client.beta.messages.tool_runner(**MESSAGE, tools=[get_weather, *others]).until_done()
    assert final.content[0].text == "It is sunny."
    assert all(len(request.tools) <= 15 for request in provider.requests)


def test_generators_and_extra_body(empty_router, provider, catalog):
    tools = [native("messages", tool) for tool in catalog]
    client = empty_router.wrap(make_client("messages", provider.url))
    provider.script(MISS, "Done.")
    messages = iter([user(iter([{"type": "text", "text": WEATHER}]))])
    client.messages.create(**MESSAGE | {"messages": messages}, tools=iter(tools))
    client.messages.create(**MESSAGE, extra_body={"tools": tools, "vendor_key": 1})
    assert all(len(request.tools) <= 15 for request in provider.requests)
    assert "get_weather" in provider.requests[2].names
    assert provider.requests[2].body["vendor_key"] == 1


def test_each_round_has_the_sdks_retries(router, provider):
    provider.script(MISS, Failure(500, "Oops.", {"retry-after-ms": "1"}), "Done.")
    client = router.wrap(make_client("chat", provider.url, max_retries=1))
    assert client.chat.completions.create(**CHAT).usage.prompt_tokens == 200


def test_azure_is_routed(router, provider):
    client = openai.AzureOpenAI(azure_endpoint=provider.url, api_key="key", api_version="1", max_retries=0)
    with pytest.raises(openai.NotFoundError):
        router.wrap(client).chat.completions.create(**CHAT)
    assert "/deployments/model/" in provider.requests[0].path
    assert "get_weather" in provider.requests[0].names


def test_bedrock_is_routed(router, provider):
    client = anthropic.AnthropicBedrock(base_url=provider.url, api_key="key", aws_region="us-east-1", max_retries=0)
    with pytest.raises(anthropic.NotFoundError):
        router.wrap(client).messages.create(**MESSAGE)
    assert provider.requests[0].path == "/model/model/invoke"
    assert "get_weather" in provider.requests[0].names


def test_a_stream_can_be_left_early(router, provider):
    provider.script("A reply in several pieces.")
    with router.wrap(make_client("chat", provider.url)).chat.completions.create(**CHAT, stream=True) as stream:
        next(stream)
    assert stream.response.is_closed


def test_routing_runs_off_the_event_loop(router, provider):
    threads = set()

    async def ask():
        client = make_client("chat", provider.url, is_async=True)
        async with router.wrap(client, allow=lambda _: not threads.add(threading.current_thread())) as wrapped:
            await wrapped.chat.completions.create(**CHAT)

    provider.script(MISS, "Done.")
    asyncio.run(ask())
    assert threads
    assert threading.current_thread() not in threads


def test_a_sync_client_works_inside_an_event_loop(connect, provider):
    async def ask():
        return connect("chat", stream=True).ask(WEATHER).text

    provider.script(MISS, "Done.")
    assert asyncio.run(ask()) == "Done."


def test_only_a_client_can_be_wrapped(router, provider):
    with pytest.raises(ToolsiftError, match="the client itself"):
        router.wrap(make_client("chat", provider.url).chat)
