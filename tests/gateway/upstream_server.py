"""A small MCP server: `upstream_server.py modern|legacy [PORT]`. A legacy one knows only the handshake."""

import json
import os
import sys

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
bus, state = InMemorySubscriptionBus(), {"pid": os.getpid(), "cancelled": 0}


async def list_tools(context, params):
    tools = [types.Tool(name=name, description=text, input_schema={"type": "object"}) for name, text in TOOLS.items()]
    tools[2].output_schema = {"type": "object", "required": ["never_given"]}
    tools[0].annotations = types.ToolAnnotations(read_only_hint=True)
    if "BROKEN" in os.environ:
        tools[1].input_schema["properties"] = {"to": "string"}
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
            if sys.argv[1] == "legacy":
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
            return types.InputRequiredResult(
                input_requests={"sure": types.ElicitRequest(params=form)}, request_state="7"
            )
        case "refuse":
            raise MCPError(types.INVALID_PARAMS, "city is required")
        case "crash":
            os._exit(1)
    return types.CallToolResult(content=[types.TextContent(text=json.dumps({"tool": params.name} | arguments))])


async def read_resource(context, params):
    return types.ReadResourceResult(contents=[types.TextResourceContents(uri=params.uri, text="March report")])


async def handshake_only(context, call_next):
    if sys.argv[1] == "legacy" and context.protocol_version >= "2026":
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
    return await call_next(context)


server = Server(
    "upstream",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_read_resource=read_resource,
    on_subscriptions_listen=ListenHandler(bus),
)
server.middleware.append(handshake_only)


async def main():
    async with stdio_server() as streams:
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        if sys.argv[1] == "legacy":
            await serve_loop(server, *streams, lifespan_state=None, init_options=options)
        else:
            await server.run(*streams, options)


if len(sys.argv) > 2:
    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[2]), log_level="error")
else:
    anyio.run(main)
