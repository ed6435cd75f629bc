"""The real MCP client, the gateway, and real servers in processes of their own."""

import json
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import Client, types
from mcp.shared.exceptions import MCPError

from toolsift import ToolRouter
from toolsift.catalog.mcp_config import read_config
from toolsift.servers.gateway import directory
from toolsift.servers.gateway.server import create_gateway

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


@pytest.fixture(scope="module")
def gateway(config):
    @asynccontextmanager
    async def gateway(servers, client_options=None, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(directory, "STARTUP_SECONDS", options.pop("startup", 120))
            server = create_gateway(read_config(config(**servers)), **options)
            async with Client(server, **client_options or {}) as client:
                yield client

    return gateway


@pytest.fixture(scope="module", params=["auto", "legacy"])
async def client(request, gateway, stdio):
    """Of either era, in front of a server of each."""

    async def accept(context, params):
        return types.ElicitResult(action="accept", content={})

    servers = {era: stdio(era) for era in ERAS}
    async with gateway(servers, {"mode": request.param, "elicitation_callback": accept}) as client:
        yield client


async def call(client, name, **arguments):
    return await client.call_tool("call_tool", {"name": name, "arguments": arguments})


async def answer(client, name, **arguments):
    result = await call(client, name, **arguments)
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


def error(result):
    assert result.is_error
    return result.content[0].text


async def search(client, query, **options):
    result = await client.call_tool("search_tools", {"query": query, **options})
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def names(client, query, **options):
    return [tool["name"] for tool in (await search(client, query, **options))["tools"]]


async def until(check):
    with anyio.fail_after(50):  # less than the gateway's own polling
        while not await check():
            await anyio.sleep(0.1)


async def test_two_fixed_tools_say_what_lies_behind_them(client):
    search_tool, call_tool = (await client.list_tools()).tools
    assert (search_tool.name, call_tool.name) == ("search_tools", "call_tool")
    assert "modern, legacy" in search_tool.description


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
    assert (await client.read_resource("file:///march.txt")).contents[0].text == "March report"


async def test_only_linked_resources_are_read(client):
    with pytest.raises(MCPError, match="No tool has returned a link"):
        await client.read_resource("file:///other.txt")


async def test_what_only_the_new_protocol_carries_is_fitted_to_the_client(client):
    modern = client.mode == "auto"
    result = await call(client, "modern__echo", content=[], structuredContent=[1, 2])
    assert result.structured_content == ([1, 2] if modern else {"result": [1, 2]})
    asked = {"action": "accept", "state": "7"} if modern else {}
    assert await answer(client, "modern__confirm") == {"tool": "confirm"} | asked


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


async def test_permissions_hold_for_searches_and_calls(gateway, stdio):
    async with gateway(
        {"shop": stdio()}, allow=["shop__get_*", "*mail*", "status"], deny=["shop__mail.send"]
    ) as client:
        assert set(await names(client, "send an email", limit=2)) == {"shop__get_weather", "shop__status"}
        for name in ("shop__mail_send", "shop__crash"):
            assert "no tool named" in error(await call(client, name))
            assert "no tool named" in error(await client.call_tool(name))


async def test_an_index_that_cannot_be_opened_fails_searches_until_it_can(gateway, stdio, tmp_path):
    (path := tmp_path / "tools.index").write_text("not an index")
    async with gateway({"shop": stdio()}, make_router=lambda: ToolRouter(index=path)) as client:
        assert "tools.index" in error(await client.call_tool("search_tools", {"query": "weather"}))
        assert await answer(client, "shop__get_weather") == {"tool": "get_weather"}
        path.unlink()
        assert await names(client, "weather", limit=1) == ["shop__get_weather"]


async def test_a_malformed_tool_is_left_out_alone(gateway, stdio, caplog):
    async with gateway({"shop": stdio() | {"env": {"BROKEN": "1"}}}) as client:
        found = await names(client, "send an email about the weather", limit=50)
    assert "shop__get_weather" in found and "shop__mail_send" not in found
    assert "shop__mail_send" in caplog.text
