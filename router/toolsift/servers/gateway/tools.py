"""The gateway's own tools: one to search, one to call, and one to call only what reads."""

import json
from difflib import get_close_matches
from typing import Any

from mcp import Client, types
from pydantic import BaseModel, ConfigDict, Field, Json, ValidationError

from toolsift.errors import ToolsiftError
from toolsift.servers.gateway.directory import Directory, Listing
from toolsift.servers.gateway.handshake import Handshake
from toolsift.servers.gateway.questions import Context, is_stateless
from toolsift.servers.gateway.relay import Relay, RelayedCall
from toolsift.servers.gateway.resources import Resources
from toolsift.servers.gateway.search import DirectorySearch
from toolsift.servers.gateway.upstream import UpstreamError

Outcome = types.CallToolResult | types.InputRequiredResult

SEARCH, CALL, READ = "search_tools", "call_tool", "call_read_only_tool"


class SearchArguments(BaseModel):
    query: str = Field(
        min_length=1, description="What the tool should do, in a few words of any language. Or the names of tools."
    )
    limit: int = Field(8, ge=1, le=50, description="How many tools to return.")


class CallArguments(BaseModel):
    # An argument put beside `arguments` would otherwise be dropped, and the tool run without it.
    model_config = ConfigDict(extra="forbid")

    name: str = Field(description="The tool's name, exactly as search_tools gave it.")
    arguments: dict[str, Any] = Field({}, description="The arguments that the tool's inputSchema asks for.")


class _LenientCall(CallArguments):
    arguments: dict[str, Any] | Json[dict[str, Any]] | None = None  # type: ignore[assignment]  # as models also write it


class GatewayTools:
    def __init__(
        self, directory: Directory, search: DirectorySearch, relay: Relay, resources: Resources, handshake: Handshake
    ) -> None:
        self._directory, self._search, self._relay = directory, search, relay
        self._resources, self._handshake = resources, handshake
        self._own_tools: list[types.Tool] = []

    async def list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        await self._directory.settle(briefly=True)
        self._own_tools = self._own_tools or _own_tools(self._directory)  # once: a change would lose the prompt cache
        return types.ListToolsResult(tools=[*self._own_tools, *map(_listed_directly, self._directory.pinned)])

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> Outcome:
        try:
            if params.name == SEARCH:
                return await self._find(SearchArguments.model_validate(params.arguments or {}))
            call = _LenientCall.model_validate(params.arguments or {}) if params.name in (CALL, READ) else params
            listing = await self._listing(call.name)
            if params.name == READ and not listing.is_read_only:
                raise UpstreamError(f"{listing.name} is not marked read-only, and was not run. Run it with {CALL}.")
            return await self._forward(context, params, listing, call.arguments or {})
        except ValidationError as error:
            problem = error.errors()[0]
            message = f"{problem['loc'][0]}: {problem['msg']}. See the input schema of {params.name}."
        except ToolsiftError as error:
            message = str(error)
        # As a result, which the model reads, and not as a protocol error, which it does not.
        return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)

    async def _find(self, search: SearchArguments) -> types.CallToolResult:
        listings, any_fits = await self._search.search(search.query, search.limit)
        found: dict[str, Any] = {"tools": [listing.definition for listing in listings]}
        if not listings:
            found["note"] = "No tool fits this query."
        elif not any_fits:  # they are still given, since the right one is often among them
            found["note"] = "No tool clearly fits this query. These are only the closest: use none unless it serves."
        if instructions := self._handshake.missed_instructions(listing.upstream for listing in listings):
            found["instructions"] = instructions
        if problems := self._directory.problems:
            found["unavailable"] = problems
        text = json.dumps(found, ensure_ascii=False, separators=(",", ":"))
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=found)

    async def _listing(self, name: str) -> Listing:
        if (listing := await self._directory.find(name)) is None:
            close = self._directory.names.served(name) or get_close_matches(name, self._directory.listings, 1, 0.8)
            advice = f"Did you mean {close[0]!r}?" if len(close) == 1 else f"Find its name with {SEARCH}."
            raise UpstreamError("\n".join([f"There is no tool named {name!r}. {advice}", *self._directory.problems]))
        return listing

    async def _forward(
        self, context: Context, params: types.CallToolRequestParams, listing: Listing, arguments: dict[str, Any]
    ) -> Outcome:
        async def send(client: Client, call: RelayedCall, options: dict[str, Any]) -> Any:
            return await client.session.call_tool(
                listing.tool.name, arguments, progress_callback=call.progressed, **options
            )

        result: Outcome = await self._relay.forward(context, params, listing.upstream, send)
        if isinstance(result, types.CallToolResult):
            self._resources.note_links(listing.upstream, result.content)
            if result.is_error:  # such as "401 for https://api.example.com/?key=..."
                result = _without_secrets(result, listing)
            if not (is_stateless(context) or isinstance(result.structured_content, dict | None)):
                result.structured_content = {"result": result.structured_content}  # older protocols take an object
        return result


def _own_tools(directory: Directory) -> list[types.Tool]:
    # Models seldom search unless told what there is to find.
    areas = [up.name for up in directory.upstreams if up.tools is None or up in directory.serving]
    search = types.Tool(
        name=SEARCH,
        description=f"Find the tools for a task among those of: {', '.join(areas)}. Use it before saying that you "
        f"cannot do something, once for each step of the task. Then run a tool with {CALL}.",
        input_schema=SearchArguments.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )
    call = types.Tool(
        name=CALL,
        description=f"Run a tool that {SEARCH} found.",
        input_schema=CallArguments.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=False, destructive_hint=True),
    )
    unknown = any(upstream.tools is None for upstream in directory.upstreams)
    if not (unknown or any(listing.is_read_only for listing in directory.listings.values())):
        return [search, call]
    call.description = f"{call.description} If its annotations have readOnlyHint: true, use {READ} instead."
    read = types.Tool(
        name=READ,
        description=f"Run a tool that {SEARCH} found, and whose annotations have readOnlyHint: true.",
        input_schema=CallArguments.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=True),
    )
    return [search, call, read]


def _listed_directly(listing: Listing) -> types.Tool:
    return types.Tool.model_validate(listing.definition | {"title": listing.tool.title})


def _without_secrets(result: types.CallToolResult, listing: Listing) -> types.CallToolResult:
    hide = listing.upstream.server.secrets.hide

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(item) for key, item in value.items()}
        if isinstance(value, list):
            return [cleaned(item) for item in value]
        return hide(value) if isinstance(value, str) else value

    for part in result.content:
        if part.type == "text":
            part.text = hide(part.text)
    result.structured_content = cleaned(result.structured_content)
    return result
