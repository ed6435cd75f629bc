"""Sets of runs: a log with the catalog that it is read against, and the ways that they lie on disk."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from toolsift.catalog.load import Entry, load_entries
from toolsift.errors import CatalogError
from toolsift.evaluation.logs.entries import is_log
from toolsift.evaluation.logs.reader import Log, Progress
from toolsift.evaluation.logs.run import LogError, Run
from toolsift.evaluation.logs.spool import RunSpool
from toolsift.evaluation.sets import TOOLS_FILES, TURNS_FILES, file_in, read_tools
from toolsift.ranking.entries import parse_tools
from toolsift.tools.builtins import builtin_name
from toolsift.tools.names import unique_names
from toolsift.tools.spec import ToolSpec

RUNS_FILES = ("runs.jsonl", "runs.jsonl.gz")
_LOG_FILES = ("*.jsonl", "*.jsonl.gz", "*.ndjson", "*.json", "*.json.gz")


@dataclass(frozen=True)
class RunSet:
    name: str
    tools: Sequence[Any]
    """Empty if each run brings its own."""
    runs: Sequence[Run] | RunSpool
    runs_in_log: int = 0
    unknown_calls: Counter[str] = field(default_factory=Counter)
    """By name, over the whole log: calls to tools that the catalog lacks. They are not scored."""
    skipped_lines: int = 0
    first_skipped: str = ""


class CatalogLog:
    """A log's runs, with each call spelled as the catalog spells it. With no catalog, runs keep their own tools."""

    def __init__(self, name: str, tools: Sequence[Any], paths: Sequence[Path], progress: Progress) -> None:
        self.name, self.tools, self.log = name, tools, Log(paths, progress)
        self.unknown_calls: Counter[str] = Counter()
        self._place = str(paths[0]) if len(paths) == 1 else name

    def __iter__(self) -> Iterator[Run]:
        """At the end, fails if no run called a known tool."""
        spellings, known_calls = _spellings(self.tools), 0
        logged: Sequence[Any] = ()
        own: Sequence[Any] = ()
        self.unknown_calls = Counter()
        for run in self.log:
            if not self.tools and run.tools is not logged:
                logged, own = run.tools, [tool for tool in run.tools if not builtin_name(tool)]
                try:
                    spellings = _spellings(own)
                except CatalogError as error:
                    raise CatalogError(f"{run.source}: {error}") from error
            for message in run.messages:
                for function in (call["function"] for call in message.get("tool_calls", ())):
                    if name := spellings.get(function["name"]):
                        function["name"], known_calls = name, known_calls + 1
                    else:
                        self.unknown_calls[function["name"]] += 1
            yield replace(run, tools=own)
        if not known_calls:
            raise LogError(self._why_empty(has_tools=bool(spellings)))

    def sample(self, limit: int | None) -> RunSet:
        """At most `limit` runs, drawn at random but the same each time."""
        total = len(self.log)
        chosen = range(total) if limit is None or total <= limit else {*random.Random(0).sample(range(total), limit)}
        runs = RunSpool(run for number, run in enumerate(self) if number in chosen)
        skipped = (self.log.skipped_lines, self.log.first_skipped)
        return RunSet(self.name, self.tools, runs, total, self.unknown_calls, *skipped)

    def _why_empty(self, *, has_tools: bool) -> str:
        if not len(self.log):
            skipped = f" {self.log.first_skipped} cannot be read." if self.log.skipped_lines else ""
            return f"{self._place} holds no conversation.{skipped} Spans have one only if message content is captured."
        if not self.unknown_calls:
            return f"No conversation in {self._place} has a tool call. Labelled turns need the key 'tools'."
        if not has_tools:
            return f"{self._place} does not define its tools. Name a catalog too."
        names = ", ".join(repr(name) for name, _ in self.unknown_calls.most_common(5))
        return f"The catalog has none of the tools that {self._place} calls, such as {names}."


def load_runs(*paths: str | Path, limit: int | None = None, progress: Progress = lambda *_: None) -> list[RunSet]:
    """Set folders, folders of sets, or any catalogs and then logs. `limit` is the most runs a set."""
    logs = [path for path in paths if holds_runs(path)]
    # A saved request can be either. Before another log, it is the catalog.
    logs = logs[1:] if len(logs) > 1 and logs[0] == paths[0] and Path(logs[0]).suffix == ".json" else logs
    if not paths or paths[-1] not in logs:
        raise LogError("Name a log of runs last, after any catalog.")
    catalog = load_entries(*(path for path in paths if path not in logs))
    return [log.sample(limit) for log in open_logs(logs, catalog, progress)]


def open_logs(paths: Sequence[str | Path], catalog: Sequence[Entry], progress: Progress) -> Iterator[CatalogLog]:
    """One for each set, and one for all the other files."""
    tools = [entry.tool for entry in catalog if entry.spec]
    files: list[Path] = []
    for path in dict.fromkeys(map(Path, paths)):
        if folders := _set_folders(path):
            for folder in folders:
                own = tools or read_tools(file_in(folder, TOOLS_FILES))
                yield CatalogLog(folder.resolve().name, own, [file_in(folder, RUNS_FILES)], progress)
        elif found := [path] if path.is_file() else list(_logs_in(path)):
            files += found
        else:
            raise LogError(f"{path} holds no log." if path.exists() else f"{path} does not exist.")
    if files:
        name = Path(paths[0]).resolve().name.split(".")[0] if len(paths) == 1 else "runs"
        yield CatalogLog(name or "runs", tools, files, progress)


def holds_runs(source: str | Path) -> bool:
    path = Path(source)
    if not path.is_dir():
        return is_log(path)
    if any(_has(folder, TURNS_FILES) for folder in (path, *path.glob("*/"))):
        return False
    return bool(_set_folders(path)) or any(_logs_in(path))


def _set_folders(path: Path) -> list[Path]:
    def is_set(folder: Path) -> bool:
        return _has(folder, RUNS_FILES) and _has(folder, TOOLS_FILES)

    return [path] if is_set(path) else sorted(filter(is_set, path.glob("*/")))


def _has(folder: Path, names: Sequence[str]) -> bool:
    return any((folder / name).is_file() for name in names)


def _logs_in(folder: Path) -> Iterator[Path]:
    return filter(is_log, sorted(path for pattern in _LOG_FILES for path in folder.rglob(pattern)))


def _spellings(tools: Sequence[Any]) -> dict[str, str]:
    """The catalog's name for each way in which a log may spell a tool, unless two tools share it."""
    specs = [spec for _, spec in parse_tools(tools)[0]]
    portable = unique_names([("", spec.name) for spec in specs], ())
    others = [(other, spec.name) for spec, alias in zip(specs, portable, strict=True) for other in _others(spec, alias)]
    uses = Counter(other for other, _ in others)
    return {other: name for other, name in others if uses[other] == 1} | {spec.name: spec.name for spec in specs}


def _others(spec: ToolSpec, alias: str) -> set[str]:
    """Claude Code calls an MCP server's tool `mcp__server__tool`."""
    return {alias, spec.own_name, f"mcp__{spec.name}", f"mcp__{spec.group}__{spec.own_name}"}
