"""OpenAI and Anthropic clients that route.

Every method of either SDK ends in the client's `request`, so that is what a copy of the client has replaced.
Each round is a request of the SDK's own, with its retries, signing and errors.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

import anyio.to_thread
import httpx2

from toolsift.errors import ToolsiftError
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json
from toolsift.integrations.wire.endpoints import Endpoint, endpoint_for, unenforceable
from toolsift.integrations.wire.exchange import Exchange
from toolsift.integrations.wire.passage import Passage
from toolsift.integrations.wire.relay import relay, send
from toolsift.router import ToolRouter

T = TypeVar("T")

_RAW_RESPONSE = "X-Stainless-Raw-Response"
_BETA = "anthropic-beta"


def wrap(client: Any, router: ToolRouter, **options: Any) -> Any:
    if not (hasattr(client, "request") and hasattr(client, "with_options")):
        raise ToolsiftError(f"Cannot wrap a {type(client).__name__}: give the client itself, such as OpenAI().")
    return _routed(client.with_options(), Routing(router, **options))


def _routed(client: Any, routing: Routing) -> Any:
    if any(base.__name__.endswith("AnthropicBedrock") for base in type(client).__mro__) and not client.middleware:
        # With any middleware, the SDK turns Bedrock's own framing into server-sent events.
        client = client.with_middleware((lambda request, send: send(request)) if _is_sync(client) else _pass_on)
    if routing.permissions.restricted and hasattr(client, "websocket_base_url"):
        client.websocket_base_url = _NoWebSocket()
    request, copy = client.request, client.copy

    def routed_request(cast_to: Any, options: Any, **how: Any) -> Any:
        if (endpoint := endpoint_for(routing, options.method, str(options.url))) is None:
            return request(cast_to, options, **how)
        kind = _SyncLink if _is_sync(client) else _AsyncLink
        link = kind(routing, client, partial(request, cast_to, **how), options)
        call = _call(routing, endpoint, link, streaming=bool(how.get("stream")))
        return _run(call) if _is_sync(client) else call

    client.request = routed_request
    client.copy = client.with_options = lambda **options: _routed(copy(**options), routing)
    return client


def with_betas(client: Any, headers: Json, betas: Sequence[str]) -> Json:
    """A request's headers, with these beside the betas that it or its client already asks for."""
    if not betas:
        return headers
    own = {name.lower(): value for name, value in (dict(client.default_headers) | headers).items()}.get(_BETA)
    others = {name: value for name, value in headers.items() if name.lower() != _BETA}
    return others | {_BETA: ",".join(dict.fromkeys([*(own.split(",") if own else ()), *betas]))}


def _is_sync(client: Any) -> bool:
    return not inspect.iscoroutinefunction(client.post)


async def _pass_on(request: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
    return await send(request)


class _NoWebSocket(httpx2.URL):
    """Every WebSocket of the OpenAI SDK is opened at the client's `websocket_base_url`."""

    def __init__(self) -> None:
        pass

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else unenforceable("a WebSocket")


async def _call(routing: Routing, endpoint: Endpoint, link: "_SyncLink", *, streaming: bool) -> Any:
    options = link.options
    exchange: Exchange | Passage | None
    if not endpoint.generates:
        exchange = Passage.of_stored(routing, endpoint.format, streaming=streaming)
        await link.open({})
    elif isinstance(options.json_data, Mapping):
        body = _plain({**options.json_data, **(options.extra_json or {})})
        if (exchange := await link.offload(partial(endpoint.start, routing, body, link.client.base_url.host))) is None:
            return await _settled(link.request(options.model_copy(update={"json_data": body, "extra_json": None})))
        await send(exchange, link)
    elif routing.permissions.restricted:
        raise unenforceable("a body that is not given as a dict")
    else:
        return await _settled(link.request(options))
    if streaming := exchange.replies.streaming:
        content: Json = {"stream": _Body(relay(exchange, link), link)}
    else:
        content = {"content": b"".join([chunk async for chunk in relay(exchange, link)])}
    raw, upstream = link.raw, link.response
    headers = [item for item in upstream.headers.multi_items() if item[0] not in ("content-encoding", "content-length")]
    raw.http_response = httpx2.Response(
        upstream.status_code, headers=headers, request=upstream.request, extensions=upstream.extensions, **content
    )
    if not streaming:
        raw.http_response.elapsed = upstream.elapsed
    raw._parsed_by_type.clear()  # an SDK middleware may have parsed the provider's own reply
    return raw if _RAW_RESPONSE in (options.headers or {}) else await _settled(raw.parse())


def _plain(body: Json) -> Json:
    """Without the arguments that were not given, and with lists for iterables, which may be read only once."""
    body = {key: value for key, value in body.items() if type(value).__name__ not in ("Omit", "NotGiven")}
    for key in body.keys() & {"tools", "functions", "messages", "input", "system"}:
        body[key] = _listed(body[key])
    if isinstance(body.get("messages"), list):
        body["messages"] = [
            {**item, "content": _listed(item["content"])} if isinstance(item, Mapping) and "content" in item else item
            for item in body["messages"]
        ]
    return body


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else value


class _SyncLink:
    def __init__(self, routing: Routing, client: Any, request: Callable[[Any], Any], options: Any) -> None:
        self._routing, self.client, self.request, self.options = routing, client, request, options

    async def send(self, body: Json, betas: Sequence[str]) -> None:
        await self.open({"json_data": body, "extra_json": None}, betas)

    async def open(self, update: Json, betas: Sequence[str] = ()) -> None:
        # Anthropic's middleware knows only the first spelling, and OpenAI's client only the second.
        headers = {
            _RAW_RESPONSE: "raw" if hasattr(self.client, "middleware") else "true",
            **(self.options.headers or {}),
        }
        headers = with_betas(self.client, headers, betas)
        if hasattr(self, "raw"):  # a later round must not be answered with the first one's reply
            headers = {name: value for name, value in headers.items() if name.lower() != "idempotency-key"}
        self.raw = await _settled(self.request(self.options.model_copy(update=update | {"headers": headers})))
        self.response = self.raw.http_response

    async def chunks(self) -> AsyncIterator[bytes]:
        for chunk in self.response.iter_bytes():
            yield chunk

    async def release(self) -> None:
        self.response.close()

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def judge(self, work: Callable[[], T]) -> T:
        return await self.offload(work) if self._routing.permissions.restricted else work()

    async def learn(self, work: Callable[[], None]) -> None:
        await self.offload(work)


class _AsyncLink(_SyncLink):
    def chunks(self) -> AsyncIterator[bytes]:
        chunks: AsyncIterator[bytes] = self.response.aiter_bytes()
        return chunks

    async def release(self) -> None:
        await self.response.aclose()

    async def offload(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work)


class _Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, chunks: AsyncIterator[bytes], link: _SyncLink) -> None:
        self._chunks, self._link = chunks, link

    def __iter__(self) -> Iterator[bytes]:
        while chunk := _run(anext(self._chunks, b"")):
            yield chunk

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._chunks

    def close(self) -> None:
        _run(self._link.release())

    async def aclose(self) -> None:
        await self._link.release()


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _run(steps: Awaitable[T]) -> T:
    """Run a coroutine that never suspends. It needs no event loop, so it also runs inside one."""
    try:
        next(steps.__await__())
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("A sync client's request was suspended.")
