"""Runs an exchange over a link to the provider. Written once, as coroutines; a sync link never suspends them."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import Protocol, TypeVar

from toolsift.integrations.values import Json
from toolsift.integrations.wire.exchange import Exchange

T = TypeVar("T")


class Link(Protocol):
    async def send(self, body: Json, beta: str | None) -> None:
        """Start a request. A refusal raises an error with a `status_code`, whose text is the provider's."""

    def chunks(self) -> AsyncIterator[bytes]:
        """The body of the latest reply."""

    async def release(self) -> None: ...

    async def offload(self, work: Callable[[], T]) -> T:
        """Run what would block an event loop."""


async def send(exchange: Exchange, link: Link) -> None:
    while True:
        try:
            return await link.send(exchange.request(), exchange.beta)
        except Exception as error:
            if getattr(error, "status_code", None) != 400 or not exchange.repair(str(error)):
                raise


async def relay(exchange: Exchange, link: Link) -> AsyncGenerator[bytes]:
    """The body that the caller gets, once the first request is sent."""
    while True:
        try:
            async for chunk in link.chunks():
                if forwarded := exchange.feed(chunk):
                    yield forwarded
        finally:
            await link.release()
        if forwarded := exchange.end_round():
            yield forwarded
        if not (await link.offload(exchange.advance) if exchange.has_work else exchange.advance()):
            break
        await send(exchange, link)
    if ending := exchange.finish():
        yield ending
