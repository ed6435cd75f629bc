"""A turn and a first route over 500 tools, against all-MiniLM-L6-v2 through sentence-transformers and numpy.

DATA holds eval/toole, which gives the turns and its tools, and eval/bfcl-live, which fills the catalog.
Both start warm: the model is on disk and the tools are embedded already.
"""

import statistics
from functools import partial
from pathlib import Path

import click
import measuring as m
import numpy as np

from toolsift import ToolRouter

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


def compare_conversations(tools: list[dict], turns: list[str], earlier: list[str]) -> None:
    """`earlier` are the 199 messages that each router has seen."""
    replies = dict(zip(turns, (f"Done. {turn}" for turn in reversed(turns)), strict=True))
    shapes = {
        "a first message": lambda turn: [turn],
        "message 200, after 199 that were seen": lambda turn: [*earlier, turn],
        "message 200, with the reply before it new too": lambda turn: [*earlier[:-1], replies[turn], turn],
    }

    def case(shape) -> m.Case:
        router = ToolRouter(tools)
        router.select(m.conversation([*earlier, "Go on."]))
        return lambda turn: partial(router.select, m.conversation(shape(turn)))

    times = m.medians_ms(turns, *map(case, shapes.values()))
    m.print_header("select", "median ms", "against a first message")
    for title, taken in zip(shapes, times, strict=True):
        m.print_row(title, taken, taken / times[0])


@click.command(help=__doc__)
@m.data_argument
@click.option("--tools", "count", default=500, show_default=True)
@click.option("--turns", default=500, show_default=True)
@click.option("--starts", default=3, show_default=True, help="How many new processes to time, for each.")
def main(data: Path, count: int, turns: int, starts: int) -> None:
    toole = m.read_set(data / "eval/toole")
    pooled = {tool["name"]: tool for tool in [*toole.tools, *m.read_set(data / "eval/bfcl-live").tools]}
    tools, requests = list(pooled.values())[:count], m.requests_of(toole)
    earlier, timed = requests[-199:], requests[:-199][:turns]
    m.print_cpu()
    with m.own_cache() as folder:
        compare(tools, timed, starts, folder)
        compare_conversations(tools, timed, earlier)


if __name__ == "__main__":
    main()
