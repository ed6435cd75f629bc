"""An HTTP proxy that routes the tools of Chat Completions, Responses and Messages, and forwards the rest."""

import codecs
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from aiohttp import web
from yarl import URL

from toolsift.integrations.routing import Routing
from toolsift.integrations.tally import Tally
from toolsift.integrations.values import Json, loads
from toolsift.integrations.wire.endpoints import Endpoint, endpoint_for, unenforceable
from toolsift.integrations.wire.exchange import Exchange
from toolsift.integrations.wire.passage import Passage
from toolsift.integrations.wire.relay import relay, send
from toolsift.integrations.wire.sse import Event
from toolsift.servers.proxy.metrics import Metrics
from toolsift.servers.proxy.refusal import UPSTREAM_FAULTS, Refusal
from toolsift.servers.proxy.upstream import HEADER_LIMITS, UpstreamLink, open_session
from toolsift.servers.proxy.workers import LessonQueue, ToolLists

MAX_TOOLS_IN_REQUEST = 10_000


def create_app(routing: Routing, upstream: URL, max_body_bytes: int) -> web.Application:
    proxy = _Proxy(routing, upstream, max_body_bytes)
    app = web.Application(handler_args=HEADER_LIMITS)
    app.cleanup_ctx.append(proxy.running)
    app.router.add_get("/health", _health)
    app.router.add_get("/healthz", _health)
    app.router.add_get("/metrics", proxy.metrics.page)
    app.router.add_route("*", "/{path:.*}", proxy.handle)
    return app


async def _health(_: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


class _Proxy:
    def __init__(self, routing: Routing, upstream: URL, max_body_bytes: int) -> None:
        tally = Tally()
        self._routing, self._upstream, self._max_body_bytes = replace(routing, tally=tally), upstream, max_body_bytes
        self._only_listens = routing.shadow and not routing.permissions.restricted
        self.metrics = Metrics(tally, routing.router)

    async def running(self, _: web.Application) -> AsyncIterator[None]:
        self._tool_lists, self._learner = ToolLists(), LessonQueue()
        async with open_session(self._upstream) as self._session:
            yield
        self._learner.close()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        link, endpoint = UpstreamLink(self._session, self._upstream, request), None
        with self.metrics.in_flight.track_inprogress():
            try:
                endpoint = self._endpoint(request)
                response = await self._serve(request, endpoint, link)
            except Exception as error:
                refusal = Refusal.of(error)
                response = web.Response(status=refusal.status_code, body=refusal.body, headers=refusal.headers)
            finally:
                await link.release()
                if link.lesson and not self._learner.add(link.lesson, request.content.total_bytes):
                    self.metrics.dropped_lessons.inc()
        self.metrics.count_response(endpoint, response.status)
        return response

    def _endpoint(self, request: web.Request) -> Endpoint | None:
        if ".." in (segment.partition(";")[0] for segment in request.path.split("/")):
            raise Refusal.saying(400, "A path cannot hold '..'.")
        if self._routing.permissions.restricted and "websocket" in request.headers.get("upgrade", "").lower():
            raise unenforceable("a WebSocket")
        # The upstream's own path counts too: it may end in part of an API's.
        return endpoint_for(self._routing, request.method, self._upstream.raw_path + request.rel_url.raw_path)

    async def _serve(self, request: web.Request, endpoint: Endpoint | None, link: UpstreamLink) -> web.StreamResponse:
        data = await self._read(request)
        exchange = await self._exchange(endpoint, data) if endpoint and endpoint.generates else None
        if exchange and not self._only_listens:
            del data  # a stream can last minutes
            await send(exchange, link)
        else:
            await link.open(data)
            del data
            if endpoint and not endpoint.generates:
                streaming = "text/event-stream" in link.headers.get("content-type", "")
                exchange = Passage.of_stored(self._routing, endpoint.format, streaming=streaming)
            if exchange is None:
                return await self._stream(request, link, link.chunks(), None)
            await link.check()
        if exchange.replies.streaming:
            return await self._stream(request, link, relay(exchange, link), exchange.replies.error_event)
        body = b"".join([chunk async for chunk in relay(exchange, link)])
        return web.Response(status=link.status, body=body, headers=link.headers)

    async def _exchange(self, endpoint: Endpoint, data: bytes) -> Exchange | Passage | None:
        try:
            return await self._tool_lists.route(_parse(data), partial(self._start, endpoint))
        except Exception as error:
            if not self._only_listens:
                raise
            self._routing.note_failure(error)
            return None

    async def _read(self, request: web.Request) -> bytes:
        too_large = f"The body is over the limit of {self._max_body_bytes:,} bytes (--max-body-mb)."
        if (request.content_length or 0) > self._max_body_bytes:
            raise Refusal.saying(413, too_large)
        data = bytearray()
        try:
            async for chunk in request.content.iter_any():
                data += chunk
                if len(data) > self._max_body_bytes:
                    raise Refusal.saying(413, too_large)
        except web.RequestPayloadError:
            raise Refusal.saying(400, "The body is cut short, or does not match its Content-Encoding.") from None
        return bytes(data)

    def _start(self, endpoint: Endpoint, body: Json) -> Exchange | Passage | None:
        with self.metrics.routing_seconds.time():
            return endpoint.start(self._routing, body, self._upstream.host or "")

    async def _stream(
        self,
        request: web.Request,
        link: UpstreamLink,
        chunks: AsyncGenerator[bytes],
        error_event: Callable[[Json], Json] | None,
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=link.status, headers=link.headers)
        try:
            await response.prepare(request)
            async with aclosing(chunks):
                async for chunk in chunks:
                    await response.write(chunk)
        except Exception as error:  # with the status long sent
            self.metrics.broken_streams.inc()
            if error_event and not isinstance(error, (ConnectionError, *UPSTREAM_FAULTS)):
                await response.write(Event.of(error_event(Refusal.of(error).details)).raw)
            elif request.transport:  # a clean end would pass half a reply off as whole
                request.transport.close()
        return response


def _parse(data: bytes) -> Json:
    try:
        body = loads(data.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError) as error:
        raise Refusal.saying(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Refusal.saying(400, "The body must be a JSON object.")
    if isinstance(tools := body.get("tools"), list) and len(tools) > MAX_TOOLS_IN_REQUEST:
        raise Refusal.saying(413, f"A request can hold {MAX_TOOLS_IN_REQUEST:,} tools, not {len(tools):,}.")
    return body
