"""Quality beyond plain recall: python benchmarks/quality.py DATA_FOLDER [PART...]"""

import gzip
import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

from measuring import run_parts

from toolsift import ToolRouter
from toolsift.catalog import BUNDLED
from toolsift.evaluation import EvalSet, Turn, load_sets
from toolsift.text.words import strip_diacritics

SAMPLE = 400


def rows(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def table(header: Sequence[str], body: Iterable[Sequence[object]]) -> None:
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in body:
        print("| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in row) + " |", flush=True)


@cache
def suite(data: Path) -> dict[str, EvalSet]:
    return {eval_set.name: eval_set for eval_set in load_sets(data / "eval")}


def tasks(eval_set: EvalSet, limit: int = SAMPLE) -> list[Turn]:
    turns = [turn for turn in eval_set.turns if turn.tools]
    return random.Random(0).sample(turns, min(limit, len(turns)))


def recall(router: ToolRouter, turns: Sequence[Turn], cap: int = 15) -> float:
    bound = (set(router.select(turn.messages, max_tools=cap).names) for turn in turns)
    shares = (
        fmean(bool(names & set(t.serving(tool))) for tool in t.tools) for t, names in zip(turns, bound, strict=True)
    )
    return 100 * fmean(shares)


def held_out(data: Path) -> tuple[list[dict], list[Turn]]:
    """ToolBench's requests over the services that they use. No weight was fitted on them."""
    [toolbench] = load_sets(data / "scale" / "toolbench")
    turns = tasks(toolbench)
    needed = {tool for turn in turns for tool in turn.tools}
    services = {tool["group"] for tool in toolbench.tools if tool["name"] in needed}
    return [tool for tool in toolbench.tools if tool["group"] in services], turns


def held_out_recall(data: Path) -> None:
    tools, turns = held_out(data)
    router = ToolRouter(tools)
    table(
        ["set", "tools", "recall@5", "recall@15"],
        [["toolbench", len(tools), *(recall(router, turns, k) for k in (5, 15))]],
    )


def diacritics(data: Path) -> None:
    def lose(name: str) -> list[object]:
        router, turns = ToolRouter(suite(data)[name].tools), tasks(suite(data)[name])
        accented = [turn for turn in turns if strip_diacritics(text := turn.messages[-1]["content"]) != text]
        plain = [
            replace(t, messages=json.loads(strip_diacritics(json.dumps(t.messages, ensure_ascii=False))))
            for t in accented
        ]
        before, after = recall(router, accented), recall(router, plain)
        return [name, len(accented), before, after, before - after]

    table(["set", "turns", "with diacritics", "without", "lost"], map(lose, ["vi-shop", "vi-live"]))


def small_talk_shares(data: Path) -> list[float]:
    def split(name: str, label: str) -> list[str]:
        found = (row for row in rows(data / "smalltalk" / f"{name}.jsonl.gz") if row["split"] == "test")
        return [
            row["text"] for row in found if row["label"] == label and row["intent"] not in ("tell_joke", "fun_fact")
        ]

    def skipped(router: ToolRouter, conversations: Iterable[object]) -> list[bool]:
        return [router.step(conversation).small_talk for conversation in conversations]

    bundled = ToolRouter(BUNDLED)
    routers = {name: ToolRouter(eval_set.tools) for name, eval_set in suite(data).items()}
    closings = [turn.messages for turn in suite(data)["sgd"].turns if not turn.tools]
    in_suite = [
        no
        for name, s in suite(data).items()
        for no in skipped(routers[name], (t.messages for t in tasks(s, len(s.turns))))
    ]
    texts = [text for name in ("clinc150", "massive", "vi-chat") for text in split(name, "task")]
    in_splits = skipped(bundled, texts)
    caught = [skipped(bundled, split(name, "smalltalk")) for name in ("clinc150", "vi-chat")]
    return [
        100 * fmean(flags)
        for flags in (*caught, skipped(routers["sgd"], closings), in_suite, in_splits, in_suite + in_splits)
    ]


def small_talk(data: Path) -> None:
    names = ["CLINC small talk", "vi-chat small talk", "sgd closings", "suite tasks", "test splits' tasks", "all tasks"]
    table(["turns", "left with no tools, %"], zip(names, (f"{s:.2f}" for s in small_talk_shares(data)), strict=True))


def learning(data: Path) -> None:
    toole, usage = suite(data)["toole"], defaultdict(list)
    for row in rows(data / "eval" / "toole" / "usage.jsonl"):
        usage[row["tools"][0]].append(row)
    router, names = ToolRouter(toole.tools), sorted(usage)
    halves = [[turn for turn in toole.turns if turn.tools[0] in half] for half in (names[::2], names[1::2])]

    def teach(label: str, taught: list[str], count: int) -> list[object]:
        router.forget()
        for row in (row for name in taught for row in usage[name][:count]):
            router.learn(row["messages"], row["tools"])
        return [label, *(recall(router, turns) for turns in (toole.turns, *halves))]

    lessons = [
        ("nothing", [], 0),
        ("5 a tool", names, 5),
        ("20 a tool", names, 20),
        ("5 a tool, half A only", names[::2], 5),
    ]
    table(["taught", "recall@15", "half A", "half B"], (teach(*lesson) for lesson in lessons))


def stability(data: Path) -> None:
    sgd = suite(data)["sgd"]
    router = ToolRouter(sgd.tools)

    same = defaultdict(list)
    for turn in sgd.turns:
        if asked := [at for at, message in enumerate(turn.messages[:-1]) if message["role"] == "user"]:
            before, now = router.select(turn.messages[: asked[-1] + 1]), router.select(turn.messages)
            same[bool(turn.tools)].append(before.names == now.names)
    shares = [100 * fmean(flags) for flags in (same[True], same[True] + same[False])]
    table(["same list, follow-ups", "with closing turns too"], [shares])


PARTS: dict[str, Callable[[Path], None]] = {
    part.__name__: part for part in (small_talk, diacritics, stability, learning, held_out_recall)
}


if __name__ == "__main__":
    run_parts(PARTS, __doc__)
