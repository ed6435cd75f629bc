"""One MCP server in front of many."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.subscriptions import ListenHandler

from toolsift.catalog.mcp.server import ServerConfig
from toolsift.errors import SelectionError
from toolsift.router import ToolRouter
from toolsift.servers.gateway.collecting import as_protocol_error
from toolsift.servers.gateway.directory import Directory
from toolsift.servers.gateway.handshake import Announcer, Handshake
from toolsift.servers.gateway.prompts import Prompts
from toolsift.servers.gateway.relay import Relay
from toolsift.servers.gateway.resources import Resources
from toolsift.servers.gateway.rules import Rules
from toolsift.servers.gateway.search import DirectorySearch
from toolsift.servers.gateway.tools import GatewayTools


@asynccontextmanager
async def open_gateway(
    servers: Sequence[ServerConfig],
    rules: Rules,
    make_router: Callable[[], ToolRouter] = ToolRouter,
    *,
    timeout: float = 300,
    shared: bool = False,
) -> AsyncIterator[Server[Any]]:
    """The servers run for as long as the block. `shared` is for a gateway that has many clients."""
    async with anyio.create_task_group() as tasks:
        announcer = Announcer()
        directory = Directory(servers, rules, lambda event: tasks.start_soon(announcer.announce, event))
        handshake = Handshake(directory, announcer, shared=shared)
        search, relay = DirectorySearch(directory, make_router), Relay(tasks, timeout, shared=shared)
        prompts, resources = Prompts(directory, relay), Resources(directory, relay)
        tools = GatewayTools(directory, search, relay, resources, handshake)
        server: Server[Any] = Server(
            "toolsift",
            version=version("toolsift"),
            on_list_tools=tools.list_tools,
            on_call_tool=tools.call_tool,
            on_list_prompts=prompts.list_prompts,
            on_get_prompt=prompts.get_prompt,
            on_list_resources=resources.list_resources,
            on_list_resource_templates=resources.list_templates,
            on_read_resource=resources.read_resource,
            on_completion=partial(_complete, prompts, resources),
            on_subscriptions_listen=ListenHandler(announcer.bus),
        )
        server.middleware.append(handshake)

        for upstream in directory.upstreams:
            tasks.start_soon(upstream.run)
        broken_rule = None
        try:
            await directory.check_rules()
        except SelectionError as error:
            broken_rule = error  # raised outside the task group, which would wrap it
        else:
            tasks.start_soon(search.keep_indexed)
            yield server
        tasks.cancel_scope.cancel()
    if broken_rule:
        raise broken_rule


async def _complete(
    prompts: Prompts, resources: Resources, _: object, params: types.CompleteRequestParams
) -> types.CompleteResult:
    """Suggest values for an argument of a prompt or of a resource template."""
    field, owner = ("name", prompts) if params.ref.type == "ref/prompt" else ("uri", resources)
    upstream, own_name = await owner.locate(getattr(params.ref, field))
    if not upstream.capabilities.completions:
        return types.CompleteResult(completion=types.Completion(values=[]))
    ref, given = params.ref.model_copy(update={field: own_name}), params.context.arguments if params.context else None
    with as_protocol_error():
        return await upstream.request(lambda client: client.complete(ref, params.argument.model_dump(), given))
