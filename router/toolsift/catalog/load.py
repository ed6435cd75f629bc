"""Read catalog files."""

import gzip
from pathlib import Path
from typing import Any

import orjson


def load_catalog(*sources: str | Path) -> list[Any]:
    tools: list[Any] = []
    for path in map(Path, sources):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        lines = ".jsonl" in path.suffixes
        tools += [orjson.loads(line) for line in data.splitlines() if line] if lines else orjson.loads(data)
    return tools
