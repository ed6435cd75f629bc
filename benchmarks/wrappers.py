"""The time that the SDK wrappers and the proxy add to a request with many tools, and the proxy under many streams.

CATALOG is repeated under new names until there are enough tools. Every timed request has a new message, so each
is embedded. The baseline is the same client sending the same request with no toolsift: for a wrapper, to a
transport that answers at once; for the proxy, to the upstream, plus one parse of the JSON.
"""

import asyncio
import itertools
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import aiohttp
import anthropic
import click
import httpx2
import openai
import orjson
from aiohttp import web

from toolsift import ToolRouter
from toolsift.catalog import BUNDLED
from toolsift.integrations.providers.definitions import function_of
from toolsift.integrations.wire.endpoints import FORMATS

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
REPLY = {"id": "reply", "choices": [], "output": [], "content": []}
NUMBERS = itertools.count()


def new_messages() -> list[dict]:
    return [{"role": "user", "content": f"What's the weather in Hanoi on day {next(NUMBERS)} of my trip?"}]


def new_body(api: str, tools: list[dict]) -> dict:
    body = {"model": "model", "tools": tools, "input" if api == "responses" else "messages": new_messages()}
    return body | ({"max_tokens": 100} if api == "messages" else {})


def medians(runs: int, *cases: Callable[[], Callable[[], object]]) -> list[float]:
    """In milliseconds. A case prepares, and returns what to time. They take turns, so that noise hits all alike."""
    times = [[] for _ in cases]
    for _ in range(runs + 3):
        for case, taken in zip(cases, times, strict=True):
            work = case()
            start = time.perf_counter()
            work()
            taken.append((time.perf_counter() - start) * 1000)
    return [statistics.median(taken[3:]) for taken in times]


def creator(api: str, wrap: Callable = lambda client: client) -> Callable:
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=REPLY)))
    kind = anthropic.Anthropic if api == "messages" else openai.OpenAI
    client = wrap(kind(api_key="key", base_url="http://127.0.0.1", http_client=http))
    return client.chat.completions.create if api == "chat" else getattr(client, api).create


def report_times(api: str, tools: list[dict], runs: int, upstream: str, proxy: str) -> None:
    router = ToolRouter(tools)
    plain, wrapped = creator(api), creator(api, ToolRouter().wrap)

    def encoded() -> bytes:
        return json.dumps(new_body(api, tools)).encode()

    with httpx2.Client(timeout=600, event_hooks={"response": [httpx2.Response.raise_for_status]}) as http:
        select, sdk, wrapper, direct, parse, proxied = medians(
            runs,
            lambda: partial(router.select, new_messages()),
            lambda: partial(plain, **new_body(api, tools)),
            lambda: partial(wrapped, **new_body(api, tools)),
            lambda: partial(http.post, upstream + PATHS[api], content=encoded()),
            lambda: partial(orjson.loads, encoded()),
            lambda: partial(http.post, proxy + PATHS[api], content=encoded()),
        )
    for surface, before, after in (("wrapper", sdk, wrapper), ("proxy", direct + parse, proxied)):
        added = after - before
        print(f"| {api} | {surface} | {select:.2f} | {before:.2f} | {after:.2f} | {added:.2f} | {added / select:.2f} |")


async def report_streams(tools: list[dict], streams: int, waves: int, proxy: str) -> None:
    async def one(session: aiohttp.ClientSession) -> bool:
        body = new_body("chat", tools) | {"stream": True}
        async with session.post(proxy + PATHS["chat"], json=body, headers={"x-streams": str(streams)}) as response:
            return (await response.read()).endswith(b"data: [DONE]\n\n")

    print("\n| wave | streams open at once | errors | proxy's resident MB |\n|---|---|---|---|")
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        for wave in range(waves + 1):
            count = streams if wave else 0
            results = await asyncio.gather(*(one(session) for _ in range(count)), return_exceptions=True)
            async with session.get(f"{proxy}/metrics") as response:
                resident = re.search(r"^process_resident_memory_bytes (.+)", await response.text(), re.MULTILINE)
            memory = f"{float(resident[1]) / 2**20:.0f}" if resident else "Linux only"
            print(f"| {wave} | {count} | {count - results.count(True)} | {memory} |")


async def start_upstream() -> web.AppRunner:
    """Answers at once. A stream waits until its whole wave is open."""
    barriers: dict[int, asyncio.Barrier] = {}
    chunk = b'data: {"choices": [{"index": 0, "delta": {"content": "word "}}]}\n\n'

    async def answer(request: web.Request) -> web.StreamResponse:
        await request.read()
        if not (streams := int(request.headers.get("x-streams", 0))):
            return web.json_response(REPLY)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await asyncio.wait_for(barriers.setdefault(streams, asyncio.Barrier(streams)).wait(), 120)
        for _ in range(50):
            await response.write(chunk)
            await asyncio.sleep(0.01)
        await response.write(b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n')
        return response

    app = web.Application(client_max_size=2**26)
    app.router.add_post("/{path:.*}", answer)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    return runner


async def measure(tools: dict[str, list[dict]], runs: int, streams: int, waves: int) -> None:
    runner = await start_upstream()
    upstream = f"http://127.0.0.1:{runner.addresses[0][1]}"
    toolsift = [sys.executable, "-c", "from toolsift.cli import main; main()"]
    command = [*toolsift, "proxy", "--upstream", upstream, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            proxy = next(line for line in process.stderr if line.startswith("Listening")).split()[2]
            print("| API | surface | select ms | baseline ms | routed ms | added ms | added / select |")
            print("|---|---|---|---|---|---|---|")
            for api in PATHS:
                await asyncio.to_thread(report_times, api, tools[api], runs, upstream, proxy)
            await report_streams(tools["chat"], streams, waves, proxy)
        finally:
            process.terminate()
            await runner.cleanup()


@click.command(help=__doc__)
@click.argument("catalog", default=str(BUNDLED))
@click.option("--tools", "count", default=500, show_default=True)
@click.option("--runs", default=100, show_default=True)
@click.option("--streams", default=200, show_default=True)
@click.option("--waves", default=5, show_default=True)
def main(catalog: str, count: int, runs: int, streams: int, waves: int) -> None:
    copies = itertools.product(range(count), ToolRouter(catalog).specs)
    specs = [replace(spec, name=f"{spec.name}_{copy}") for copy, spec in itertools.islice(copies, count)]
    functions = [function_of(spec) for spec in specs]
    tools = {kind.api: [kind.define(function, False) for function in functions] for kind in FORMATS.values()}
    asyncio.run(measure(tools, runs, streams, waves))


if __name__ == "__main__":
    main()
