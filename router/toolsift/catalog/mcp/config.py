"""Read the MCP config of Claude Desktop, Claude Code, Cursor or VS Code. Reading starts nothing."""

import logging
from pathlib import Path
from typing import Any

import json5
from pydantic import ValidationError

from toolsift.catalog.files import read_documents, read_text
from toolsift.catalog.mcp.server import ServerConfig
from toolsift.catalog.mcp.switches import Settings, is_excluded, is_off, tool_filter
from toolsift.errors import CatalogError

logger = logging.getLogger("toolsift")

MAX_CONFIG_BYTES = 2**20
CLAUDE_STATE = ".claude.json"
CLAUDE_PROJECT = ".mcp.json"
EDITOR_FOLDERS = {".vscode", ".cursor"}

Json = dict[str, Any]


def read_config(path: str | Path, *, skip_broken: bool = False) -> list[ServerConfig]:
    """The servers that are switched on. With `skip_broken`, a malformed entry is a warning if another is sound."""
    path = Path(path).expanduser()
    document = _read(path)
    folder = path.absolute().parent
    workspace = folder.parent if folder.name in EDITOR_FOLDERS else folder
    in_project = workspace != Path.home() and (folder.name in EDITOR_FOLDERS or path.name == CLAUDE_PROJECT)
    table = _server_table(document)
    if table is None and not _projects(document):
        raise CatalogError(f'{path} is not an MCP config: it has no "mcpServers" or "servers" object.')
    settings = [document]
    if project := _chosen_project(path, document):
        workspace, in_project = project, project.is_dir()
        settings.append(_projects(document)[project])
        table = (table or {}) | (_server_table(settings[-1]) or {})
    if path.name in (CLAUDE_STATE, CLAUDE_PROJECT):
        settings += _claude_settings(workspace)

    shared = {"workspace": workspace, "in_project": in_project, "input_defaults": _input_defaults(document)}
    servers, problems = [], []
    for name, entry in (table or {}).items():
        try:
            servers += _enabled_server(name, entry, settings, shared)
        except CatalogError as error:
            problems.append(f"{path}: server {name!r}: {error}.")
    if problems and not (skip_broken and servers):
        raise CatalogError("\n".join(problems))
    for problem in problems:
        logger.warning("%s It is left out.", problem)
    return servers


def _read(path: Path) -> Json:
    if path.name == CLAUDE_STATE:  # plain JSON, and with its history often too long for json5
        document = next((document for _, document in read_documents(path)), None)
    else:
        text = read_text(path, MAX_CONFIG_BYTES)
        try:
            document = json5.loads(text, allow_duplicate_keys=False)  # editors allow comments and trailing commas
        except (ValueError, RecursionError) as error:
            raise CatalogError(f"{path}: not valid JSON: {str(error).replace('<string>:', 'line ')}") from None
    return _object(document)


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _holders(document: Json) -> list[Json]:
    """VS Code also takes its config under "mcp", in its settings or in a workspace file."""
    return [document, _object(document.get("mcp")), _object(_object(document.get("settings")).get("mcp"))]


def _server_table(document: Json) -> Json | None:
    tables = [holder.get(key) for holder in _holders(document) for key in ("servers", "mcpServers")]
    found = [table for table in tables if isinstance(table, dict)]
    return {name: entry for table in found for name, entry in table.items()} if found else None


def _input_defaults(document: Json) -> dict[str, str]:
    lists = [holder["inputs"] for holder in _holders(document) if isinstance(holder.get("inputs"), list)]
    inputs = [_object(item) for listed in lists for item in listed]
    return {str(item.get("id")): str(item["default"]) for item in inputs if item.get("default") is not None}


def _projects(document: Json) -> dict[Path, Json]:
    return {Path(folder): _object(project) for folder, project in _object(document.get("projects")).items()}


def _chosen_project(path: Path, document: Json) -> Path | None:
    """The project that we run in, as Claude Code chooses. Or else the only one, if the file has no other servers."""
    projects = _projects(document)
    by_real_path = {folder.resolve(): folder for folder in projects}
    for folder in (Path.cwd(), *Path.cwd().parents):
        if folder in by_real_path:
            return by_real_path[folder]
    serving = [folder for folder, project in projects.items() if _server_table(project)]
    if len(serving) == 1 and not _server_table(document):
        return serving[0]
    if serving:
        advice = f"{path} has servers for the projects {', '.join(map(str, serving))}. To use them, run in that folder."
        if not _server_table(document):
            raise CatalogError(advice)
        logger.warning("%s", advice)
    return None


def _claude_settings(project: Path) -> list[Json]:
    """Claude Code keeps its switches apart from its servers."""
    files = [Path.home() / ".claude/settings.json", project / ".claude/settings.json"]
    settings = [_read(file) for file in [*files, project / ".claude/settings.local.json"] if file.is_file()]
    if (state := Path.home() / CLAUDE_STATE).is_file():
        settings += [own for folder, own in _projects(_read(state)).items() if folder.resolve() == project.resolve()]
    return settings


def _enabled_server(name: str, entry: Any, settings: Settings, shared: Json) -> list[ServerConfig]:
    if not isinstance(entry, dict):
        raise CatalogError("it must be an object with a command or a url")
    if is_off(entry) or is_excluded(name, entry, settings):
        return []
    try:
        ours = shared | {"name": name, "tool_filter": tool_filter(entry, settings)}
        return [ServerConfig.model_validate({key: entry[key] for key in entry if key not in ours} | ours)]
    except ValidationError as error:
        first = error.errors()[0]
        # pydantic's own message quotes the entry, which may hold a key.
        problem = ": ".join([*map(str, first["loc"][:2]), first["msg"].removeprefix("Value error, ")])
        raise CatalogError(problem) from None
