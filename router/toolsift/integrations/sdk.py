"""OpenAI and Anthropic clients that route.

Every method of either SDK ends in the client's `request`, so that is what a copy of the client has replaced.
Each round is a request of the SDK's own, with its retries, signing and errors.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

import anyio.to_thread
import httpx2

from toolsift.errors import ToolsiftError
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json
from toolsift.integrations.wire import Exchange, exchange_for, needs_routing
from toolsift.integrations.wire.relay import relay, send
from toolsift.router import ToolRouter

T = TypeVar("T")

_RAW_RESPONSE = "X-Stainless-Raw-Response"


def wrap(client: Any, router: ToolRouter, **options: Any) -> Any:
    if not (hasattr(client, "request") and hasattr(client, "with_options")):
        raise ToolsiftError(f"Cannot wrap a {type(client).__name__}: give the client itself, such as OpenAI().")
    return _routed(client.with_options(), Routing(router, **options))


def _routed(client: Any, routing: Routing) -> Any:
    request, copy = client.request, client.copy
    is_async = inspect.iscoroutinefunction(client.post)

    def routed_request(cast_to: Any, options: Any, **how: Any) -> Any:
        kind = exchange_for(options.url) if options.method.lower() == "post" else None
        if kind is None or not isinstance(options.json_data, Mapping):
            return request(cast_to, options, **how)
        link = (_AsyncLink if is_async else _SyncLink)(partial(request, cast_to, **how), options)
        # Bedrock streams in a framing of its own, which is passed on unread.
        watch = not how.get("stream") or type(client._make_sse_decoder()).__name__ == "SSEDecoder"
        call = _call(routing, partial(kind, routing, watch=watch), link)
        return call if is_async else _run(call)

    client.request = routed_request
    client.copy = client.with_options = lambda **options: _routed(copy(**options), routing)
    return client


async def _call(routing: Routing, start: Callable[[Json], Exchange], link: "_SyncLink") -> Any:
    options = link.options
    body = _plain({**options.json_data, **(options.extra_json or {})})
    if not needs_routing(routing, body):
        return await _settled(link.request(options.model_copy(update={"json_data": body, "extra_json": None})))
    exchange = await link.offload(partial(start, body))
    await send(exchange, link)
    if exchange.streaming:
        content: Json = {"stream": _Body(relay(exchange, link), link)}
    else:
        content = {"content": b"".join([chunk async for chunk in relay(exchange, link)])}
    raw, upstream = link.raw, link.response
    headers = [item for item in upstream.headers.multi_items() if item[0] not in ("content-encoding", "content-length")]
    raw.http_response = httpx2.Response(
        upstream.status_code, headers=headers, request=upstream.request, extensions=upstream.extensions, **content
    )
    if not exchange.streaming:
        raw.http_response.elapsed = upstream.elapsed
    raw._parsed_by_type.clear()  # an SDK middleware may have parsed the provider's own reply
    return raw if _RAW_RESPONSE in (options.headers or {}) else await _settled(raw.parse())


def _plain(body: Json) -> Json:
    """Without the arguments that were not given, and with lists for iterables, which may be read only once."""
    body = {key: value for key, value in body.items() if type(value).__name__ not in ("Omit", "NotGiven")}
    for key in body.keys() & {"tools", "messages", "input", "system"}:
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
    def __init__(self, request: Callable[[Any], Any], options: Any) -> None:
        self.request, self.options = request, options

    async def send(self, body: Json, beta: str | None) -> None:
        headers = {_RAW_RESPONSE: "true", **(self.options.headers or {})}
        if beta:
            headers["anthropic-beta"] = ",".join(filter(None, [headers.get("anthropic-beta"), beta]))
        if hasattr(self, "raw"):  # a later round must not be answered with the first one's reply
            headers = {name: value for name, value in headers.items() if name.lower() != "idempotency-key"}
        options = self.options.model_copy(update={"json_data": body, "extra_json": None, "headers": headers})
        self.raw = await _settled(self.request(options))
        self.response = self.raw.http_response

    async def chunks(self) -> AsyncIterator[bytes]:
        for chunk in self.response.iter_bytes():
            yield chunk

    async def release(self) -> None:
        self.response.close()

    async def offload(self, work: Callable[[], T]) -> T:
        return work()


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
