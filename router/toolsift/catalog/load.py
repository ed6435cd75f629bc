"""Gather tools from files, folders and Python modules into one catalog."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from toolsift.catalog.files import LINES, SUFFIXES, read_documents, suffix
from toolsift.errors import CatalogError
from toolsift.runtime.garbage import collector_paused
from toolsift.tools.builtins import ENVELOPES, SCHEMA_KEYS, builtin_name
from toolsift.tools.names import unique_names
from toolsift.tools.parameters import find_parameters
from toolsift.tools.spec import ToolSpec, fields_of, parse_tool

logger = logging.getLogger("toolsift")

MODULE = re.compile(r"(?P<module>[\w.]+|.+\.py):(?P<attribute>[\w.]+)")
# Keys under which requests, responses and saved listings keep their tools.
WRAPPERS = ("tools", "functions", "functionDeclarations", "function_declarations", "result", "raw")
KEYS = {key.lower(): key for key in ("name", "description", "group", "examples", "type", *SCHEMA_KEYS, *ENVELOPES)}
MAX_WRAPPING = 8
MAX_REPORTED = 10


class Entry(NamedTuple):
    tool: Any
    place: str
    spec: ToolSpec | None
    """`parse_tool(tool)`. None for a provider's own tool, which passes through untouched."""
    group: str
    renamable: bool = True

    @property
    def name(self) -> str | None:
        return self.spec.name if self.spec else None


def load_catalog(*sources: str | Path) -> list[Any]:
    """The tools in these files, folders and `module:attribute`s. Fetches nothing and starts no server."""
    return [entry.tool for entry in load_entries(*sources)]


@collector_paused()
def load_entries(*sources: str | Path) -> list[Entry]:
    """As `load_catalog`, with each tool's spec, so that nothing is parsed twice."""
    return settle_names(read_entries(*sources))


def read_entries(*sources: str | Path) -> list[Entry]:
    entries: list[Entry] = []
    files: dict[Path, bool] = {}  # whether the user named the file itself, and not just its folder
    for source in dict.fromkeys(sources):
        path = Path(os.path.expanduser(source))  # noqa: PTH111 - pathlib's raises on a name such as ~tools.json
        if isinstance(source, str) and (target := MODULE.fullmatch(source)) and not os.path.lexists(path):
            from toolsift.catalog.modules import import_tools

            for index, tool in enumerate(import_tools(target["module"], target["attribute"])):
                entries.append(entry_of(tool, f"{source}[{index}]", source, renamable=False))
        elif re.match(r"https?://", str(source)):
            raise CatalogError("A catalog is not fetched from a URL. Download it, and name the file.")
        elif source == "":  # as a path, it would be the whole working folder
            raise CatalogError("The name of a catalog is empty.")
        elif os.path.isdir(path):  # noqa: PTH112 - pathlib's raises on a name that is too long
            files |= {file: False for file in _files_in(path) if file not in files}
        else:
            files[path] = True
    return entries + _read_files(files)


def entry_of(tool: Any, place: str, group: str, *, renamable: bool = True) -> Entry:
    """Check one tool. A tool that is ours to rename also joins `group`, unless it names its own."""
    if kind := builtin_name(tool):
        parts = [part for part in (tool, *tool.values()) if isinstance(part, dict)]
        if any(part.keys() & {"description", *SCHEMA_KEYS} for part in parts) and kind != "tool_search":
            raise CatalogError(
                f"{place}: {tool.get('type', kind)!r} is not a kind of tool. "
                'Give it a "name", and "type": "function" or no type.'
            )
        return Entry(tool, place, None, group, renamable=False)
    if renamable and not (tool.get("group") or _holder(tool).get("group")):
        _holder(tool).pop("group", None)
        tool["group"] = group
    try:
        spec = parse_tool(tool)
    except CatalogError as error:
        raise CatalogError(f"{place}: {error}") from error
    if renamable and _put_schema_in_place(tool, spec):
        spec = parse_tool(tool)
    return Entry(tool, place, spec, spec.group or group, renamable)


def _holder(tool: dict[str, Any]) -> dict[str, Any]:
    """The dict that has the tool's name."""
    for key in ENVELOPES:
        if isinstance(inner := tool.get(key), dict):
            return inner
    return tool


def _put_schema_in_place(tool: dict[str, Any], spec: ToolSpec) -> bool:
    """Where and as a provider expects it. True if the tool had to change."""
    holder, schema = _holder(tool), spec.parameters
    in_place = "type" in schema and schema in map(holder.get, SCHEMA_KEYS)
    if in_place or not schema or "toolSpec" in tool:
        return False
    key, _ = find_parameters(fields_of(tool))
    if schema is tool:  # a bare JSON Schema
        schema = {name: tool.pop(name) for name in list(tool) if name not in ("description", "group")}
        tool["name"] = spec.name
    holder.pop(key, None)
    holder[key if key in SCHEMA_KEYS else "parameters"] = {"type": "object"} | schema
    return True


def settle_names(entries: list[Entry]) -> list[Entry]:
    """Make the names unique and portable. One name twice in a group is a mistake that no renaming mends."""
    seen: dict[tuple[str | None, str | None], Entry] = {}
    for entry in entries:
        first = seen.setdefault((entry.group if entry.renamable else None, entry.name), entry)
        if first is not entry and entry.name:
            raise CatalogError(
                f"Two tools are named {entry.name!r}: {first.place} and {entry.place}. Rename or remove one."
            )
    pairs = [(entry.group, entry.name) for entry in entries if entry.name and entry.renamable]
    names = iter(unique_names(pairs, [entry.name for entry in entries if entry.name and not entry.renamable]))
    return [_renamed(entry, next(names)) if entry.renamable else entry for entry in entries]


def _renamed(entry: Entry, name: str) -> Entry:
    tool, place, spec, group, _ = entry
    if spec is None or name == spec.name:
        return entry
    _holder(tool)["name"], tool["original_name"] = name, spec.own_name
    return Entry(tool, place, spec.renamed(name), group)


def _files_in(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise CatalogError(f"Cannot read {error.filename}: {error.strerror}") from error

    files = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if name[0] != "." and suffix(Path(name)) in SUFFIXES]
    if not files:
        raise CatalogError(f"{folder} holds no JSON, JSON lines or YAML file.")
    return sorted(files)


def _read_files(files: dict[Path, bool]) -> list[Entry]:
    paths = {os.path.realpath(path): path for path in files}
    parts: set[str] = set()  # files that an OpenAPI description takes `$ref`s from, which hold no tools
    results = {
        key: _read_file(path, group, parts, named=files[path])
        for (key, path), group in zip(paths.items(), _groups(list(paths.values())), strict=True)
    }
    kept = [result for key, result in results.items() if key not in parts or files[paths[key]]]
    if problems := [problem for _, problems in kept for problem in problems]:
        more = ["...and more."] if len(problems) > MAX_REPORTED else []
        raise CatalogError("\n".join(problems[:MAX_REPORTED] + more))
    return [entry for entries, _ in kept for entry in entries]


def _read_file(path: Path, group: str, parts: set[str], *, named: bool) -> tuple[list[Entry], list[str]]:
    entries, problems = [], []
    try:
        for place, tool, own_group in _tools_in(path, parts, named=named):
            try:
                if not isinstance(tool, dict):
                    raise CatalogError(f"{place}: expected a tool, not {tool!r:.40}.")
                entries.append(entry_of(_respelled(tool), place, own_group or group))
            except CatalogError as error:
                problems.append(str(error))
            if len(problems) > MAX_REPORTED:
                break
    except CatalogError as error:  # the rest of the file cannot be read
        problems.append(str(error))
    return entries, problems


def _respelled(tool: dict[str, Any]) -> dict[str, Any]:
    """Go and .NET write `Description`, which would otherwise be ignored as an unknown key."""
    for key in [key for key in tool if not key.islower()]:
        if (usual := KEYS.get(key.lower(), key)) not in tool:
            tool[usual] = tool.pop(key)
    if isinstance(inner := tool.get("function"), dict) and "function" not in inner:
        _respelled(inner)
    return tool


def _groups(paths: list[Path]) -> list[str]:
    """Each file's name, with as much of its path as tells it from the others."""
    spellings = [_spellings(Path(os.path.normpath(path.absolute()))) for path in paths]
    uses = Counter(spelling for options in spellings for spelling in options)
    return [next((name for name in options if uses[name] == 1), options[-1]) for options in spellings]


def _spellings(path: Path) -> list[str]:
    stem = Path(re.sub(r"(?i)\.gz$", "", path.name)).stem
    return list(dict.fromkeys([stem, f"{path.parent.name}/{stem}", path.name, str(path)]))


def _tools_in(path: Path, parts: set[str], *, named: bool) -> Iterator[tuple[str, Any, str | None]]:
    """(place, tool, the group that the file gives it) for everything in the file that should be a tool."""
    empty = True
    for place, document in read_documents(path):
        empty = False
        keys = document.keys() if isinstance(document, dict) and "name" not in document else set()
        if keys & {"openapi", "swagger"}:
            from toolsift.catalog.openapi import operations

            yield from ((where, tool, None) for where, tool in operations(document, path, parts))
        elif keys & {"mcpServers", "servers", "mcp"} and not keys & set(WRAPPERS):
            message = f"{path} is an MCP config. Its servers start only if you name it with --mcp-config."
            if named:
                raise CatalogError(message)
            logger.warning(message)
        elif keys and not keys & {"type", "title", "Name", *WRAPPERS, *ENVELOPES} and suffix(path) not in LINES:
            raise CatalogError(f'{place}: found no tools: expected a list, or a list under "tools".')
        else:
            yield from _unwrap(document, place, "", None, MAX_WRAPPING)
    if empty:
        raise CatalogError(f"{path} is empty.")


def _unwrap(value: Any, place: str, at: str, group: str | None, depth: int) -> Iterator[tuple[str, Any, str | None]]:
    if depth and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unwrap(item, place, f"{at}[{index}]", group, depth - 1)
    elif depth and (keys := _wrapper_keys(value)):
        # An OpenAI namespace, or a listing that says which server it is from.
        own = value.get("group") or value.get("name")
        for key in keys:
            inner = f"{at}.{key}" if at else key
            yield from _unwrap(value[key], place, inner, own if isinstance(own, str) else group, depth - 1)
    else:
        yield f"{place}, {at}" if at else place, value, group


def _wrapper_keys(value: Any) -> list[str]:
    if not isinstance(value, dict) or value.keys() & SCHEMA_KEYS:
        return []
    return [
        key for key in WRAPPERS if isinstance(value.get(key), dict | list) and (key == "tools" or "name" not in value)
    ]
