"""Right calls, prompt tokens and wall time of a real model: with every tool bound, and routed by toolsift.

python benchmarks/end_to_end.py sets/bfcl-live --base-url http://127.0.0.1:8080/v1 --model NAME --output run.jsonl

Any OpenAI-compatible endpoint serves; its key is read from OPENAI_API_KEY. A turn is right if the model calls at
least one tool, and only tools that the turn is labelled with. Arguments are not judged: sets do not label them.
"""

import json
import os
import random
import signal
import socket
import statistics
import subprocess
import sysconfig
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import openai
from langchain_openai import ChatOpenAI

from toolsift import ToolRouter, ToolsiftError
from toolsift.catalog import ToolSpec, parse_tool
from toolsift.evaluation import EvalSet, Turn, load_sets
from toolsift.tools.names import unique_names

Json = dict[str, Any]

WAYS = ("all tools", "LangChain wrapper", "proxy")


def sample(labelled: EvalSet, size: int, seed: int) -> tuple[list[ToolSpec], list[Turn]]:
    """A catalog of `size` tools and, in random order, the turns that it can serve."""
    rng = random.Random(seed)
    chosen: set[str] = set()
    turns = []
    for turn in rng.sample(labelled.turns, len(labelled.turns)):
        if turn.tools and len(chosen.union(turn.tools)) <= size:
            chosen.update(turn.tools)
            turns.append(turn)
    specs = [parse_tool(tool) for tool in labelled.tools]
    others = [spec.name for spec in specs if spec.name not in chosen]
    chosen.update(rng.sample(others, min(len(others), size - len(chosen))))
    return [spec for spec in specs if spec.name in chosen], turns


@contextmanager
def proxy(upstream: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    toolsift = Path(sysconfig.get_path("scripts"), "toolsift")
    with subprocess.Popen([toolsift, "proxy", "--upstream", upstream, "--port", str(port)], stdout=2) as process:
        try:
            while not is_listening(port):
                if process.poll() is not None:
                    raise click.ClickException("toolsift proxy did not start.")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ask(llm: Any, turn: Turn, session: str, labels: dict[str, str]) -> Json:
    # The session keeps one way from being served out of the prompt cache that another has just filled.
    system = {"role": "system", "content": f"Session {session}. Call the tool that serves the user's last message."}
    started = time.perf_counter()
    try:
        reply = llm.invoke([system, *turn.messages])
    except (openai.BadRequestError, openai.InternalServerError) as error:  # too many tools, or a garbled call
        return {"right": False, "error": error.message[:300]}
    called = [labels.get(call["name"], call["name"]) for call in reply.tool_calls]
    usage = reply.usage_metadata or {}
    return {
        "right": bool(called) and set(called) <= set().union(*map(turn.serving, turn.tools)),
        "called": called,
        "seconds": time.perf_counter() - started,
        "tokens": usage.get("input_tokens"),
        "cached": usage.get("input_token_details", {}).get("cache_read"),
    }


def table(rows: list[Json]) -> str:
    lines = [
        "| tools bound | right calls | failed requests | mean prompt tokens | of those, cached | median s | total s |",
        "|---|---|---|---|---|---|---|",
    ]
    for way in WAYS:
        results = [row[way] for row in rows]

        def figure(key: str, summary: Any, digits: int, results: list[Json] = results) -> str:
            values = [result[key] for result in results if result.get(key) is not None]
            return f"{summary(values):,.{digits}f}" if values else "-"

        right = sum(result["right"] for result in results)
        cells = [
            way,
            f"{right} of {len(rows)} ({right / len(rows):.0%})",
            str(sum("error" in result for result in results)),
            figure("tokens", statistics.mean, 0),
            figure("cached", statistics.mean, 0),
            figure("seconds", statistics.median, 2),
            figure("seconds", sum, 1),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def resume(output: Path, settings: Json) -> list[Json]:
    """The turns that an earlier run finished. The first line of the file holds that run's settings."""
    if not output.exists():
        output.write_text(json.dumps(settings) + "\n")
    first, *rows = output.read_text().splitlines() or [""]
    if first != json.dumps(settings):
        raise click.ClickException(f"{output} is not from a run with these settings. Name another --output.")
    return [json.loads(row) for row in rows]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("folder", type=click.Path(exists=True, file_okay=False))
@click.option("--base-url", required=True, help="The endpoint, up to and including /v1.")
@click.option("--model", required=True, help="The endpoint's name for the model.")
@click.option("--output", required=True, type=click.Path(path_type=Path), help="Gets a line a turn. A rerun goes on.")
@click.option("--turns", "count", default=30, type=click.IntRange(1))
@click.option("--tools", "size", default=100, type=click.IntRange(1), help="The size of the catalog.")
@click.option("--seed", default=0)
@click.option("--max-tokens", default=200, help="Of each reply.")
@click.option("--cold", is_flag=True, help="Open each system prompt with new text, to defeat a prompt cache.")
def main(
    folder: str, base_url: str, model: str, output: Path, count: int, size: int, seed: int, max_tokens: int, cold: bool
) -> None:
    try:
        labelled, *more = load_sets(folder)
    except ToolsiftError as error:
        raise click.ClickException(str(error)) from error
    if more:
        raise click.UsageError(f"{folder} holds several sets. Name one.")
    specs, turns = sample(labelled, size, seed)
    turns = turns[:count]
    labels = dict(zip(unique_names([("", spec.name) for spec in specs]), (spec.name for spec in specs), strict=True))
    tools = [
        {"type": "function", "function": {"name": name, "description": spec.description, "parameters": spec.parameters}}
        for name, spec in zip(labels, specs, strict=True)
    ]
    settings = {"set": labelled.name, "model": model, "tools": len(tools), "seed": seed}
    rows = resume(output, settings | {"max_tokens": max_tokens, "cold": cold})[:count]

    def chat(url: str) -> ChatOpenAI:
        key = os.environ.get("OPENAI_API_KEY", "none")
        options = {"temperature": 0, "max_tokens": max_tokens, "max_retries": 0, "use_responses_api": False}
        return ChatOpenAI(model=model, base_url=url, api_key=key, timeout=3600, **options)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        router = ToolRouter(tools)  # first, so that the proxy finds the vectors cached
        with suppress(KeyboardInterrupt), proxy(base_url) as proxy_url:
            models = [chat(base_url).bind_tools(tools), router.wrap(chat(base_url)), chat(proxy_url).bind_tools(tools)]
            for turn in turns[len(rows) :]:
                row: Json = {"needed": turn.tools}
                for session, (way, llm) in enumerate(zip(WAYS, models, strict=True)):
                    row[way] = ask(llm, turn, uuid.uuid4().hex[:6] if cold else str(session), labels)
                    click.echo(f"{len(rows) + 1}/{len(turns)} {way}: {row[way]}", err=True)
                with output.open("a") as file:
                    file.write(json.dumps(row) + "\n")
                rows.append(row)
    except openai.APIError as error:
        raise click.ClickException(f"Stopped after {len(rows)} turns: {error}") from error
    finally:
        if rows:
            click.echo(f"{model} on {len(rows)} turns of {labelled.name}, {len(tools)} tools, seed {seed}.\n")
            click.echo(table(rows))


if __name__ == "__main__":
    main()
