"""Every interface, on three sizes of catalog and four kinds of input. Needs the dev extra.

DATA holds scale/toolbench, for the tools, and eval/toole, for the text. Every input is new to the router. Where
there is an LLM, it is a loopback server that answers at once, and the figure is the time added to the same call
made with no router and no tools. Commands are whole processes, run once on warm caches.
"""

import asyncio
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import anthropic
import click
import measuring as m
import openai
from anyio.from_thread import start_blocking_portal
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from mcp import Client, StdioServerParameters

from toolsift import ToolRouter, ToolRouterMiddleware
from toolsift.catalog import load_catalog
from toolsift.cli import SUMMARIES

TOOLSIFT = [sys.executable, "-m", "toolsift"]
PASTE_BYTES, MESSAGES = 100_000, 200
CELL_SECONDS, FEWEST_RUNS, MOST_RUNS = 0.25, 3, 25
ANSWER = {"role": "assistant", "content": "Done."}
REPLY = json.dumps(  # one body that all three APIs' clients accept
    {
        **ANSWER,
        "id": "reply",
        "model": "model",
        "choices": [{"index": 0, "message": ANSWER, "finish_reason": "stop"}],
        "output": [],
        "content": [{"type": "text", "text": "Done."}],
    }
).encode()

Call = Callable[[list[dict]], object]


class Inputs:
    """Makes conversations that no router has seen."""

    TITLES = ("short turn", "100 KB paste", "200 messages, all new", "200 messages, the last new")

    def __init__(self, requests: list[str]) -> None:
        self._texts = (f"{text} (case {number})" for number, text in enumerate(itertools.cycle(requests)))
        self._earlier = [self.text() for _ in range(MESSAGES - 1)]
        self.texts = [lambda: m.conversation([self.text()]), lambda: m.conversation([self.paste()])]
        self.all = [
            *self.texts,
            lambda: m.conversation([self.text() for _ in range(MESSAGES)]),
            lambda: m.conversation([*self._earlier, self.text()]),
        ]

    def text(self) -> str:
        return next(self._texts)

    def paste(self) -> str:
        return "\n".join(self.text() for _ in range(PASTE_BYTES // 50))[:PASTE_BYTES] + "\n\n" + self.text()


def median_ms(make: Callable[[], list[dict]], call: Call, unrouted: Call | None = None) -> float:
    """After one run to warm up, as many as fit in the cell's time."""
    times, deadline = [], time.perf_counter() + CELL_SECONDS
    while len(times) <= FEWEST_RUNS or (len(times) <= MOST_RUNS and time.perf_counter() < deadline):
        messages = make()
        times.append(m.seconds(partial(call, messages)) - (m.seconds(partial(unrouted, messages)) if unrouted else 0))
    return 1000 * statistics.median(times[1:])


def print_times(title: str, size: int | str, *times: float) -> None:
    m.print_row(title, size, *times, *[""] * (len(Inputs.TITLES) - len(times)))


class Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(REPLY)))
        self.end_headers()
        self.wfile.write(REPLY)

    def log_message(self, *_: object) -> None:
        pass


def sdk_calls(url: str, wrap: Callable = lambda client: client) -> dict[str, Call]:
    gpt = wrap(openai.OpenAI(base_url=f"{url}/v1", api_key="key"))
    claude = wrap(anthropic.Anthropic(base_url=url, api_key="key"))
    return {
        "OpenAI chat": lambda messages: gpt.chat.completions.create(model="model", messages=messages),
        "OpenAI responses": lambda messages: gpt.responses.create(model="model", input=messages),
        "Anthropic": lambda messages: claude.messages.create(model="model", max_tokens=100, messages=messages),
    }


def wrapped_calls(router: ToolRouter, url: str) -> Iterator[tuple[str, Call, Call]]:
    """Each with its unrouted twin."""
    model = ChatOpenAI(model="model", base_url=f"{url}/v1", api_key="key")

    def agent(*middleware: ToolRouterMiddleware) -> Call:
        made = create_agent(model, middleware=middleware)
        return lambda messages: made.invoke({"messages": messages})

    yield "LangChain wrapper", router.wrap(model).invoke, model.invoke
    yield "LangChain middleware", agent(ToolRouterMiddleware(router)), agent()
    for (api, routed), unrouted in zip(sdk_calls(url, router.wrap).items(), sdk_calls(url).values(), strict=True):
        yield f"{api} wrapper", routed, unrouted


@contextmanager
def proxy(catalog: Path, upstream: str) -> Iterator[str]:
    command = [*TOOLSIFT, "proxy", "--upstream", upstream, "--port", "0", "--catalog", catalog]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in process.stderr if line.startswith("Listening")).split()[2]
        finally:
            process.terminate()


@contextmanager
def gateway(catalog: Path) -> Iterator[Call]:
    server = {"command": sys.executable, "args": [str(Path(__file__).with_name("catalog_server.py")), str(catalog)]}
    # The server's name prefixes each tool's. This one is a word that is not embedded, so the cached vectors serve.
    config = m.write_lines(catalog.with_name("mcp.json"), [{"mcpServers": {"api": server}}])
    command = StdioServerParameters(command=TOOLSIFT[0], args=[*TOOLSIFT[1:], "mcp", str(config)], env=dict(os.environ))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(command)) as client:

        def search(messages: list[dict]) -> list[dict]:
            found = portal.call(client.call_tool, "search_tools", {"query": messages[-1]["content"]})
            if found.is_error:
                raise click.ClickException(found.content[0].text)
            return found.structured_content["tools"]

        deadline = time.monotonic() + 300
        while not search(m.conversation(["Get the weather"])):  # until the server has listed its tools
            if time.monotonic() > deadline:
                raise click.ClickException("The gateway found no tools.")
            time.sleep(1)
        yield search


def command_ms(*arguments: object, stdin: str = "") -> float:
    command = [*TOOLSIFT, *map(str, arguments)]
    return 1000 * m.seconds(lambda: subprocess.run(command, input=stdin.encode(), stdout=subprocess.PIPE, check=True))


def report_calls(tools: list[dict], catalog: Path, inputs: Inputs, url: str) -> None:
    def row(title: str, kinds: list, call: Call, unrouted: Call | None = None) -> None:
        print_times(title, len(tools), *(median_ms(make, call, unrouted) for make in kinds))

    router = ToolRouter(tools)
    row("`select`", inputs.all, router.select)
    with asyncio.Runner() as loop:
        row("`aselect`", inputs.all, lambda messages: loop.run(router.aselect(messages)))
    row("`search`", inputs.texts, lambda messages: router.search(messages[-1]["content"]))
    for title, routed, unrouted in wrapped_calls(router, url):
        row(f"{title}, added", inputs.all, routed, unrouted)
    with proxy(catalog, url) as address:
        row("proxy, added", inputs.all, sdk_calls(address)["OpenAI chat"], sdk_calls(url)["OpenAI chat"])
    with gateway(catalog) as search:
        row("gateway's `search_tools`", inputs.texts, search)

    learn = partial(router.learn, tool_names=tools[0]["name"])
    row("`learn`", inputs.all, learn)
    row("`select` just after `learn`", [lambda: learn(inputs.text()) or inputs.text()], router.select)

    def new_tool() -> dict:
        router.remove({"added"} & {spec.name for spec in router.specs})
        return {"name": "added", "description": inputs.text()}

    row("`add`, of one tool", [new_tool], router.add)


def report_commands(tools: list[dict], catalog: Path, inputs: Inputs, cache: Path) -> None:
    route = partial(command_ms, "route", "-", "--catalog", catalog)
    print_times("`toolsift route`", len(tools), route(stdin=inputs.text()), route(stdin=inputs.paste()))
    print_times("`toolsift lint`", len(tools), command_ms("lint", catalog, "--exit-zero"))
    labelled = ({"query": inputs.text(), "tools": [tool["name"]]} for tool in tools[:20])
    turns = m.write_lines(catalog.with_name("turns.jsonl"), labelled)
    print_times("`toolsift bench`, of 20 turns", len(tools), command_ms("bench", catalog, turns))
    newest = max(cache.glob("vectors/*.sqlite"), key=lambda file: file.stat().st_mtime)
    index = shutil.copy(newest, catalog.with_name("tools.index"))  # the vector cache is an index too
    print_times("`toolsift index`, with no change", len(tools), command_ms("index", index, catalog, "--keep-unused"))


def report_table(catalogs: list[list[dict]], inputs: Inputs, cache: Path) -> None:
    m.print_header("median ms", "tools", *Inputs.TITLES)
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as upstream, TemporaryDirectory() as folder:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        for tools in catalogs:
            catalog = m.write_lines(Path(folder, "tools.jsonl"), tools)
            report_calls(tools, catalog, inputs, f"http://127.0.0.1:{upstream.server_port}")
            report_commands(tools, catalog, inputs, cache)
        upstream.shutdown()
        print_times("`toolsift compile`, from the cache", "", command_ms("compile", Path(folder, "model")))
    for words in ([], *([name] for name in SUMMARIES)):
        print_times(f"`{' '.join(['toolsift', *words])} --help`", "", command_ms(*words, "--help"))


def report_memory(tools: list[dict], inputs: Inputs, turns: int) -> None:
    router, before = ToolRouter(tools), m.memory_mb("VmRSS")
    m.print_header(f"distinct turns over {len(tools)} tools", "MB more resident than before the first")
    for done in range(1, turns + 1):
        router.select(inputs.text())
        if done % max(1, turns // 10) == 0:
            m.print_row(f"{done:,}", m.memory_mb("VmRSS") - before)


@click.command(help=__doc__)
@m.data_argument
@m.keep_option
@click.option("--size", "sizes", multiple=True, default=[20, 500, 39_000], show_default=True)
@click.option("--memory", is_flag=True, help="Instead, follow resident memory over many distinct short turns.")
@click.option("--turns", default=100_000, show_default=True, help="For --memory.")
def main(data: Path, keep: Path | None, sizes: list[int], memory: bool, turns: int) -> None:
    tools = load_catalog(data / "scale/toolbench/tools.jsonl.gz")
    random.Random(0).shuffle(tools)
    inputs = Inputs(m.requests_of(m.read_set(data / "eval/toole")))
    m.print_cpu()
    with m.own_cache(keep) as cache:
        if memory:
            report_memory(tools[:500], inputs, turns)
        else:
            report_table([tools[:size] for size in sizes], inputs, cache)


if __name__ == "__main__":
    main()
