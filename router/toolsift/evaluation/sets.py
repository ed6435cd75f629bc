"""Sets: a catalog with turns labelled against it, and the ways that they lie on disk."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from toolsift.catalog import BUNDLED, load_catalog, parse_tool
from toolsift.catalog.files import read_documents
from toolsift.errors import CatalogError
from toolsift.evaluation.rows import LabelError
from toolsift.evaluation.turns import Turn, read_turns
from toolsift.tools.builtins import builtin_name

SAMPLE = Path(__file__).parents[1] / "data" / "sample" / "queries.jsonl"
TOOLS_FILES = ("tools.jsonl", "tools.jsonl.gz")
TURNS_FILES = ("queries.jsonl", "queries.jsonl.gz", "queries.csv")


@dataclass(frozen=True)
class EvalSet:
    name: str
    tools: Sequence[Any]
    turns: Sequence[Turn]

    def sample(self, limit: int) -> Self:
        """At most `limit` turns, drawn at random but the same on every run."""
        if len(self.turns) <= limit:
            return self
        return replace(self, turns=random.Random(0).sample(self.turns, limit))


def load_sets(*paths: str | Path) -> list[EvalSet]:
    """Set folders, folders of sets, or catalogs and then one file of turns. With none, the bundled sample."""
    if not paths:
        tools = load_catalog(BUNDLED)
        return [EvalSet("sample", tools, read_turns(SAMPLE, tools))]
    *catalogs, last = paths
    turns = Path(last)
    if not turns.exists():
        raise LabelError(f"{turns} does not exist.")
    if turns.is_dir():
        return [_folder_set(folder) for path in paths for folder in _set_folders(Path(path))]
    if not catalogs:
        raise LabelError(f"{turns} is not enough: give a catalog, then a file of labelled turns.")
    try:
        # A provider's own tools are never routed, so there is nothing to measure.
        tools = [tool for tool in load_catalog(*catalogs) if builtin_name(tool) is None]
    except CatalogError as error:
        raise CatalogError(f"{error}\nThe catalog comes first, and one file of labelled turns last.") from error
    return [EvalSet(turns.stem, tools, read_turns(turns, tools))]


def _set_folders(path: Path) -> list[Path]:
    def is_set(folder: Path) -> bool:
        return any((folder / name).is_file() for name in TOOLS_FILES + TURNS_FILES)

    folders = [path] if is_set(path) else sorted(filter(is_set, path.glob("*/")))
    if not folders:
        raise LabelError(f"{path} holds no set: expected tools.jsonl and queries.jsonl, or folders of them.")
    return folders


def _folder_set(folder: Path) -> EvalSet:
    tools = read_tools(file_in(folder, TOOLS_FILES))
    return EvalSet(folder.resolve().name, tools, read_turns(file_in(folder, TURNS_FILES), tools))


def read_tools(path: Path) -> list[Any]:
    """Not `load_catalog`, which rewrites names that providers refuse: a set is measured as published."""
    tools = {}
    for place, tool in read_documents(path):
        try:
            name = parse_tool(tool).name
        except CatalogError as error:
            raise CatalogError(f"{place}: {error}") from error
        if name in tools:
            raise CatalogError(f"{place}: a second tool named {name!r}.")
        tools[name] = tool
    if not tools:
        raise CatalogError(f"{path} holds no tools.")
    return list(tools.values())


def file_in(folder: Path, names: Sequence[str]) -> Path:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise LabelError(f"{folder} has no {names[0]}.")
