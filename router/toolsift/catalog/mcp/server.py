"""One server's entry in an MCP config."""

import os
import re
import shlex
import shutil
from io import StringIO
from pathlib import Path
from typing import Any, Self

from dotenv import dotenv_values
from mcp import StdioServerParameters
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, PrivateAttr, field_validator, model_validator

from toolsift.catalog.files import read_text
from toolsift.catalog.mcp.secrets import Secrets
from toolsift.catalog.mcp.switches import ToolFilter, plain_key
from toolsift.errors import CatalogError

PLACEHOLDER = re.compile(
    r"\$\{(?:(?P<kind>env|input|config|command|workspaceFolder):(?!-))?(?P<name>[\w/. -]+)(?::-(?P<default>[^}]*))?\}"
)


class _AnySpelling(BaseModel):
    """Clients write `clientId`, `client_id` and `CLIENT_ID`."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, alias_generator=plain_key)

    @model_validator(mode="before")
    @classmethod
    def _with_plain_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {plain_key(key): value for key, value in data.items() if value is not None}


class OAuthClient(_AnySpelling):
    client_id: str | None = None
    client_secret: str | None = Field(default=None, repr=False)
    scopes: str | list[str] | None = Field(default=None, validation_alias=AliasChoices("scopes", "scope"))
    callback_port: int | None = None
    redirect_uri: str | None = None


class ServerConfig(_AnySpelling):
    """As written: `${...}` placeholders are filled in only when the server is started."""

    name: str
    workspace: Path
    in_project: bool
    """Whether the config belongs to a project, in whose folder clients start its servers."""
    input_defaults: dict[str, str] = Field({}, repr=False)
    tool_filter: ToolFilter = ToolFilter()

    type: str = Field("", validation_alias=AliasChoices("type", "transport", "transporttype"))
    command: str | None = Field(None, repr=False)
    args: list[str] = Field([], repr=False)
    env: dict[str, str | bool | None] = Field({}, repr=False)
    env_file: str | None = None
    cwd: str | None = None
    sandbox_enabled: bool = False
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverurl", "httpurl"), repr=False)
    headers: dict[str, str] = Field({}, repr=False)
    headers_helper: str | None = Field(None, repr=False)
    oauth: OAuthClient | None = None
    auth: OAuthClient | None = None
    """Cursor's name for `oauth`."""
    _secrets: Secrets = PrivateAttr(default_factory=Secrets)

    @field_validator("oauth", "auth", mode="before")
    @classmethod
    def _only_objects_configure(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else None  # such as "auth": "oauth"

    @model_validator(mode="after")
    def _can_be_started(self) -> Self:
        if not (self.command or self.url) or (self.command and self.url and not self.type):
            raise ValueError("give either a command or a url")
        if self.sandbox_enabled:
            raise ValueError("it asks for a sandbox, which toolsift lacks. Run it in a container instead")
        return self

    @property
    def is_remote(self) -> bool:
        return bool(self.url) and not (self.command and self.type.lower() in ("stdio", "local"))

    @property
    def secrets(self) -> Secrets:
        return self._secrets

    @property
    def program(self) -> str:
        """The command's first word, which is safe to show."""
        return re.split(r"[=\s]", self._command_words()[0])[0]

    def expand(self, text: str) -> str:
        return PLACEHOLDER.sub(self._value, text)

    def process(self) -> StdioServerParameters:
        command, *args = (_with_home(self.expand(word)) for word in [*self._command_words(), *self.args])
        self.secrets.add_arguments(args)
        folder = self._folder([command, *args])
        if folder and not folder.is_dir():
            raise CatalogError(f"its cwd, {self.cwd or folder}, is not a folder")
        return StdioServerParameters(command=command, args=args, env=self.environment(), cwd=folder)

    def environment(self) -> dict[str, str]:
        """The variables that the config gives to the server's process."""
        values: dict[str, str | None] = {}
        if self.env_file:
            text = read_text(self.workspace / _with_home(self.expand(self.env_file)))
            values |= dotenv_values(stream=StringIO(text))
        for key, value in self.env.items():
            values[key] = str(value).lower() if isinstance(value, bool) else value and self.expand(value)
        given = {key: value for key, value in values.items() if value is not None}
        for key, value in given.items():
            self.secrets.add_setting(key, value)
        return given

    def _command_words(self) -> list[str]:
        """Cursor takes a whole command line. It is split before it is filled in, so a value stays one argument."""
        command = self.command or ""
        whole = _with_home(self.expand(command))
        if shutil.which(whole) or os.path.exists(self.workspace / whole):  # noqa: PTH110 - as in secrets.py
            return [command]
        return shlex.split(command, posix=os.name != "nt") or [command]

    def _folder(self, words: list[str]) -> Path | None:
        if self.cwd:
            return self.workspace / _with_home(self.expand(self.cwd))
        # A user's own list serves whichever project is open, so there "." must stay the folder that we run in.
        relative = [word for word in words if word.strip("./\\") and not Path(word).is_absolute()]
        beside = any(os.path.exists(self.workspace / word) for word in relative)  # noqa: PTH110
        return self.workspace if self.in_project or beside else None

    def _value(self, placeholder: re.Match[str]) -> str:
        kind, name, default = placeholder.groups()
        editor_values = {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "cwd"), self.workspace),
            "workspaceFolderBasename": self.workspace.name,
            "userHome": Path.home(),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        if kind == "workspaceFolder" or (kind is None and name in editor_values):
            return str(editor_values[kind or name])
        if kind in ("input", "config", "command"):  # an editor would ask for it, or look it up
            default = self.input_defaults.get(name, default)
            name = re.sub(r"\W", "_", name).upper()
        elif name == "CLAUDE_PROJECT_DIR" and default is None:
            default = str(self.workspace if self.in_project else Path.cwd())
        value = os.environ.get(name) if default is None else os.environ.get(name) or default
        if value is None:
            raise CatalogError(f"set the environment variable {name} to fill in {placeholder[0]}")
        self.secrets.add(value)
        return value


def _with_home(word: str) -> str:
    return str(Path.home()) + word[1:] if re.match(r"~(/|\\|$)", word) else word
