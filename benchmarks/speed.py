"""A turn and a first route over 500 tools, against all-MiniLM-L6-v2 through sentence-transformers and numpy.

DATA holds eval/toole, which gives the turns and its tools, and eval/bfcl-live, which fills the catalog.
The steps are the words and results in runs/eval/mcpmark.
Both start warm: the model is on disk and the tools are embedded already.
"""

import statistics
from functools import partial
from itertools import count, islice
from pathlib import Path

import click
import measuring as m
import numpy as np

from toolsift import ToolRouter
from toolsift.evaluation import load_runs

BASELINE_FIRST_ROUTE = f"""
import json, sys
import numpy as np
from sentence_transformers import SentenceTransformer
with open(sys.argv[1]) as lines:
    tools = list(map(json.loads, lines))
vector = SentenceTransformer({m.BASELINE!r}, device="cpu").encode(sys.argv[2])
[tools[row] for row in np.argsort(np.load(sys.argv[3]) @ vector)[-15:]]
"""


def compare(tools: list[dict], turns: list[str], starts: int, folder: Path) -> None:
    router, model = ToolRouter(tools), m.baseline_model()
    vectors = model.encode(list(map(m.baseline_text, tools)))

    def baseline(turn: str) -> list[dict]:
        return [tools[row] for row in np.argsort(vectors @ model.encode(turn, show_progress_bar=False))[-15:]]

    ours, theirs = m.medians_ms(turns, lambda turn: partial(router.select, turn), lambda turn: partial(baseline, turn))
    m.print_header(f"{len(tools)} tools", "toolsift", "all-MiniLM-L6-v2 and numpy", "ratio")
    m.print_row(f"a new turn, median of {len(turns):,}, ms", ours, theirs, theirs / ours)

    np.save(folder / "baseline.npy", vectors)
    arguments = (m.write_lines(folder / "tools.jsonl", tools), turns[0], folder / "baseline.npy")
    pairs = [
        [m.new_process(code, *arguments, HF_HUB_OFFLINE="1") for code in (m.FIRST_ROUTE, BASELINE_FIRST_ROUTE)]
        for _ in range(starts)
    ]
    for title, field in ((f"first route of a new process, median of {starts}, s", 0), ("its peak memory, MB", 1)):
        ours, theirs = (statistics.median(start[field] for start in side) for side in zip(*pairs, strict=True))
        m.print_row(title, ours, theirs, theirs / ours)


def compare_steps(tools: list[dict], turns: list[str], run: list[dict]) -> None:
    """Each timed step follows messages that the router has seen, with new words and a new result."""
    calls = [message for message in run if message.get("tool_calls") and message["content"]]
    results = [message for message in run if message["role"] == "tool"]

    def step(number: int) -> list[dict]:
        call = {"id": "call", "type": "function", "function": {"name": tools[number % 6]["name"], "arguments": "{}"}}
        said, result = calls[number % len(calls)]["content"], results[number % len(results)]
        return [{"role": "assistant", "content": f"{said} ({number})", "tool_calls": [call]}, result]

    def after(steps: int) -> m.Case:
        router, numbers = ToolRouter(tools), count(steps)
        seen = [run[0], *(message for number in range(steps - 1) for message in step(number))]
        router.select(seen)
        return lambda _: partial(router.select, [*seen, *step(next(numbers))])

    first = ToolRouter(tools)
    times = m.medians_ms(turns, lambda turn: partial(first.select, turn), after(5), after(200))
    m.print_header("select", "median ms", "against a first turn")
    for title, taken in zip(("a first turn", "step 5 of a run", "step 200"), times, strict=True):
        m.print_row(title, taken, taken / times[0])


@click.command(help=__doc__)
@m.data_argument
@click.option("--tools", "size", default=500, show_default=True)
@click.option("--turns", default=500, show_default=True)
@click.option("--starts", default=3, show_default=True, help="How many new processes to time, for each.")
def main(data: Path, size: int, turns: int, starts: int) -> None:
    toole = m.read_set(data / "eval/toole")
    pooled = {tool["name"]: tool for tool in [*toole.tools, *m.read_set(data / "eval/bfcl-live").tools]}
    tools, requests = list(pooled.values())[:size], m.requests_of(toole)
    timed, runs = requests[:turns], load_runs(data / "runs/eval/mcpmark")[0].runs
    m.print_cpu()
    with m.own_cache() as folder:
        compare(tools, timed, starts, folder)
        compare_steps(tools, timed, [message for run in islice(runs, 40) for message in run.messages])


if __name__ == "__main__":
    main()
