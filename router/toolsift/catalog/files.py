"""Turn a JSON, JSON lines or YAML file into plain data, within limits."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from toolsift.errors import CatalogError

MAX_BYTES = 512 * 2**20
MAX_YAML_BYTES = 32 * 2**20  # parsing YAML takes far more time and memory than JSON
LINES = {".jsonl", ".ndjson"}
YAML = {".yaml", ".yml"}
SUFFIXES = {".json", *LINES, *YAML}
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}
_OTHER_FORMATS = {".csv", ".tsv", ".toml", ".xml", ".md", ".docx", ".pdf", ".zip", *WORKBOOKS}


def suffix(path: Path) -> str:
    """The suffix that names the format: `.json` for `tools.JSON.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    too_big = CatalogError(f"{path} is over the limit of {limit // 2**20} MB. Split it into several files.")
    try:
        if path.stat().st_size > limit:
            raise too_big
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise too_big
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CatalogError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise CatalogError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def read_documents(path: Path) -> Iterator[tuple[str, Any]]:
    """Each top-level value in the file, after its place: `tools.json`, or `tools.jsonl:3`."""
    if suffix(path) == ".py":
        raise CatalogError(f"{path} is Python. Say which of its names holds the tools, as in {path}:TOOLS")
    if suffix(path) in _OTHER_FORMATS:
        raise CatalogError(
            f"{path}: tools are not read from {suffix(path)} files. Write them as JSON, JSON lines or YAML, "
            'each with a "name", a "description" and "parameters".'
        )
    if suffix(path) in YAML:
        from toolsift.catalog.yaml_text import parse_yaml

        yield from parse_yaml(read_text(path, MAX_YAML_BYTES), str(path))
    elif suffix(path) in LINES:
        for number, line in enumerate(io.StringIO(read_text(path), newline=None), 1):
            if not line.isspace():
                yield f"{path}:{number}", _parse_json(line.rstrip(), path, number)
    elif (text := read_text(path)).strip():
        yield str(path), _parse_json(text, path, 1)


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise CatalogError(
            f"{path}:{first_line + error.lineno - 1}:{error.colno}: not valid "
            f"{'JSON lines' if suffix(path) in LINES else 'JSON'}: {error.msg}. "
            "(The file's suffix sets its format: .json, .jsonl or .yaml.)"
        ) from error
