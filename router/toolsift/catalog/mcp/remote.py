"""Reach a server over streamable HTTP or SSE, and tell why it refused."""

import os
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote, urlsplit

import anyio
import httpx2
import orjson
from mcp.client import MCPMessage, SendNext
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from toolsift.catalog.mcp.oauth import SignIn
from toolsift.catalog.mcp.server import ServerConfig
from toolsift.errors import CatalogError

MAX_EVENT_BYTES = 64 * 2**20  # the SDK's 1 MB is less than a long list of tools, or a screenshot
HELPER_SECONDS = 10  # as in Claude Code
WRONG_TRANSPORT = {400, 404, 405, 406}
_SDK_STAND_INS = ("Server returned an error response", "Not Found")

# The SDK sends a request in its sender's context, which is how a response finds its way back to the call.
_refusals: ContextVar[list[str]] = ContextVar("refusals")


class Remote:
    def __init__(self, server: ServerConfig, headers: dict[str, str], sign_in: SignIn) -> None:
        self.status: int | None = None
        """Of the last response."""
        self._secrets, self._headers = server.secrets, headers
        self._url, self._socket = server.expand(server.url or "").strip(), None
        self._secrets.add(self._url)
        address = urlsplit(self._url)
        if address.scheme == "unix":  # VS Code's unix:///tmp/server.sock#/mcp
            self._url, self._socket = f"http://localhost{address.fragment or '/'}", unquote(address.path)
        elif address.scheme not in ("http", "https"):
            raise CatalogError("its url must start with https://, http:// or unix://")
        has_credentials = address.username or "authorization" in map(str.lower, headers)
        self._auth = None if has_credentials or self._socket else sign_in
        self.prefers_sse = server.type.lower() == "sse" if server.type else address.path.rstrip("/").endswith("/sse")

    @asynccontextmanager
    async def transport(self, *, sse: bool) -> AsyncIterator[Any]:
        if sse:
            async with sse_client(
                self._url, httpx_client_factory=self._http_client, max_sse_event_size=MAX_EVENT_BYTES
            ) as streams:
                yield streams
            return
        async with (
            self._http_client() as http,
            streamable_http_client(
                self._url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def with_status(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        """Middleware. The SDK's errors leave out the HTTP status and the body."""
        refusals: list[str] = []
        token = _refusals.set(refusals)
        try:
            return await call_next(message)
        except MCPError as error:
            if refusals:
                told = error.message in _SDK_STAND_INS or error.message in refusals[-1]
                error.error.message = refusals[-1] if told else f"{refusals[-1]}: {error.message}"
            raise
        except OAuthError as error:
            error.add_note(refusals[-1] if refusals else status_line(401))
            raise
        finally:
            _refusals.reset(token)

    def _http_client(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self._headers,
            auth=self._auth,
            timeout=httpx2.Timeout(30, read=None),  # how long a call may take is for its caller to say
            event_hooks={"response": [self._note]},
            transport=httpx2.AsyncHTTPTransport(uds=self._socket) if self._socket else None,
        )

    async def _note(self, response: httpx2.Response) -> None:
        self.status = response.status_code
        refusals = _refusals.get([])
        refusals.clear()
        if response.is_error:
            await response.aread()
            body = "" if "html" in response.headers.get("content-type", "") else response.text[:10_000]
            cause = " ".join(self._secrets.hide_with_urls(body).split())[:300]
            refusals.append(f"{status_line(response.status_code)}: {cause}".removesuffix(": "))


def status_line(status: int) -> str:
    return f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip()


async def headers_of(server: ServerConfig) -> dict[str, str]:
    headers = {key: server.expand(value).strip() for key, value in server.headers.items()}
    if server.headers_helper:
        headers |= await _helper_headers(server, server.headers_helper)
    for key, value in headers.items():
        server.secrets.add(value)
        if not (value.isascii() and value.isprintable()):
            raise CatalogError(f"its header {key} holds a line break, or a character that is not ASCII")
    return headers


async def _helper_headers(server: ServerConfig, command: str) -> dict[str, str]:
    """Claude Code's `headersHelper` is a shell command that prints a JSON object."""
    told = {"CLAUDE_CODE_MCP_SERVER_NAME": server.name, "CLAUDE_CODE_MCP_SERVER_URL": server.expand(server.url or "")}
    with anyio.fail_after(HELPER_SECONDS):
        run = await anyio.run_process(
            command, stdin=subprocess.DEVNULL, check=False, cwd=server.workspace, env=os.environ | told
        )
    if run.returncode:
        raise CatalogError(f"its headersHelper exited with status {run.returncode}")
    try:
        return {key: value.strip() for key, value in orjson.loads(run.stdout).items()}
    except (orjson.JSONDecodeError, AttributeError):
        raise CatalogError("its headersHelper did not print a JSON object of strings") from None
