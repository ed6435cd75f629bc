"""The proxy's connections to the provider."""

import re
import urllib.request
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import aiohttp
import anyio.to_thread
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from toolsift.errors import ToolsiftError
from toolsift.integrations.values import Json, dumps
from toolsift.servers.proxy.refusal import Refusal

T = TypeVar("T")

HEADER_LIMITS = {"max_line_size": 128 * 1024, "max_field_size": 128 * 1024}
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=3600)
# These describe one hop. aiohttp unpacks what it reads, so encodings and lengths do too.
_HOP_HEADERS = {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer", "upgrade"}
_HOP_HEADERS |= {"host", "expect", "transfer-encoding", "accept-encoding", "content-encoding", "content-length"}


def upstream_url(text: str) -> URL:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user:
        raise ToolsiftError("The upstream must be a URL such as https://api.openai.com, with no password in it.")
    return url


def open_session(upstream: URL) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),  # a real one would hand one caller's cookies to the next
        timeout=_TIMEOUT,
        skip_auto_headers=["Content-Type"],
        proxy=_outbound_proxy(upstream),
        max_line_size=HEADER_LIMITS["max_line_size"],
        max_field_size=HEADER_LIMITS["max_field_size"],
    )


def _outbound_proxy(upstream: URL) -> str | None:
    """From HTTPS_PROXY and the like. aiohttp's `trust_env` would also lend callers the passwords in ~/.netrc."""
    proxies = urllib.request.getproxies()
    address = proxies.get(upstream.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(upstream.raw_authority):
        return None
    return address if "://" in address else f"http://{address}"


class UpstreamLink:
    """For one request of a caller."""

    def __init__(self, session: aiohttp.ClientSession, upstream: URL, request: web.Request) -> None:
        # A redirect goes back to the caller: following it could take credentials elsewhere.
        self._request = partial(session.request, request.method, _target(upstream, request), allow_redirects=False)
        self._headers = _end_to_end(request.headers)
        self._response: aiohttp.ClientResponse | None = None
        self.lesson: Callable[[], None] | None = None
        """What to learn once the caller has its reply."""

    async def open(self, data: bytes, headers: CIMultiDict[str] | None = None) -> None:
        response = self._response = await self._request(headers=headers or self._headers, data=data or None)
        self.status, self.headers = response.status, _end_to_end(response.headers)

    async def check(self) -> None:
        assert self._response is not None
        if self.status >= 300:
            raise Refusal(self.status, await self._response.read(), self.headers)

    async def send(self, body: Json, betas: Sequence[str]) -> None:
        headers = self._headers.copy()
        if betas:
            headers["anthropic-beta"] = ",".join([*headers.getall("anthropic-beta", []), *betas])
        headers["content-type"] = "application/json"
        await self.open(dumps(body), headers)
        self._headers.popall("idempotency-key", None)  # a later round must not be answered with this one's reply
        await self.check()

    async def chunks(self) -> AsyncGenerator[bytes]:
        assert self._response is not None
        async for chunk in self._response.content.iter_any():
            yield chunk

    async def release(self) -> None:
        if self._response is not None:
            self._response.release()

    async def offload(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work)

    async def judge(self, work: Callable[[], T]) -> T:
        return work()  # the proxy's permissions are patterns

    async def learn(self, work: Callable[[], None]) -> None:
        self.lesson = work


def _target(upstream: URL, request: web.Request) -> URL:
    """Only the path and the query are the caller's, so credentials reach no other host."""
    base, path = upstream.raw_path.rstrip("/"), request.rel_url.raw_path
    if path.startswith("/v1/") and re.search(r"/v\d[^/]*(/openai)?$", base):
        path = path.removeprefix("/v1")  # both were given as an SDK's base URL
    query = "&".join(filter(None, [upstream.raw_query_string, request.rel_url.raw_query_string]))
    return URL.build(
        scheme=upstream.scheme, authority=upstream.raw_authority, path=base + path, query_string=query, encoded=True
    )


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    dropped = _HOP_HEADERS.union(name.strip().lower() for name in headers.get("connection", "").split(","))
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)
