"""The gateway in front of the protocol's own servers, which `.ci/mcp-servers` installs."""

import os
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from gateway_client import call, error, names

pytestmark = pytest.mark.anyio


async def elicit(context, params):
    return types.ElicitResult(action="accept", content={"name": "Lan"})


async def sample(context, params):
    return types.CreateMessageResult(role="assistant", model="any", content=types.TextContent(text="A short poem"))


CALLBACKS = {"elicitation_callback": elicit, "sampling_callback": sample}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    (folder / "notes.txt").write_text("Xin chào", encoding="utf-8")
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def servers(folder):
    if not (commands := os.environ.get("TOOLSIFT_TEST_MCP_SERVERS")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Set TOOLSIFT_TEST_MCP_SERVERS: see .ci/mcp-servers")
    arguments = {"filesystem": [str(folder)], "everything": [], "git": ["--repository", str(folder)]}
    return {name: {"command": str(Path(commands, f"mcp-server-{name}")), "args": arguments[name]} for name in arguments}


@pytest.fixture(scope="module", params=["auto", "legacy"])
async def client(request, gateway, servers):
    async with gateway(servers, {"mode": request.param, **CALLBACKS}) as client:
        yield client


def text(result):
    assert not result.is_error, result.content
    return " ".join(part.text for part in result.content if part.type == "text")


async def test_tools_are_found_and_run(client, folder):
    assert "filesystem__read_text_file" in await names(client, "read the contents of a text file")
    assert "git__git_status" in await names(client, "show the working tree status")
    read = {"name": "filesystem__read_text_file", "arguments": {"path": str(folder / "notes.txt")}}
    assert text(await client.call_tool("call_read_only_tool", read)) == "Xin chào"
    assert "notes.txt" in text(await call(client, "git__git_status", repo_path=str(folder)))


async def test_a_write_is_not_run_as_a_read(client, folder):
    write = {"name": "filesystem__write_file", "arguments": {"path": str(folder / "notes.txt"), "content": ""}}
    assert "not marked read-only" in error(await client.call_tool("call_read_only_tool", write))
    assert (folder / "notes.txt").stat().st_size


async def test_questions_reach_the_client(client):
    assert "Lan" in text(await call(client, "everything__trigger-elicitation-request"))
    assert "A short poem" in text(await call(client, "everything__trigger-sampling-request", prompt="Write"))


async def test_the_gateway_offers_what_the_server_does(client, servers):
    async with Client(StdioServerParameters(**servers["everything"]), **CALLBACKS) as direct:
        assert direct.instructions in client.instructions
        tools = [f"everything__{tool.name}" for tool in (await direct.list_tools()).tools]
        assert await names(client, " ".join(tools)) == tools
        prompts = [f"everything__{prompt.name}" for prompt in (await direct.list_prompts()).prompts]
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == prompts
        prompt = await client.get_prompt("everything__simple-prompt")
        assert prompt.messages == (await direct.get_prompt("simple-prompt")).messages
        resources = (await direct.list_resources()).resources
        assert (await client.list_resources()).resources == resources
        uri = resources[0].uri
        assert (await client.read_resource(uri)).contents == (await direct.read_resource(uri)).contents
    template = (await client.list_resource_templates()).resource_templates[0].uri_template
    assert "Resource 3" in (await client.read_resource(template.replace("{resourceId}", "3"))).contents[0].text
