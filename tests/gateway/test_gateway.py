"""The real MCP client, the gateway, and real servers in processes of their own."""

import json
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, nullcontext

import anyio
import pytest
from mcp import Client, types
from mcp.shared.exceptions import MCPError

from gateway_client import answer, call, error, listed, names, search, until
from toolsift import ToolRouter
from toolsift.catalog.mcp_servers import read_config
from toolsift.servers.gateway.rules import Rules
from toolsift.servers.gateway.server import open_gateway

pytestmark = pytest.mark.anyio
ERAS = ["modern", "legacy"]
EVERY_KIND = [
    {"type": "text", "text": "Xin chào", "annotations": {"audience": ["user"]}},
    {"type": "image", "data": "A" * 2_000_000, "mimeType": "image/png"},
    {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"},
    {"type": "resource_link", "uri": "file:///march.txt", "name": "march"},
    {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "words"}},
    {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": "AAEC"}},
]


@pytest.fixture(scope="module", params=["auto", "legacy"])
async def client(request, gateway, stdio):
    """Of either era, in front of a server of each."""

    async def accept(context, params):
        return types.ElicitResult(action="accept", content={})

    servers = {era: stdio(era) for era in ERAS}
    async with gateway(servers, {"mode": request.param, "elicitation_callback": accept}) as client:
        yield client


async def test_fixed_tools_say_what_lies_behind_them(client):
    assert await listed(client) == ["search_tools", "call_tool", "call_read_only_tool"]
    assert "modern, legacy" in (await client.list_tools()).tools[0].description


async def test_approving_reads_approves_no_write(client):
    hints = [tool.annotations.read_only_hint for tool in (await client.list_tools()).tools]
    assert hints == [True, False, True]
    assert not (await client.call_tool("call_read_only_tool", {"name": "legacy__get_weather"})).is_error
    before = await answer(client, "legacy__status")
    assert "not marked read-only" in error(await client.call_tool("call_read_only_tool", {"name": "legacy__crash"}))
    assert await answer(client, "legacy__status") == before


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("legacy__echo", ["legacy__echo"]),
        ("`modern__work`, legacy__refuse", ["modern__work", "legacy__refuse"]),
        ("LEGACY__mail.send", ["legacy__mail_send"]),
        ("refuse", ["modern__refuse", "legacy__refuse"]),
        ("the weather forecast for a city, then legacy__crash", ["legacy__crash"]),
    ],
)
async def test_an_exact_name_always_works(client, query, first):
    assert await names(client, query, limit=len(first)) == first


async def test_instructions_come_through(client):
    assert client.instructions.count("Ask for the city first.") == 2 and "legacy__" in client.instructions


@pytest.mark.parametrize("era", ERAS)
async def test_prompts_come_through(client, era):
    assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["modern__greet", "legacy__greet"]
    [message] = (await client.get_prompt(f"{era}__greet", {"who": "Lan"})).messages
    assert message.content.text == f"greet Lan from {era}"
    reference = types.PromptReference(name=f"{era}__greet")
    assert (await client.complete(reference, {"name": "who", "value": "L"})).completion.values == ["greet", era]
    with pytest.raises(MCPError, match="no prompt named 'greet'"):
        await client.get_prompt("greet")


async def test_resources_come_through_each_from_its_own_server(client):
    async def read(uri):
        [contents] = (await client.read_resource(uri)).contents
        assert contents.uri == uri
        return contents.text

    assert await read("legacy://days/7") == "legacy://days/7 from legacy"
    uris = [resource.uri for resource in (await client.list_resources()).resources]
    assert uris == ["modern://about", "modern+file:///notes", "legacy://about", "legacy+file:///notes"]
    assert [(await read(uri)).split()[-1] for uri in uris] == ["modern", "modern", "legacy", "legacy"]
    assert len((await client.list_resource_templates()).resource_templates) == 2
    with pytest.raises(MCPError, match="Several servers"):
        await read("file:///notes")


@pytest.mark.parametrize("query", ["What's the weather in Hanoi?", "Thời tiết Hà Nội hôm nay thế nào?"])
async def test_a_search_finds_the_tools_of_every_server(client, query):
    found = await search(client, query, limit=2)
    assert sorted(found.pop("tools"), key=str) == [
        {
            "name": f"{era}__get_weather",
            "description": "Get the weather forecast for a city.",
            "inputSchema": {"type": "object"},
            "annotations": {"readOnlyHint": True},
        }
        for era in sorted(ERAS)
    ]
    assert found == {}


async def test_a_search_says_when_nothing_fits(client):
    assert "No tool clearly fits" in (await search(client, "translate this poem into Klingon"))["note"]


async def test_a_call_reaches_its_own_server_under_its_own_name(client):
    assert await answer(client, "modern__mail_send", to="Lan") == {"tool": "mail.send", "to": "Lan"}
    assert len({(await answer(client, f"{era}__status"))["pid"] for era in ERAS}) == 2


async def test_calls_as_models_really_write_them(client):
    for name, arguments in [
        ("modern__get_weather", {"city": "Huế"}),
        ("call_tool", {"name": "modern__get_weather", "arguments": '{"city": "Huế"}'}),
    ]:
        assert json.loads((await client.call_tool(name, arguments)).content[0].text)["city"] == "Huế"
    for rest in ({}, {"arguments": None}):
        assert not (await client.call_tool("call_tool", {"name": "modern__status", **rest})).is_error


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("search_tools", None, "query: Field required"),
        ("search_tools", {"query": "mail", "limit": 0}, "limit"),
        ("call_tool", {"name": "modern__get_weather", "city": "Huế"}, "city"),
        ("call_tool", {"name": "modern__get_weather", "arguments": [1]}, "arguments"),
        ("call_tool", {"name": "get_wether"}, "no tool named 'get_wether'"),
        ("call_tool", {"name": "legacy__refuse"}, "'legacy' answered: city is required"),
    ],
)
async def test_a_mistake_is_a_result_that_the_model_can_read(client, tool, arguments, cause):
    assert cause in error(await client.call_tool(tool, arguments))


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("failed", [False, True])
async def test_every_kind_of_result_passes_through(client, era, failed):
    sent = {"content": EVERY_KIND, "structuredContent": {"a": [1, None]}, "isError": failed, "_meta": {"x/y": 1}}
    result = (await call(client, f"{era}__echo", **sent)).model_dump(by_alias=True, exclude_none=True)
    assert result["_meta"].pop(types.SERVER_INFO_META_KEY, {"name": "toolsift"})["name"] == "toolsift"
    assert {key: result[key] for key in sent} == sent
    assert (await client.read_resource("file:///march.txt")).contents[0].text.endswith(f"from {era}")


async def test_only_linked_resources_are_read(client):
    with pytest.raises(MCPError, match="No tool has returned a link"):
        await client.read_resource("file:///other.txt")


async def test_what_only_the_new_protocol_carries_is_fitted_to_the_client(client):
    result = await call(client, "modern__echo", content=[], structuredContent=[1, 2])
    assert result.structured_content == ([1, 2] if client.mode == "auto" else {"result": [1, 2]})


@pytest.mark.parametrize("era", ERAS)
async def test_a_question_reaches_the_client_between_any_two_protocols(client, era):
    assert await answer(client, f"{era}__confirm") == {"tool": "confirm", "action": "accept", "state": "7"}


async def test_a_server_is_not_told_of_abilities_that_the_client_lacks(gateway, stdio, caplog):
    async with gateway({era: stdio(era) for era in ERAS}) as client:
        assert [await answer(client, f"{era}__confirm") for era in ERAS] == [{"tool": "confirm"}] * 2
    assert "offers no elicitation or sampling" in caplog.text


async def test_one_clients_question_never_goes_to_another(config, stdio):
    asked = []

    def client_of(server, user):
        async def accept(context, params):
            asked.append(user)
            return types.ElicitResult(action="accept", content={})

        return Client(server, mode="legacy", elicitation_callback=accept)

    async with (
        open_gateway(read_config(config(shop=stdio("legacy"))), Rules(), shared=True) as server,
        client_of(server, "Lan") as lan,
        client_of(server, "Minh") as minh,
        anyio.create_task_group() as tasks,
    ):
        working = anyio.Event()

        async def note(*progress):
            working.set()

        assert (await answer(lan, "shop__confirm"))["action"] == "accept"
        tasks.start_soon(minh.call_tool, "shop__work", {"steps": 600, "seconds": 0.1}, None, note)
        await working.wait()
        assert "cannot tell which of its clients" in error(await call(lan, "shop__confirm"))
        tasks.cancel_scope.cancel()
    assert asked == ["Lan"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_late_server_brings_its_instructions_and_pinned_tools(gateway, stdio, tmp_path, mode):
    heard = []

    async def hear(message):
        heard.append(message.method)

    async def both_heard():
        return {"notifications/tools/list_changed", "notifications/prompts/list_changed"} <= set(heard)

    late = stdio() | {"env": {"WAIT_FOR": str(tmp_path / "go")}}
    options = {"mode": mode, "message_handler": hear}
    async with gateway({"shop": late}, options, always_include=["status"], startup=0.1) as client:
        changes = client.listen(tools_list_changed=True, prompts_list_changed=True) if mode == "auto" else nullcontext()
        async with changes:
            assert client.instructions is None and "shop__status" not in await listed(client)
            (tmp_path / "go").touch()
            await until(both_heard)
        assert (await listed(client))[-1] == "shop__status"
        assert (await search(client, "weather"))["instructions"] == {"shop": "Ask for the city first."}


async def test_no_secret_reaches_stderr_or_the_model(gateway, stdio, monkeypatch, capfd, caplog):
    monkeypatch.setenv("K", "hunter-two")
    servers = {
        "missing": {"command": "notes-server --api-key ${K}"},
        "chatty": {
            "command": sys.executable,
            "args": ["-c", "import sys; sys.exit(sys.argv[1:])", "--token", "sesame"],
        },
        "shop": stdio() | {"env": {"NOTE": "${K}"}},
    }
    async with gateway(servers) as client:
        failure = {"content": [{"type": "text", "text": "401 for ?key=hunter-two"}], "isError": True}
        seen = [
            await search(client, "weather"),
            error(await call(client, "shop__echo", **failure)),
            error(await call(client, "shop__refuse")),
        ]
    shown = f"{seen} {capfd.readouterr().err} {caplog.text}"
    assert "cannot run 'notes-server'" in shown and "['--token', '<hidden>']" in shown and "?key=<hidden>" in shown
    assert "hunter-two" not in shown and "sesame" not in shown


@pytest.mark.parametrize("era", ERAS)
async def test_a_changed_list_is_followed(gateway, stdio, era):
    async with gateway({"shop": stdio(era)}) as client:
        await search(client, "anything")
        before = (await client.list_tools()).tools
        await answer(client, "shop__change", add={"book_flight": "Book a plane ticket."}, drop="get_weather")

        async def found():
            return await names(client, "Book a flight to Da Nang", limit=1) == ["shop__book_flight"]

        await until(found)
        assert await answer(client, "shop__book_flight") == {"tool": "book_flight"}
        assert "shop__get_weather" not in await names(client, "weather", limit=50)
        assert "no tool named" in error(await call(client, "shop__get_weather"))
        assert (await client.list_tools()).tools == before


@pytest.mark.parametrize("era", ERAS)
async def test_a_server_that_dies_is_started_again(gateway, stdio, era):
    async with gateway({"shop": stdio(era)}) as client:
        first = await answer(client, "shop__status")
        assert "'shop' went away" in error(await call(client, "shop__crash"))
        assert (await answer(client, "shop__status"))["pid"] != first["pid"]


@pytest.mark.parametrize("era", ERAS)
async def test_an_http_server_may_come_late_go_and_come_back(gateway, stdio, era):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    async def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    @asynccontextmanager
    async def running():
        with subprocess.Popen([sys.executable, *stdio(era)["args"], str(port)]) as process:
            try:
                await until(listening)
                yield process.pid
            finally:
                process.kill()

    async with gateway({"crm": {"url": f"http://127.0.0.1:{port}/mcp?key=s3cret"}}) as client:
        [problem] = (await search(client, "weather"))["unavailable"]
        assert "'crm' failed" in problem and "s3cret" not in problem
        async with running():
            await until(lambda: names(client, "weather"))
        async with running() as pid:
            assert (await answer(client, "crm__status"))["pid"] == pid
        assert "'crm'" in error(await call(client, "crm__status"))
        async with running() as pid:
            assert (await answer(client, "crm__status"))["pid"] == pid


async def test_broken_and_hung_servers_cost_only_their_own_tools(gateway, stdio):
    servers = {
        "missing": {"command": "no-such-program"},
        "unset": {"command": "${TOOLSIFT_TEST_UNSET}"},
        "hung": {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]},
        "shop": stdio(),
    }
    async with gateway(servers, startup=0.1) as client:
        await until(lambda: names(client, "weather"))
        missing, unset, hung = (await search(client, "weather"))["unavailable"]
        assert "no-such-program" in missing and "TOOLSIFT_TEST_UNSET" in unset and "still starting" in hung
        assert await answer(client, "shop__get_weather") == {"tool": "get_weather"}


async def test_a_silent_call_is_cancelled_and_one_that_reports_progress_is_not(gateway, stdio):
    async with gateway({"shop": stdio()}, timeout=3) as client, anyio.create_task_group() as tasks:
        steps = []

        async def note(progress, total, message):
            steps.append(progress)

        async def stall():
            assert "silent for 3 seconds" in error(await call(client, "shop__work", steps=1, seconds=600))

        async def cancelled():
            return (await answer(client, "shop__status"))["cancelled"] == 1

        tasks.start_soon(stall)
        work = {"name": "shop__work", "arguments": {"steps": 20, "seconds": 0.2}}
        assert not (await client.call_tool("call_tool", work, progress_callback=note)).is_error
        assert steps[:10] == list(range(1, 11))
        await until(cancelled)


async def test_an_index_that_cannot_be_opened_fails_searches_until_it_can(gateway, stdio, tmp_path):
    (path := tmp_path / "tools.index").write_text("not an index")
    async with gateway({"shop": stdio()}, make_router=lambda: ToolRouter(index=path)) as client:
        assert "tools.index" in error(await client.call_tool("search_tools", {"query": "weather"}))
        assert await answer(client, "shop__get_weather") == {"tool": "get_weather"}
        assert await names(client, "shop__status") == ["shop__status"]
        path.unlink()
        assert await names(client, "weather", limit=1) == ["shop__get_weather"]


@pytest.mark.parametrize("era", ERAS)
async def test_a_malformed_tool_costs_only_itself(gateway, stdio, caplog, era):
    kept = ["get_weather", "empty", "absent", "untyped", "php", "odd_output"]
    async with gateway({"shop": stdio(era) | {"env": {"BROKEN": "1"}}}) as client:
        found = await names(client, " ".join(kept), limit=6)
        assert "no tool named" in error(await call(client, "shop__mail_send"))
    assert found == [f"shop__{name}" for name in kept]
    assert "shop__mail.send" in caplog.text and "shop__hints" in caplog.text
