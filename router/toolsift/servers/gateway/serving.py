"""Serve an MCP server over stdio or HTTP."""

import hmac
import ipaddress
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from toolsift.errors import ToolsiftError
from toolsift.servers.listening import host_of

TOKEN_VARIABLE = "TOOLSIFT_MCP_TOKEN"
MAX_REQUEST_BYTES = 32 * 2**20

Opening = AbstractAsyncContextManager[Server[Any]]


async def serve_stdio(opening: Opening) -> None:
    async with opening as server, stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def check_exposure(token: str, address: str) -> None:
    if not (token or ipaddress.ip_address(address).is_loopback):
        raise ToolsiftError(
            f"On {address}, other machines could run every tool. Set {TOKEN_VARIABLE} to a long secret, "
            "which clients then send as a bearer token."
        )


async def serve_http(opening: Opening, listener: socket.socket, token: str, on_ready: Callable[[], None]) -> None:
    config = uvicorn.Config("", log_level="warning", ws="none", timeout_graceful_shutdown=5)
    web = uvicorn.Server(config)
    # uvicorn raises a signal again once it has stopped. This holds it back until the servers have stopped too.
    with web.capture_signals():
        async with opening as server:
            config.app = _app(server, listener, token)
            on_ready()
            await web.serve([listener])


def _app(server: Server[Any], listener: socket.socket, token: str) -> ASGIApp:
    # With no token, only these checks keep a web page in the user's browser from calling tools.
    hosts = [f"{host}{port}" for host in ("localhost", host_of(listener)) for port in ("", ":*")]
    security = TransportSecuritySettings(
        enable_dns_rebinding_protection=not token,
        allowed_hosts=hosts,
        allowed_origins=[f"http://{host}" for host in hosts],
    )
    app = server.streamable_http_app(transport_security=security, max_request_body_size=MAX_REQUEST_BYTES)
    return _requiring(token, app) if token else app


def _requiring(token: str, app: ASGIApp) -> ASGIApp:
    refusal = PlainTextResponse("Send the gateway's token as a bearer token.", 401, {"WWW-Authenticate": "Bearer"})

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        known = scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode())
        await (app if known or scope["type"] == "lifespan" else refusal)(scope, receive, send)

    return guarded
