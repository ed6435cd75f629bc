"""Read the MCP config of Claude Desktop, Claude Code, Cursor or VS Code. Reading starts nothing."""

import os
import re
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from toolsift.catalog.files import read_text
from toolsift.errors import CatalogError, missing_extra

MAX_CONFIG_BYTES = 2**20
PLACEHOLDER = re.compile(r"\$\{(?:(?P<kind>env|input):)?(?P<name>[\w/.-]+)(?::-(?P<default>[^}]*))?\}")


class ServerConfig(BaseModel):
    """One server, as written: `${...}` placeholders are filled in only when it is started."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    name: str
    workspace: Path
    type: str | None = Field(None, validation_alias=AliasChoices("type", "transport"))
    command: str | None = None
    args: list[str] = Field([], repr=False)
    env: dict[str, str | bool | None] = Field({}, repr=False)
    env_file: str | None = Field(None, validation_alias="envFile")
    cwd: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"), repr=False)
    headers: dict[str, str] = Field({}, repr=False)
    disabled: bool = False

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self

    def expand(self, text: str) -> str:
        return PLACEHOLDER.sub(self._value, text)

    def environment(self) -> dict[str, str]:
        """The variables that the config gives to the server's process."""
        values: dict[str, str | None] = {}
        if self.env_file:
            from io import StringIO

            from dotenv import dotenv_values

            values |= dotenv_values(stream=StringIO(read_text(self.workspace / self.expand(self.env_file))))
        for key, value in self.env.items():
            values[key] = str(value).lower() if isinstance(value, bool) else value and self.expand(value)
        return {key: value for key, value in values.items() if value is not None}

    def _value(self, placeholder: re.Match[str]) -> str:
        kind, name, default = placeholder.groups()
        editor_values = {
            "workspaceFolder": self.workspace,
            "workspaceFolderBasename": self.workspace.name,
            "userHome": Path.home(),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        if kind is None and name in editor_values:
            return str(editor_values[name])
        if kind == "input":  # an editor would prompt for it
            name = re.sub(r"\W", "_", name).upper()
        value = os.environ.get(name) if default is None else os.environ.get(name) or default
        if value is None:
            raise CatalogError(f"set the environment variable {name} to fill in {placeholder[0]}")
        return value


def server_table(document: Any) -> dict[str, Any] | None:
    """The servers by name, if `document` is an MCP config."""
    if not isinstance(document, dict):
        return None
    table = document.get("mcpServers", document.get("servers"))
    return table if isinstance(table, dict) else server_table(document.get("mcp"))


def read_config(path: str | Path) -> list[ServerConfig]:
    """The servers that the file lists, less those that it marks as disabled."""
    try:
        import json5  # editors allow comments and trailing commas
    except ImportError as error:
        raise missing_extra("mcp") from error
    path = Path(path).expanduser()
    text = read_text(path, MAX_CONFIG_BYTES)
    try:
        table = server_table(json5.loads(text, allow_duplicate_keys=False))
    except (ValueError, RecursionError) as error:
        raise CatalogError(f"{path}: not valid JSON: {str(error).replace('<string>:', 'line ')}") from error
    if table is None:
        raise CatalogError(f'{path} is not an MCP config: it has no "mcpServers" or "servers" object.')
    folder = path.absolute().parent
    workspace = folder.parent if folder.name in {".vscode", ".cursor"} else folder
    servers = [_server(path, name, entry, workspace) for name, entry in table.items()]
    return [server for server in servers if not server.disabled]


def _server(path: Path, name: str, entry: Any, workspace: Path) -> ServerConfig:
    if not isinstance(entry, dict):
        raise CatalogError(f"{path}: server {name!r} must be an object with a command or a url.")
    given = {key: value for key, value in entry.items() if value is not None}
    try:
        return ServerConfig.model_validate({**given, "name": name, "workspace": workspace})
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"][:2]), first["msg"].removeprefix("Value error, ")])
        # pydantic's own message quotes the entry, which may hold a key.
        raise CatalogError(f"{path}: server {name!r}: {problem}.") from None
