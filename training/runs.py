"""Agent runs to fit on: the public recordings in a data folder, and the model-written ones beside this file."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from corpus import WRITTEN, Example, load_catalogs, read_rows, tool_of

from toolsift.messages.conversation import Message, parse_conversation

Tool = dict[str, Any]

LICENSED = ("coding", "enterpriseops", "tau2")
"""The sets of the agent suite that may be fitted on. Each one's figure must come from a fit that left it out."""
WRITTEN_SETS = ("software", "backoffice", "servers")
REQUESTS_PER_SOURCE = 300
PERSONAS = (
    "You are a helpful assistant.", "You are a careful agent. Use the tools when they help.", "Act as a personal aide.",
    "You help our staff with their daily work.", "Bạn là trợ lý ảo thân thiện.", "You are an AI model with tools.",
)  # fmt: skip
GO_AHEADS = (
    "go",
    "ok",
    "start",
    "go ahead",
    "begin",
    "please proceed",
    "làm đi",
    "bắt đầu",
    "look at the attached file. ",
)


class Run(NamedTuple):
    tools: list[Tool]
    messages: list[Message]


def training_runs(data: Path, rng: random.Random) -> dict[str, list[Run]]:
    sets = {name: recorded_runs(data / "runs" / "eval" / name) for name in LICENSED}
    sets |= {"api-bank": recorded_runs(data / "runs/train/api-bank"), "axi": recorded_runs(data / "runs/train/axi", 3)}
    sets["traject-bench"] = [
        _among_few_groups(run, rng) for run in recorded_runs(data / "runs/train/traject-bench")[:120]
    ]
    return sets | {name: written_runs(data, name) for name in WRITTEN_SETS}


def single_requests(data: Path, sources: dict[str, list[Example]], rng: random.Random) -> list[Run]:
    """Labelled requests as runs of one step, over catalogs of several sizes that are drawn around them."""
    catalogs, runs = load_catalogs(data), []
    for source, examples in sources.items():
        catalog = catalogs.get(source.rpartition("/")[2], {})
        count = min(REQUESTS_PER_SOURCE if "/" in source else 60, len(examples)) if catalog else 0
        chosen = sorted(rng.sample(examples, count), key=lambda example: example.group)
        groups = defaultdict(list)
        for name, (tool, *_) in catalog.items():
            groups[tool.get("group") or name].append(name)
        for start in range(0, count, 15):
            batch, size = chosen[start : start + 15], rng.choice([40, 80, 150, 300])
            names = {name for example in batch for name in (*example.names, *groups[example.group][:40])}
            for group in rng.sample(
                sorted({example.group for example in examples}), k=len({e.group for e in examples})
            ):
                names.update(groups[group][:40] if len(names) < size else ())
            in_english = rng.random() < 0.6
            tools = {name: catalog[name][0] if in_english else rng.choice(catalog[name]) for name in sorted(names)}
            distinct = list({tool["name"]: tool for tool in tools.values()}.values())
            for example in batch:
                calls = tuple(tools[name]["name"] for name in example.names)
                runs.append(Run(distinct, [Message("user", example.text), Message("assistant", "", calls)]))
    return runs


def suite_requests(data: Path, rng: random.Random) -> list[Run]:
    """A sample of the suite's single turns. Only the six weights of a text's match are fitted on them."""
    runs = []
    for folder in sorted((data / "eval").iterdir()):
        tools = read_rows(folder / "tools.jsonl")
        rows = [row for row in read_rows(folder / "queries.jsonl") if row["tools"] and len(row["messages"]) == 1]
        for row in rng.sample(rows, min(100, len(rows))):
            runs.append(
                Run(tools, [*parse_conversation(row["messages"]), Message("assistant", "", tuple(row["tools"]))])
            )
    return runs


def varied(run: Run, rng: random.Random) -> Run:
    """At times without its groups, as tools come in a request, with its task in the system prompt, or under one
    that holds no task."""
    tools, messages = run
    if rng.random() < 0.2:
        tools = [tool | {"group": None} for tool in tools]
    if messages[0].role == "user" and rng.random() < 0.06:
        go_ahead = [Message("user", rng.choice(GO_AHEADS))] if rng.random() < 0.8 else []
        messages = [messages[0]._replace(role="system"), *go_ahead, *messages[1:]]
    elif messages[0].role == "user" and rng.random() < 0.25:
        messages = [Message("system", rng.choice(_idle_system_prompts())), *messages]
    return Run(tools, messages)


@cache
def _idle_system_prompts() -> list[str]:
    rows = [row for row in read_rows(WRITTEN / "contexts.jsonl") if row["kind"] in ("instruction", "note")]
    rng, texts = random.Random(0), [row["text"] for row in rows]
    return [" ".join([rng.choice(PERSONAS), *rng.sample(texts, rng.randint(0, 5))]) for _ in range(300)]


def _among_few_groups(run: Run, rng: random.Random) -> Run:
    called = {name for message in run.messages for name in message.calls}
    groups = {tool["group"] for tool in run.tools if tool["name"] in called or rng.random() < 0.01}
    return Run([tool for tool in run.tools if tool["group"] in groups], run.messages)


def recorded_runs(folder: Path, per_task: int = 1) -> list[Run]:
    """Successful ones first, where a task has several."""
    tools, runs = read_rows(folder / "tools.jsonl"), read_rows(folder / "runs.jsonl.gz")
    random.Random(0).shuffle(runs)
    by_task: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: not run["success"]):
        by_task.setdefault(run["task"], []).append(Run(tools, parse_conversation(run["messages"])))
    return [run for same_task in by_task.values() for run in same_task[:per_task]]


def written_runs(data: Path, name: str) -> list[Run]:
    if name == "servers":
        tools = read_rows(data / "train" / "toucan-tools" / "tools.jsonl.gz")
    else:
        tools = [tool_of(row) for row in read_rows(WRITTEN / "runs" / f"{name}-tools.jsonl")]
    runs = []
    for row in read_rows(WRITTEN / "runs" / f"{name}.jsonl"):
        catalog = [tool for tool in tools if tool["group"] in row["groups"]]
        names = {tool["name"]: _published_name(tool) for tool in catalog}
        catalog = list({names[tool["name"]]: tool | {"name": names[tool["name"]]} for tool in catalog}.values())
        runs.append(Run(catalog, list(_messages(row["messages"], names))))
    return runs


def _published_name(tool: Tool) -> str:
    """Toucan puts the publisher's handle in front of a name, where a client would put the server's."""
    _, dot, name = tool["name"].partition(".")
    server = re.sub(r"\W+", "_", re.sub(r"(?i)\b(?:mcp|server)\b", "", tool["group"]).lower()).strip("_")
    return f"{server}-{name}" if dot and tool["name"].startswith("cf_") else tool["name"]


def _messages(rows: list[list[Any]], names: dict[str, str]) -> Iterator[Message]:
    for role, text, *rest in rows:
        results = rest[0] if rest else {}
        yield Message(role, text, tuple(names[name] for name in results))
        yield from (Message("tool", str(result)) for result in results.values())
