"""Messages as people and their clients send them: python benchmarks/messages.py DATA_FOLDER [PART...]"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

from measuring import read_set, run_parts
from quality import recall, rows, table, tasks

from toolsift import ToolRouter
from toolsift.evaluation import Turn
from toolsift.messages.request import split_request

WRAPPED_TURNS = 60  # of each set, in each template


@cache
def router_for(folder: Path) -> ToolRouter:
    return ToolRouter(read_set(folder).tools)


def rewritten(turns: Sequence[Turn], rewrite: Callable[[str], str]) -> list[Turn]:
    return [
        replace(
            turn, messages=[m | {"content": rewrite(m["content"])} if m["role"] == "user" else m for m in turn.messages]
        )
        for turn in turns
    ]


def request_of(text: str) -> str:
    return split_request(text).request


def wrapped(data: Path) -> None:
    folders = [data / "eval" / name for name in ("bfcl-live", "toole", "vi-shop")]
    singles = [[turn for turn in tasks(read_set(f)) if len(turn.messages) == 1][:WRAPPED_TURNS] for f in folders]

    def measure(name: str, template: str) -> list[object]:
        def wrap(text: str) -> str:
            return template.replace("{json}", json.dumps(text, ensure_ascii=False)).replace("{request}", text)

        sets = [(router_for(folder), rewritten(turns, wrap)) for folder, turns in zip(folders, singles, strict=True)]
        as_sent = fmean(recall(router, turns) for router, turns in sets)
        return [name, as_sent, fmean(recall(router, rewritten(turns, request_of)) for router, turns in sets)]

    found = [measure(row["name"], row["template"]) for row in rows(data / "wrappers.jsonl")]
    mean = ["mean", *map(fmean, list(zip(*found, strict=True))[1:])]
    table(["template", "recall@15", "of the request alone"], [measure("none", "{request}"), *found, mean])


def plain(data: Path) -> None:
    def measure(name: str, texts: list[str]) -> list[object]:
        kept = [len(request_of(text)) / len(text) for text in dict.fromkeys(texts) if text]
        return [name, len(kept), 100 * fmean(share == 1 for share in kept), 100 * fmean(kept)]

    def asked(conversations: list[Sequence[dict]]) -> list[str]:
        return [next(m["content"] for m in messages if m["role"] == "user") for messages in conversations]

    sets = {
        name: [turn.messages for turn in read_set(data / "eval" / name).turns]
        for name in ("mcp-bench", "toollens", "bfcl-multiturn")
    }
    for path in sorted(data.glob("runs/eval/*/runs.jsonl.gz")):
        sets[path.parent.name] = [run["messages"] for run in rows(path)]
    header = ["set", "first messages", "returned whole, %", "characters kept, %"]
    table(header, (measure(name, asked(conversations)) for name, conversations in sets.items()))


def small_talk(data: Path) -> None:
    def measure(folder: Path) -> list[object]:
        router, turns = router_for(folder), read_set(folder).turns
        lost, caught = (
            [router.select(turn.messages).small_talk for turn in turns if bool(turn.tools) == needs_tools]
            for needs_tools in (True, False)
        )
        return [
            folder.name,
            f"{sum(lost)} of {len(lost)}",
            100 * fmean(caught),
            recall(router, tasks(read_set(folder))),
        ]

    header = ["set", "tasks left with no tools", "small talk left with none, %", "recall@15"]
    table(header, map(measure, sorted((data / "people").iterdir())))


PARTS = {part.__name__: part for part in (wrapped, plain, small_talk)}


if __name__ == "__main__":
    run_parts(PARTS, __doc__)
