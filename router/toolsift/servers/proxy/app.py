"""An HTTP proxy that routes the tools of Chat Completions, Responses and Messages, and forwards the rest."""

import asyncio
import codecs
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import TypeVar

import aiohttp
import msgspec
from aiohttp import web
from multidict import CIMultiDict
from pydantic_core import from_json, to_json
from yarl import URL

from toolsift.errors import CatalogError, ConversationError, SelectionError, ToolsiftError
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json, parse_object
from toolsift.integrations.wire import Exchange, exchange_for, needs_routing, sse
from toolsift.integrations.wire.relay import relay, send
from toolsift.runtime.memo import Memo
from toolsift.servers.proxy.metrics import Metrics

T = TypeVar("T")

logger = logging.getLogger("toolsift")

MAX_TOOLS_IN_REQUEST = 10_000
_SHARED_TOOL_BYTES = 16 * 2**20
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=3600)
# These describe one hop. aiohttp unpacks what it reads, so encodings and lengths do too.
_HOP_HEADERS = {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer", "upgrade"}
_HOP_HEADERS |= {"host", "expect", "transfer-encoding", "accept-encoding", "content-encoding", "content-length"}
_UPSTREAM_FAULTS = (aiohttp.ClientError, TimeoutError)


class Refusal(Exception):
    """An error response, the upstream's or the proxy's own."""

    def __init__(self, status_code: int, body: bytes, headers: Mapping[str, str]) -> None:
        super().__init__(body.decode(errors="replace"))
        self.status_code, self.body, self.headers = status_code, body, headers

    @classmethod
    def saying(cls, status_code: int, message: str) -> "Refusal":
        """In a shape that both providers' SDKs read."""
        error = {
            "type": "invalid_request_error" if status_code < 500 else "api_error",
            "message": f"toolsift: {message}",
        }
        return cls(status_code, to_json({"type": "error", "error": error}), {"content-type": "application/json"})

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        if isinstance(error, Refusal):
            return error
        if isinstance(error, CatalogError | ConversationError | SelectionError):
            return cls.saying(400, str(error))
        # Only the kind is told: the text of an HTTP error can hold the URL's credentials.
        message = str(error) if isinstance(error, ToolsiftError) else f"The upstream failed ({type(error).__name__})."
        logger.warning("%s", message)
        return cls.saying(504 if isinstance(error, TimeoutError) else 502, message)


def upstream_url(text: str) -> URL:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user:
        raise ToolsiftError("The upstream must be a URL such as https://api.openai.com, with no password in it.")
    return url


def create_app(routing: Routing, upstream: URL, max_body_bytes: int) -> web.Application:
    proxy = _Proxy(routing, upstream, max_body_bytes)
    app = web.Application()
    app.cleanup_ctx.append(proxy.connections)
    app.router.add_get("/health", _health)
    app.router.add_get("/healthz", _health)
    app.router.add_get("/metrics", proxy.metrics.page)
    app.router.add_route("*", "/{path:.*}", proxy.handle)
    return app


async def _health(_: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


class _Proxy:
    def __init__(self, routing: Routing, upstream: URL, max_body_bytes: int) -> None:
        self._routing, self._upstream, self._max_body_bytes = routing, upstream, max_body_bytes
        self._tool_lists: Memo[tuple[object, int]] = Memo(_SHARED_TOOL_BYTES, lambda shared: shared[1])
        self.metrics = Metrics()

    async def connections(self, _: web.Application) -> AsyncIterator[None]:
        # No cookie jar: it would hand one caller's cookies to the next.
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
            skip_auto_headers=["Content-Type"],
        ) as self._session:
            yield

    async def handle(self, request: web.Request) -> web.StreamResponse:
        kind = exchange_for(request.path) if request.method == "POST" else None
        link = _Link(self._session, request, self._target(request))
        with self.metrics.in_flight.track_inprogress():
            try:
                response = await self._serve(request, kind, link)
            except (Refusal, ToolsiftError, *_UPSTREAM_FAULTS) as error:
                refusal = Refusal.of(error)
                response = web.Response(status=refusal.status_code, body=refusal.body, headers=refusal.headers)
            finally:
                await link.release()
        self.metrics.count_response(kind, response.status)
        return response

    def _target(self, request: web.Request) -> URL:
        """Only the path and the query are the caller's, so credentials reach no other host."""
        base, path = self._upstream.raw_path.rstrip("/"), request.rel_url.raw_path
        if path.startswith("/v1/") and re.search(r"/v\d[^/]*(/openai)?$", base):
            path = path.removeprefix("/v1")  # both were given as an SDK's base URL
        query = "&".join(filter(None, [self._upstream.raw_query_string, request.rel_url.raw_query_string]))
        origin = self._upstream
        return URL.build(
            scheme=origin.scheme, authority=origin.raw_authority, path=base + path, query_string=query, encoded=True
        )

    async def _serve(self, request: web.Request, kind: type[Exchange] | None, link: "_Link") -> web.StreamResponse:
        if ".." in request.path.split("/"):
            raise Refusal.saying(400, "A path cannot hold '..'.")
        data = await self._read(request)
        exchange = await asyncio.to_thread(self._start, kind, data) if kind else None
        if exchange is None:
            await link.open(data)
            return await self._stream(request, link, link.chunks(), None)
        del data  # a stream can last minutes
        await send(exchange, link)
        try:
            if exchange.streaming:
                return await self._stream(request, link, relay(exchange, link), exchange)
            body = b"".join([chunk async for chunk in relay(exchange, link)])
            return web.Response(status=link.status, body=body, headers=link.headers)
        finally:
            self.metrics.searches.inc(exchange.binding.searches)

    async def _read(self, request: web.Request) -> bytes:
        too_large = Refusal.saying(
            413, f"The body is over the limit of {self._max_body_bytes:,} bytes (--max-body-mb)."
        )
        if (request.content_length or 0) > self._max_body_bytes:
            raise too_large
        data = bytearray()
        try:
            async for chunk in request.content.iter_any():
                data += chunk
                if len(data) > self._max_body_bytes:
                    raise too_large
        except web.RequestPayloadError:
            raise Refusal.saying(400, "The body is cut short, or does not match its Content-Encoding.") from None
        return bytes(data)

    def _parse(self, data: bytes) -> Json:
        """Tools are most of a body and seldom change, so each list is parsed once, and open streams share it."""
        try:
            fields = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=dict[str, msgspec.Raw])
            body = {key: from_json(bytes(raw)) for key, raw in fields.items() if key != "tools"}
            if text := bytes(fields.get("tools", b"")):
                body["tools"] = self._tool_lists.get(text, lambda: (from_json(text), len(text)))[0]
        except msgspec.ValidationError:
            raise Refusal.saying(400, "The body must be a JSON object.") from None
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise Refusal.saying(400, f"The body is not valid JSON: {error}.") from None
        if isinstance(tools := body.get("tools"), list) and len(tools) > MAX_TOOLS_IN_REQUEST:
            raise Refusal.saying(413, f"A request can hold {MAX_TOOLS_IN_REQUEST:,} tools, not {len(tools):,}.")
        return body

    def _start(self, kind: type[Exchange], data: bytes) -> Exchange | None:
        body = self._parse(data)
        if not needs_routing(self._routing, body):
            return None
        with self.metrics.routing_seconds.time():
            exchange = kind(self._routing, body)
        self.metrics.count_selection(exchange.binding.selection)
        return exchange

    async def _stream(
        self, request: web.Request, link: "_Link", chunks: AsyncGenerator[bytes], exchange: Exchange | None
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=link.status, headers=link.headers)
        try:
            await response.prepare(request)
            async with aclosing(chunks):
                async for chunk in chunks:
                    await response.write(chunk)
        except (Refusal, ToolsiftError) as error:  # in a later round, with the status long sent
            assert exchange is not None
            refusal = Refusal.of(error)
            details = (parse_object(refusal.body) or {}).get("error")
            details = details if isinstance(details, dict) else {"type": "api_error", "message": str(refusal)}
            await response.write(sse.encode(exchange.error_event(details)))
        except (ConnectionError, *_UPSTREAM_FAULTS):
            # A clean end would pass half a reply off as whole.
            self.metrics.broken_streams.inc()
            if request.transport:
                request.transport.close()
        return response


class _Link:
    def __init__(self, session: aiohttp.ClientSession, request: web.Request, url: URL) -> None:
        # A redirect goes back to the caller: following it could take credentials elsewhere.
        self._request = partial(session.request, request.method, url, allow_redirects=False)
        self._headers = _end_to_end(request.headers)
        self._response: aiohttp.ClientResponse | None = None

    async def open(self, data: bytes) -> aiohttp.ClientResponse:
        response = self._response = await self._request(headers=self._headers, data=data or None)
        self.status, self.headers = response.status, _end_to_end(response.headers)
        return response

    async def send(self, body: Json, beta: str | None) -> None:
        if beta:
            self._headers["anthropic-beta"] = ",".join([*self._headers.getall("anthropic-beta", []), beta])
        self._headers["content-type"] = "application/json"
        response = await self.open(to_json(body))
        self._headers.popall("idempotency-key", None)  # a later round must not be answered with this one's reply
        if response.status >= 300:
            raise Refusal(response.status, await response.read(), self.headers)

    async def chunks(self) -> AsyncGenerator[bytes]:
        assert self._response is not None
        async for chunk in self._response.content.iter_any():
            yield chunk

    async def release(self) -> None:
        if self._response is not None:
            self._response.release()

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    dropped = _HOP_HEADERS.union(name.strip().lower() for name in headers.get("connection", "").split(","))
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)
