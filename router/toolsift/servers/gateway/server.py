"""One MCP server in front of many. Its own list of tools never changes: one to search, one to call."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from importlib.metadata import version
from typing import Any, cast

import anyio
from cachetools import LRUCache
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ConfigDict, Field, Json, ValidationError

from toolsift.catalog.mcp_servers import ServerConfig
from toolsift.errors import ToolsiftError
from toolsift.router import ToolRouter
from toolsift.servers.gateway.directory import Directory
from toolsift.servers.gateway.upstream import ON_BEHALF, Upstream, UpstreamError

Context = ServerRequestContext[Any, Any]
Outcome = types.CallToolResult | types.InputRequiredResult

_REMEMBERED_LINKS = 10_000


class SearchArguments(BaseModel):
    query: str = Field(min_length=1, description="What the tool should do, in a few words of any language.")
    limit: int = Field(8, ge=1, le=50, description="How many tools to return.")


class CallArguments(BaseModel):
    # An argument put beside `arguments` would otherwise be dropped, and the tool run without it.
    model_config = ConfigDict(extra="forbid")

    name: str = Field(description="The tool's name, exactly as search_tools gave it.")
    arguments: dict[str, Any] = Field({}, description="The arguments that the tool's inputSchema asks for.")


class _LenientCall(CallArguments):
    arguments: dict[str, Any] | Json[dict[str, Any]] | None = None  # type: ignore[assignment]  # as models also write it


def create_gateway(
    servers: Sequence[ServerConfig],
    make_router: Callable[[], ToolRouter] = ToolRouter,
    *,
    allow: Sequence[str] = (),
    deny: Sequence[str] = (),
    timeout: float = 300,
) -> Server[Any]:
    """The servers run for as long as the result is served. `allow` and `deny` are globs of tools' names."""
    directory = Directory(servers, make_router, allow, deny)
    gateway = _Gateway(directory, timeout)

    @asynccontextmanager
    async def lifespan(_: Server[Any]) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(directory.run)
            yield
            tasks.cancel_scope.cancel()

    return Server(
        "toolsift",
        version=version("toolsift"),
        lifespan=lifespan,
        on_list_tools=gateway.list_tools,
        on_call_tool=gateway.call_tool,
        on_list_resources=gateway.list_resources,
        on_read_resource=gateway.read_resource,
    )


class _Gateway:
    def __init__(self, directory: Directory, timeout: float) -> None:
        self._directory, self._timeout = directory, timeout
        self._links: LRUCache[str, Upstream] = LRUCache(_REMEMBERED_LINKS)

    async def list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        # Models seldom search unless told what there is to find.
        areas = ", ".join(upstream.name for upstream in self._directory.upstreams)
        search = types.Tool(
            name="search_tools",
            description=f"Find the tools for a task among those of: {areas}. Use it before saying that you cannot do "
            "something, once for each step of the task. Then run a tool with call_tool.",
            input_schema=SearchArguments.model_json_schema(),
            annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
        )
        call = types.Tool(
            name="call_tool",
            description="Run a tool that search_tools found.",
            input_schema=CallArguments.model_json_schema(),
        )
        return types.ListToolsResult(tools=[search, call])

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> Outcome:
        try:
            if params.name == "search_tools":
                return await self._search(SearchArguments.model_validate(params.arguments or {}))
            if params.name == "call_tool":
                call = _LenientCall.model_validate(params.arguments or {})
                params = params.model_copy(update={"name": call.name, "arguments": call.arguments})
            return await self._forward(context, params)
        except ValidationError as error:
            problem = error.errors()[0]
            message = f"{problem['loc'][0]}: {problem['msg']}. See the input schema of {params.name}."
        except ToolsiftError as error:
            message = str(error)
        # As a result, which the model reads, and not as a protocol error, which it does not.
        return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)

    async def list_resources(self, context: Context, params: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[])

    async def read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        """Follow a link from a tool's result."""
        if (upstream := self._links.get(params.uri)) is None:
            raise MCPError(types.INVALID_PARAMS, "No tool has returned a link to this resource.")
        try:
            with self._patience(upstream):
                return await upstream.request(lambda client: client.read_resource(params.uri))
        except UpstreamError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from error

    async def _search(self, search: SearchArguments) -> types.CallToolResult:
        found: dict[str, Any] = {"tools": await self._directory.search(search.query, search.limit)}
        if problems := self._directory.problems:
            found["unavailable"] = problems
        text = json.dumps(found, ensure_ascii=False, separators=(",", ":"))
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=found)

    async def _forward(self, context: Context, params: types.CallToolRequestParams) -> Outcome:
        if (listing := await self._directory.find(params.name)) is None:
            advice = f"There is no tool named {params.name!r}. Find its name with search_tools."
            raise UpstreamError("\n".join([advice, *self._directory.problems]))
        with self._patience(listing.upstream) as scope:

            async def progressed(progress: float, total: float | None, message: str | None) -> None:
                scope.deadline = anyio.current_time() + self._timeout
                await context.session.report_progress(progress, total, message)

            result = await listing.upstream.request(
                lambda client: client.session.call_tool(
                    listing.own_name,
                    params.arguments or {},
                    progress_callback=progressed,
                    input_responses=params.input_responses,
                    request_state=params.request_state,
                    meta=cast(types.RequestParamsMeta, {ON_BEHALF: _answerable(context)}),
                    allow_input_required=True,
                )
            )
        if isinstance(result, types.CallToolResult):
            self._links.update({part.uri: listing.upstream for part in result.content if part.type == "resource_link"})
        return _fitted(result, context)

    @contextmanager
    def _patience(self, upstream: Upstream) -> Iterator[anyio.CancelScope]:
        with anyio.move_on_after(self._timeout) as scope:
            yield scope
        if scope.cancelled_caught:
            raise UpstreamError(
                f"MCP server {upstream.name!r} was silent for {self._timeout:g} seconds, and the call was cancelled. "
                "It may or may not have run."
            )


def _answerable(context: Context) -> dict[str, Any]:
    """The questions that a tool may put to the gateway's client. Only the stateless protocol can relay them."""
    capabilities = context.session.client_capabilities
    if capabilities is None or context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        return {}
    return capabilities.model_dump(by_alias=True, exclude_none=True, include={"elicitation", "roots", "sampling"})


def _fitted(result: Outcome, context: Context) -> Outcome:
    """The result as the gateway's own, in a form that its client's version of the protocol can carry."""
    meta = {key: value for key, value in (result.meta or {}).items() if key != types.SERVER_INFO_META_KEY}
    result.meta = meta or None
    if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        if isinstance(result, types.InputRequiredResult):
            raise UpstreamError("The tool asks for input, which needs a client that speaks MCP 2026-07-28 or later.")
        if not isinstance(result.structured_content, dict | None):
            result.structured_content = {"result": result.structured_content}
    return result
