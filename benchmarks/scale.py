"""Time, memory and recall on a very large catalog, and how time and memory grow beyond it.

DATA holds scale/toolbench. Each start is a new process that reads the tools and routes one turn.
"""

import itertools
import json
import random
import statistics
from functools import partial
from pathlib import Path

import click
import measuring as m
import numpy as np

from toolsift import ToolRouter
from toolsift.evaluation import EvalSet, Outcome

SMALL = 500

GROWN = """
import itertools, json, statistics, sys, time
import numpy as np
from toolsift import ToolRouter
from toolsift.encoders.protocol import unit

catalog, vectors, turns, timings = sys.argv[1:]
real, noise = itertools.cycle(np.load(vectors, mmap_mode="r")), np.random.default_rng(0).standard_normal
router = ToolRouter()
router.encoder.embed_documents = lambda texts: unit([v + 0.01 * noise(len(v)) for _, v in zip(texts, real)])
marks = [time.perf_counter()]
with open(catalog) as lines:
    router.sync(map(json.loads, lines))
for turn in json.loads(turns):
    router.select(turn)
    marks.append(time.perf_counter())
first, *others = np.diff(marks)
np.save(timings, [first, statistics.median(others)])
"""


def first_start(catalog: Path, turn: str, record: Path) -> m.Start:
    """It can be timed only once in a folder, so it is written down."""
    if record.exists():
        print("\nThe first start is that of the run which filled the kept folder.")
        return m.Start(*json.loads(record.read_text()))
    if (record.parent / "vectors").exists():
        raise click.ClickException(f"{record.parent} holds vectors, so a first start cannot be timed in it.")
    start = m.new_process(m.FIRST_ROUTE, catalog, turn)
    record.write_text(json.dumps(start))
    return start


def baseline_seconds(tools: list[dict], sample: int) -> float:
    """Of embedding alone: it is spared its imports, loading its model and reading the catalog."""
    model, texts = m.baseline_model(), list(map(m.baseline_text, random.Random(0).sample(tools, sample)))
    model.encode(texts[:32])
    return m.seconds(lambda: model.encode(texts)) * len(tools) / sample


def sooner(ours: float, theirs: float) -> str:
    return f"{theirs / ours:.2f}x as fast"


def report_real(found: EvalSet, turns: list[str], sample: int | None, folder: Path) -> None:
    tools = list(found.tools)
    catalog, sample = m.write_lines(folder / "tools.jsonl", tools), min(sample or len(tools), len(tools))
    first = first_start(catalog, turns[0], folder / f"first-start-{len(tools)}.json")
    warm = sorted(m.new_process(m.FIRST_ROUTE, catalog, turns[0]) for _ in range(3))[1]
    m.print_header(f"{len(tools):,} tools", "measured", "against", "which is", "ratio")
    m.print_row("warm start, s", warm.seconds, "the first start", first.seconds, sooner(warm.seconds, first.seconds))
    m.print_row("peak memory of a warm start, MB", warm.peak_mb, "the first start", first.peak_mb, "")

    router, small = ToolRouter(tools), ToolRouter(random.Random(0).sample(tools, min(SMALL, len(tools))))
    big_ms, small_ms = m.medians_ms(turns, lambda t: partial(router.select, t), lambda t: partial(small.select, t))
    cost = f"{big_ms / small_ms:.2f}x the cost"
    m.print_row(f"a new turn, median of {len(turns)}, ms", big_ms, f"{len(small.specs)} tools", small_ms, cost)
    for cap in (5, 15):
        outcomes = [Outcome(t, {cap: router.select(t.messages, max_tools=cap).names}, cap) for t in found.turns]
        recall = 100 * statistics.fmean(outcome.recall(cap) for outcome in outcomes)
        m.print_row(f"recall at {cap} on {len(outcomes)} turns, %", recall, "", "", "")

    theirs = baseline_seconds(tools, sample)
    scaled = f", scaled from a seeded sample of {sample:,} tools" if sample < len(tools) else ""
    title = f"all-MiniLM-L6-v2's embedding alone{scaled}"
    m.print_row("first start, which indexes, s", first.seconds, title, theirs, sooner(first.seconds, theirs))


def report_growth(tools: list[dict], turns: list[str], sizes: list[int], folder: Path) -> None:
    np.save(folder / "real.npy", ToolRouter(tools).vectors)
    print(
        "\nCopies of the real tools, under new names and groups. Each has a vector of its own, a real one with noise,"
    )
    print("so indexing is timed with all but the embedding. Turns go through the real model.")
    m.print_header("tools", "indexing, s", "per 1,000 tools", "a new turn, ms", "peak MB", "per 1,000 tools")
    for size in sizes:
        copies = (
            tool | {"name": f"v{copy}.{tool['name']}", "group": f"v{copy}.{tool.get('group')}"}
            for copy in itertools.count()
            for tool in tools
        )
        with m.own_cache() as scratch:  # the made-up vectors must reach no cache that stays
            catalog = m.write_lines(scratch / "tools.jsonl", itertools.islice(copies, size))
            peak = m.new_process(GROWN, catalog, folder / "real.npy", json.dumps(turns), scratch / "times.npy").peak_mb
            indexing, turn = np.load(scratch / "times.npy")
        m.print_row(f"{size:,}", indexing, indexing * 1000 / size, turn * 1000, peak, peak * 1000 / size)


@click.command(help=__doc__)
@m.data_argument
@m.keep_option
@click.option("--part", type=click.Choice(["real", "growth"]), help="Run only this part.")
@click.option("--baseline-sample", type=click.IntRange(1), help="Time the baseline on this many tools, and scale it.")
@click.option("--size", "sizes", multiple=True, default=[50_000, 100_000, 200_000, 400_000], show_default=True)
@click.option("--tools", "count", type=int, help="Use only this many of the real tools, for a quick trial.")
@click.option("--turns", type=int, help="Use only this many turns.")
def main(
    data: Path,
    keep: Path | None,
    part: str | None,
    baseline_sample: int | None,
    sizes: list[int],
    count: int | None,
    turns: int | None,
) -> None:
    whole = m.read_set(data / "scale/toolbench")
    found = EvalSet(whole.name, whole.tools[:count], whole.sample(turns or len(whole.turns)).turns)
    requests = m.requests_of(found)
    m.print_cpu()
    with m.own_cache(keep) as folder:
        if part != "growth":
            report_real(found, requests, baseline_sample, folder)
        if part != "real":
            report_growth(list(found.tools), requests[:100], sizes, folder)


if __name__ == "__main__":
    main()
