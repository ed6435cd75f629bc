"""A small MCP server: `upstream_server.py modern|legacy [PORT]`. A legacy one knows only the handshake."""

import json
import os
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server import NotificationOptions, Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError

TOOLS = {
    "get_weather": "Get the weather forecast for a city.",
    "mail.send": "Send an email to someone.",
    "echo": "Return the given result.",
    "status": "Report on this process.",
    "change": "Add or drop an entry.",
    "work": "Sleep in steps.",
    "confirm": "Ask whether to go on.",
    "refuse": "Fail with a protocol error.",
    "crash": "Exit at once.",
}
MALFORMED = [
    {"name": "empty", "inputSchema": {}},
    {"name": "absent"},
    {"name": "untyped", "inputSchema": {"properties": {"a": {}}}},
    {"name": "php", "inputSchema": {"type": "object", "properties": []}},
    {"name": "odd_output", "inputSchema": {"type": "object"}, "outputSchema": {"properties": 3}},
    {"name": "hints", "inputSchema": {"type": "object"}, "annotations": "none"},
    {"name": "get_weather", "inputSchema": {"type": "object"}},
    {"inputSchema": {"type": "object"}},
    None,
]
ERA = sys.argv[1]
bus, state = InMemorySubscriptionBus(), {"pid": os.getpid(), "cancelled": 0}


async def list_tools(context, params):
    tools = [types.Tool(name=name, description=text, input_schema={"type": "object"}) for name, text in TOOLS.items()]
    tools[2].output_schema = {"type": "object", "required": ["never_given"]}
    tools[0].annotations = types.ToolAnnotations(read_only_hint=True)
    tools[6].meta = {"ui": {"visibility": ["model", "app"]}}
    tools.append(types.Tool(name="redraw", input_schema={"type": "object"}, _meta={"ui": {"visibility": ["app"]}}))
    if params and params.cursor:
        return types.ListToolsResult(tools=tools[3:])
    return types.ListToolsResult(tools=tools[:3], next_cursor="more")


async def call_tool(context, params):
    arguments = params.arguments
    match params.name:
        case "echo":
            return types.CallToolResult.model_validate(arguments)
        case "status":
            arguments = state | {"token": os.environ.get("TOOLSIFT_MCP_TOKEN")}
        case "change":
            TOOLS.pop(arguments["drop"])
            TOOLS.update(arguments["add"])
            await bus.publish(ToolsListChanged())
            if ERA == "legacy":
                await context.session.send_tool_list_changed()
        case "work":
            try:
                for step in range(arguments["steps"]):
                    await anyio.sleep(arguments["seconds"])
                    await context.session.report_progress(step + 1, arguments["steps"])
            except anyio.get_cancelled_exc_class():
                state["cancelled"] += 1
                raise
        case "confirm" if params.input_responses:
            arguments = {"action": params.input_responses["sure"].action, "state": params.request_state}
        case "confirm" if context.session.client_capabilities.elicitation:
            form = types.ElicitRequestFormParams(message="Sure?", requested_schema={"type": "object", "properties": {}})
            if ERA == "legacy":
                reply = await context.session.elicit_form(form.message, form.requested_schema, context.request_id)
                return reply_with({"tool": "confirm", "action": reply.action, "state": "7"})
            return types.InputRequiredResult(
                input_requests={"sure": types.ElicitRequest(params=form)}, request_state="7"
            )
        case "refuse":
            raise MCPError(types.INVALID_PARAMS, f"city is required {os.environ.get('NOTE')}")
        case "crash":
            os._exit(1)
    return reply_with({"tool": params.name} | arguments)


def reply_with(value):
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(value))])


async def list_prompts(context, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name="greet", arguments=[types.PromptArgument(name="who")])])


async def get_prompt(context, params):
    text = types.TextContent(text=f"{params.name} {params.arguments['who']} from {ERA}")
    return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=text)])


async def complete(context, params):
    return types.CompleteResult(completion=types.Completion(values=[params.ref.name, ERA]))


async def list_resources(context, params):
    uris = [f"{ERA}://about", "file:///notes"]
    return types.ListResourcesResult(resources=[types.Resource(name=uri, uri=uri) for uri in uris])


async def list_templates(context, params):
    days = types.ResourceTemplate(name="days", uri_template=ERA + "://days/{day}")
    return types.ListResourceTemplatesResult(resource_templates=[days])


async def read_resource(context, params):
    contents = types.TextResourceContents(uri=params.uri, text=f"{params.uri} from {ERA}")
    return types.ReadResourceResult(contents=[contents])


async def malformed(context, call_next):
    result = await call_next(context)
    if "BROKEN" in os.environ and context.method == "tools/list" and "nextCursor" in result:
        result["tools"][1]["inputSchema"]["properties"] = {"to": "string"}
        result["tools"] += MALFORMED
    return result


async def handshake_only(context, call_next):
    if ERA == "legacy" and context.protocol_version >= "2026":
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
    return await call_next(context)


server = Server(
    "upstream",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    instructions="Ask for the city first.",
    on_list_prompts=list_prompts,
    on_get_prompt=get_prompt,
    on_completion=complete,
    on_list_resources=list_resources,
    on_list_resource_templates=list_templates,
    on_read_resource=read_resource,
    on_subscriptions_listen=ListenHandler(bus),
)
server.middleware += [handshake_only, malformed]


async def main():
    while "WAIT_FOR" in os.environ and not Path(os.environ["WAIT_FOR"]).exists():
        await anyio.sleep(0.05)
    async with stdio_server() as streams:
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        if ERA == "legacy":
            await serve_loop(server, *streams, lifespan_state=None, init_options=options)
        else:
            await server.run(*streams, options)


if len(sys.argv) > 2:
    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[2]), log_level="error")
else:
    anyio.run(main)
