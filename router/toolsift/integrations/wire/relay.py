"""Runs an exchange over a link to the provider. Written once, as coroutines; a sync link never suspends them."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from functools import partial
from typing import Protocol, TypeVar

from toolsift.integrations.values import Json
from toolsift.integrations.wire.exchange import Exchange
from toolsift.integrations.wire.passage import Passage

T = TypeVar("T")


class Link(Protocol):
    async def send(self, body: Json, betas: Sequence[str]) -> None:
        """Start a request. A refusal raises an error with a `status_code`, whose text is the provider's."""

    def chunks(self) -> AsyncIterator[bytes]:
        """The body of the latest reply."""

    async def release(self) -> None: ...

    async def offload(self, work: Callable[[], T]) -> T:
        """Run what would block an event loop."""

    async def judge(self, work: Callable[[], T]) -> T:
        """Run what is quick, but may ask the caller's `allow`."""

    async def learn(self, work: Callable[[], None]) -> None:
        """Run this now, or after the reply."""


async def send(exchange: Exchange | Passage, link: Link) -> None:
    while True:
        try:
            return await link.send(exchange.request(), exchange.betas)
        except Exception as error:
            if getattr(error, "status_code", None) not in (400, 422) or not exchange.repair(str(error)):
                raise


async def relay(exchange: Exchange | Passage, link: Link) -> AsyncGenerator[bytes]:
    """The body that the caller gets, once the first request is sent."""
    replies = exchange.replies
    while True:
        try:
            async for chunk in link.chunks():
                if forwarded := await link.judge(partial(replies.feed, chunk)):
                    yield forwarded
        finally:
            await link.release()
        if forwarded := await link.judge(replies.end_round):
            yield forwarded
        if not (await link.offload(exchange.advance) if exchange.has_work else exchange.advance()):
            break
        await send(exchange, link)
    ending = await link.judge(replies.finish)
    if lesson := exchange.lesson:
        await link.learn(lesson)
    if ending:
        yield ending
