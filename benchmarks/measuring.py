"""What the benchmarks share. Memory and the CPU's name are read from /proc, so they need Linux."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from toolsift.evaluation import EvalSet, load_sets
from toolsift.runtime.cache import cache_folder

BASELINE = "sentence-transformers/all-MiniLM-L6-v2"
BLOCK, PAUSE_SECONDS = 50, 0.3

Case = Callable[[str], Callable[[], object]]
"""Prepares a turn, and returns what to time."""

data_argument = click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
keep_option = click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the tools' vectors in this folder, or reuse those that an earlier run kept.",
)

FIRST_ROUTE = """
import json, sys
from toolsift import ToolRouter
with open(sys.argv[1]) as lines:
    ToolRouter(map(json.loads, lines)).select(sys.argv[2])
"""


class Start(NamedTuple):
    seconds: float
    peak_mb: float


def run_parts(available: dict[str, Callable[[Path], None]], usage: str) -> None:
    """Run the parts that the command line names, or all of them."""

    @click.command(help=usage)
    @data_argument
    @click.argument("parts", nargs=-1, type=click.Choice(list(available)))
    def main(data: Path, parts: tuple[str, ...]) -> None:
        for part in parts or available:
            available[part](data)

    main()


def read_set(folder: Path) -> EvalSet:
    [found] = load_sets(folder)
    return found


def requests_of(found: EvalSet) -> list[str]:
    return list(dict.fromkeys(turn.messages[-1]["content"] for turn in found.turns))


def conversation(texts: Sequence[str]) -> list[dict]:
    """Messages that take turns, and end with the user's."""
    return [
        {"role": "user" if (len(texts) - at) % 2 else "assistant", "content": text} for at, text in enumerate(texts)
    ]


def write_lines(path: Path, rows: Iterable[dict]) -> Path:
    with path.open("w") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return path


def baseline_text(tool: dict) -> str:
    return f"{tool['name']}: {tool['description']} {' '.join(tool['parameters'].get('properties', ()))}"


def baseline_model():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(BASELINE, device="cpu")


@contextmanager
def own_cache(keep: Path | None = None) -> Iterator[Path]:
    """A cache folder for this process and its children, with the compiled model and none of the user's vectors."""
    new_process("from toolsift import ToolRouter; ToolRouter()")  # compiling here would leave torch in memory
    usual = cache_folder()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "models").exists():
            (folder / "models").symlink_to((usual / "models").resolve())
        os.environ["TOOLSIFT_CACHE_DIR"] = str(folder)
        try:
            yield folder
        finally:
            os.environ["TOOLSIFT_CACHE_DIR"] = str(usual)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians_ms(turns: Sequence[str], *cases: Case) -> list[float]:
    """Cases alternate in blocks, with a pause in which the threads of the last one stop spinning."""
    times = [[] for _ in cases]
    for start in range(0, len(turns), BLOCK):
        for case, taken in zip(cases, times, strict=True):
            time.sleep(PAUSE_SECONDS)
            taken += [seconds(case(turn)) for turn in turns[start : start + BLOCK]]
    return [1000 * statistics.median(taken) for taken in times]


def new_process(code: str, *arguments: object, **variables: str) -> Start:
    """From its launch to the end of `code`."""
    # Not getrusage, whose peak starts from the parent's size.
    report = "\nimport time; print(time.monotonic(), open('/proc/self/status').read())"
    command = [sys.executable, "-c", code + report, *map(str, arguments)]
    started = time.monotonic()
    output = subprocess.check_output(command, env=os.environ | variables, text=True)
    return Start(float(output.split()[0]) - started, memory_mb("VmHWM", output))


def memory_mb(field: str, status: str | None = None) -> float:
    """VmRSS is what is resident now, and VmHWM its peak."""
    return int(re.search(rf"{field}:\s*(\d+)", status or Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def print_cpu() -> None:
    name = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    print(f"CPU: {name[1] if name else os.uname().machine}, {len(os.sched_getaffinity(0))} cores")


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|" + "---|" * len(titles))
