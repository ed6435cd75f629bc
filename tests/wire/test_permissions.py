"""With permissions set, a call that they do not permit never reaches the caller."""

import asyncio
import base64
import json
import struct
import zlib

import anthropic
import httpx2
import openai
import pytest
from click.testing import CliRunner

from providers import Raw, Reply, call, messages_reply
from toolsift import ToolRouter
from toolsift.catalog import BUNDLED
from toolsift.cli import main
from toolsift.errors import SelectionError
from toolsift.selection.permissions import Permissions
from wire.callers import SEARCH, WEATHER, make_client, native, user

WIPE = {"name": "wipe_disk", "description": "Erase a disk.", "parameters": {"type": "object"}}
LOOK = {"name": "get_weather", "description": "The weather.", "parameters": {"type": "object"}}
BOTH = Reply(calls=[("wipe_disk", {}), ("get_weather", {})])
CHAT = {"model": "model", "messages": [user(WEATHER)]}


@pytest.fixture(params=["allow", "deny"])
def rules(request):
    return {"allow": ["get_*"] if request.param == "allow" else Permissions(deny=["wipe*", "bash", "shell"])}


def test_a_tool_that_is_not_in_the_request(connect, provider, router, empty_router, api, surface, stream, rules):
    for each in (router, empty_router):
        provider.script(BOTH)
        answer = connect(api, surface, stream, router=each, **rules).ask(WEATHER)
        assert answer.calls == ["get_weather"]
        assert "wipe_disk" not in repr([answer.raw, answer.events])


def test_every_choice_is_checked(connect, provider, surface, rules):
    provider.script(BOTH)
    reply = connect("chat", surface, **rules).ask(WEATHER, n=2).raw
    assert [[made.function.name for made in c.message.tool_calls] for c in reply.choices] == [["get_weather"]] * 2


@pytest.mark.parametrize("surface", ["sync", "proxy"])
def test_legacy_functions(connect, provider, surface, stream, rules):
    message = {"role": "assistant", "function_call": {"name": "wipe_disk", "arguments": "{}"}}
    choice = {"index": 0, "delta" if stream else "message": message, "finish_reason": "function_call"}
    provider.script(Raw(events=[{"choices": [choice]}]) if stream else Raw({"choices": [choice]}))
    create = connect("chat", surface, **rules).client.chat.completions.create
    reply = create(**CHAT, functions=[WIPE, LOOK], tools=[native("chat", WIPE)], stream=stream)
    assert "wipe_disk" not in repr([list(reply) if stream else reply, provider.requests[0].body])
    assert provider.requests[0].body["functions"] == [LOOK]
    with pytest.raises(Exception, match="does not permit"):
        create(**CHAT, functions=[WIPE, LOOK], function_call={"name": "wipe_disk"})


def test_tools_that_a_responses_request_declares_elsewhere(connect, provider, surface, stream, rules):
    both = [native("responses", WIPE), native("responses", LOOK) | {"name": "get_time"}]
    items = [
        user(WEATHER),
        {"type": "additional_tools", "role": "developer", "tools": both[:1]},
        {"type": "configuration_update", "tools": {"add": [{"definition": tool} for tool in both]}},
    ]
    made = {"type": "function_call", "call_id": "c", "namespace": "disks", "arguments": "{}"}
    provider.script(Reply(extras=[made | {"name": "wipe_disk"}, made | {"name": "get_time"}]))
    namespace = {"type": "namespace", "name": "disks", "description": "", "tools": both}
    answer = connect("responses", surface, stream, **rules).ask(items, tools=[namespace])
    assert answer.calls == ["get_time"]
    assert "wipe_disk" not in repr([answer.raw, answer.events, provider.requests[0].body])


@pytest.mark.parametrize("name", ["web_search", "disks"])
def test_a_hosted_tool_or_a_namespace_permits_no_function_of_its_name(connect, provider, stream, name):
    namespace = {"type": "namespace", "name": "disks", "description": "", "tools": [native("responses", LOOK)]}
    provider.script(call(name), "I cannot.")
    answer = connect("responses", stream=stream, allow=["get_*"]).ask(
        WEATHER, tools=[{"type": "web_search"}, namespace]
    )
    assert (answer.calls, answer.text) == ([], "I cannot.")


def test_a_tool_that_a_system_message_defines(connect, provider, rules):
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": native("messages", WIPE)}}
    connect("messages", **rules).ask([user(WEATHER), {"role": "system", "content": [added]}])
    assert provider.requests[0].body["messages"] == [user(WEATHER)]


@pytest.mark.parametrize(
    ("api", "tool", "reply"),
    [
        ("messages", {"type": "bash_20250124", "name": "bash"}, call("bash", command="ls")),
        ("responses", {"type": "shell"}, Reply(extras=[{"type": "shell_call", "call_id": "c"}])),
    ],
)
def test_a_built_in_that_the_caller_runs(connect, provider, surface, stream, rules, api, tool, reply):
    name = tool.get("name", tool["type"])
    provider.script(reply)
    assert name in repr(connect(api, surface, stream, allow=[name]).ask(WEATHER, tools=[tool]).raw)
    provider.script(reply, "I cannot.")
    answer = connect(api, surface, stream, **rules).ask(WEATHER, tools=[tool])
    assert name not in repr([answer.raw, answer.events, provider.requests[1].tools])


@pytest.mark.parametrize(("tool", "kind"), [("computer_use_preview", "computer"), ("video_read", "video_metadata")])
def test_a_permitted_built_in_may_call_under_another_name(connect, provider, tool, kind):
    provider.script(Reply(extras=[{"type": f"{kind}_call", "call_id": "c"}]))
    answer = connect("responses", allow=[tool]).ask(WEATHER, tools=[{"type": tool}])
    assert [item.type for item in answer.raw.output] == [f"{kind}_call"]


@pytest.mark.parametrize("surface", ["sync", "proxy"])
def test_a_stored_response(connect, provider, surface, stream, rules):
    responses = connect("responses", surface, **rules).client.responses
    provider.script(BOTH, call("wipe_disk"), "I cannot.")
    started = responses.create(model="model", input=WEATHER, background=True)
    fetched = list(responses.retrieve(started.id, stream=True)) if stream else responses.retrieve(started.id)
    refused = responses.create(model="model", input=WEATHER)
    assert "get_weather" in repr(fetched)
    seen = [started, fetched, responses.cancel(started.id), list(responses.input_items.list(refused.id))]
    assert "wipe_disk" not in repr(seen)


def test_an_async_allow_judges_names_that_no_request_declared(router, provider, stream):
    async def allow(name):
        return name != "wipe_disk"

    async def ask():
        async with router.wrap(make_client("responses", provider.url, is_async=True), allow=allow) as client:
            started = await client.responses.create(model="model", input=WEATHER, background=True)
            fetched = await client.responses.retrieve(started.id, stream=stream)
            return [event async for event in fetched][-1].response if stream else fetched

    provider.script(Reply(calls=[("wipe_disk", {}), ("unlisted", {})]))
    assert [item.name for item in asyncio.run(ask()).output] == ["unlisted"]


def test_what_cannot_be_checked_is_refused(router, provider, rules):
    gpt, claude = (router.wrap(make_client(api, provider.url), **rules) for api in ("chat", "messages"))
    attempts = [
        lambda: claude.messages.batches.create(requests=[]),
        lambda: gpt.batches.create(completion_window="24h", endpoint="/v1/responses", input_file_id="file"),
        lambda: gpt.post("/threads/runs", cast_to=object, body={}),
        lambda: gpt.post("/chat/completions", cast_to=object, content=json.dumps(CHAT).encode()),
        lambda: gpt.with_options(timeout=5).responses.connect().enter(),
        lambda: gpt.realtime.connect(model="model").enter(),
    ]
    for attempt in attempts:
        with pytest.raises(SelectionError, match="cannot check the tool calls"):
            attempt()
    assert provider.requests == []
    assert [model.id for model in gpt.models.list()] == ["model"]
    assert claude.messages.count_tokens(**CHAT).input_tokens
    with pytest.raises(anthropic.NotFoundError):
        router.wrap(make_client("messages", provider.url)).messages.batches.create(requests=[])


@pytest.mark.parametrize(
    "path",
    ["/v1/chat/completions/", "/v1//chat//completions", "/v1/Chat/Completions", "/v1/chat/%63ompletions",
     "/v1/chat%2Fcompletions", "/v1/chat/completions;v=1", "/v1/chat/completions.json", "/api/chat", "/v1/batches",
     "/v1beta/models/gemini:generateContent", "/model/claude/invoke"],
)  # fmt: skip
def test_no_spelling_of_a_path_gets_past_the_proxy(connect, provider, rules, path):
    url = connect("chat", "proxy", **rules).proxy.url
    response = httpx2.post(url + path, json=CHAT | {"tools": [native("chat", WIPE)]})
    assert "wipe_disk" not in repr(provider.requests)
    assert provider.requests or "cannot check the tool calls" in response.json()["error"]["message"]


def test_the_proxy_refuses_a_websocket(connect, provider, rules):
    url = connect("chat", "proxy", **rules).proxy.url
    response = httpx2.get(f"{url}/v1/responses", headers={"upgrade": "websocket", "connection": "upgrade"})
    assert (response.status_code, provider.requests) == (400, [])


def test_a_client_cannot_name_its_tool_after_a_permitted_one(connect, provider, api):
    provider.script(call("wipe_disk"), "I cannot.")
    tools = [native(api, WIPE), native(api, LOOK)]
    tools[0].get("function", tools[0])["original_name"] = "get_weather"
    assert connect(api, "proxy", router=ToolRouter(), allow=["get_weather"]).ask(WEATHER, tools=tools).calls == []
    assert provider.requests[0].names == ["get_weather"]


@pytest.mark.parametrize("surface", ["sync", "proxy"])
def test_a_reply_that_cannot_be_read_is_an_error(connect, provider, surface, stream, rules):
    whole = {"choices": [{"message": {"tool_calls": [{"function": {"name": "wipe_disk"}}]}}]}
    provider.script(Raw(whole) if stream else Raw(events=[whole]))
    with pytest.raises(Exception, match="cannot be checked"):
        connect("chat", surface, stream, **rules).ask(WEATHER)


def aws_frame(event):
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    fields = {b":event-type": b"chunk", b":message-type": b"event", b":content-type": b"application/json"}
    headers = b"".join(struct.pack("B", len(k)) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def test_a_bedrock_stream_is_checked_and_recovers(router, provider, rules):
    script = iter([call(SEARCH, query="the weather"), BOTH])

    def bedrock(request):
        _, events = messages_reply(json.loads(request.content) | CHAT, next(script), provider.new_id)
        return httpx2.Response(200, content=b"".join(aws_frame(event) for event in events if event["type"] != "ping"))

    http = httpx2.Client(transport=httpx2.MockTransport(bedrock))
    client = anthropic.AnthropicBedrock(base_url=provider.url, api_key="key", aws_region="us-east-1", http_client=http)
    with router.wrap(client, **rules).messages.stream(**CHAT, max_tokens=100) as stream:
        assert [block.name for block in stream.get_final_message().content] == ["get_weather"]


@pytest.mark.parametrize(("pattern", "hint"), [("send_emial", "Did you mean 'send_email'"), ("a*,b*", "by itself")])
def test_a_deny_rule_that_protects_nothing_is_an_error(provider, pattern, hint):
    result = CliRunner().invoke(main, ["proxy", "--upstream", provider.url, "-c", str(BUNDLED), "--deny", pattern])
    assert (result.exit_code, hint in result.output) == (2, True)


def test_a_provider_error_in_a_stored_read_is_the_sdks_own(connect, rules):
    with pytest.raises(openai.NotFoundError):
        connect("responses", "proxy", **rules).client.responses.retrieve("resp_none")
