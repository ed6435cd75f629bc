"""The ways in which MCP clients switch a server or a tool off. A switch that cannot be read is an error."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from toolsift.errors import CatalogError
from toolsift.tools.patterns import Spelling, ToolNames

# Keys are as `plain_key` spells them. In a server's entry:
_OFF_IF_TRUE = {"disabled", "disable", "isdisabled"}
_OFF_IF_FALSE = {"enabled", "enable", "isenabled", "active", "isactive"}
_KEPT_TOOLS = {"includetools", "enabledtools", "allowedtools", "tools.include", "toolfilter.include"}
# There, or beside the table of servers:
_DROPPED_TOOLS = {"excludetools", "disabledtools", "disallowedtools", "deniedtools", "blockedtools"}
_DROPPED_TOOLS |= {"tools.exclude", "toolfilter.exclude"}
# Beside the table of servers:
_KEPT_SERVERS = {"mcp.allowed", "allowmcpservers", "allowedmcpservers"}
_DROPPED_SERVERS = {"mcp.excluded", "excludemcpservers", "deniedmcpservers"}
_DROPPED_SERVERS |= {"disabledservers", "disabledmcpservers", "disabledmcpjsonservers"}

Settings = Sequence[dict[str, Any]]
"""The objects whose switches apply to every server: the config itself, and Claude Code's settings."""


@dataclass(frozen=True)
class ToolFilter:
    kept: tuple[tuple[str, ...], ...] = ()
    """A tool must be in each of these lists."""
    dropped: tuple[str, ...] = ()

    def keeps(self, server: str, tool: str) -> bool:
        if not (self.kept or self.dropped):
            return True
        names = ToolNames([Spelling(f"{server}__{tool}", tool)])
        # Each client qualifies a tool in its own way. To Claude Code, `mcp__server` is all of a server's tools.
        qualified = [f"mcp__{server}__{tool}", f"mcp__{server}", f"mcp_{server}_{tool}", f"{server}_{tool}"]
        aliases = ToolNames([Spelling(name, re.sub(r"[^\w-]", "_", name)) for name in qualified])
        dropped = any(names.find_broadly(pattern) or aliases.find(pattern) for pattern in self.dropped)
        return not dropped and all(any(map(names.find, patterns)) for patterns in self.kept)


def plain_key(key: str) -> str:
    return re.sub(r"[_-]", "", key.lower())


def is_off(entry: dict[str, Any]) -> bool:
    switches = _values(entry, _OFF_IF_TRUE | _OFF_IF_FALSE)
    return any(_flag(key, value) == (plain_key(key) in _OFF_IF_TRUE) for key, value in switches)


def is_excluded(name: str, entry: dict[str, Any], settings: Settings) -> bool:
    def is_named(rule: Any) -> bool:
        match rule:
            case str(listed) | {"serverName": str(listed)}:
                return listed.lower() == name.lower()
            case {"serverCommand": list(command)}:
                return command == [entry.get("command"), *(entry.get("args") or ())]
            case {"serverUrl": str(pattern)}:
                return fnmatchcase(str(entry.get("url")), pattern)
        raise CatalogError("a list of allowed or denied servers must hold their names")

    def verdicts(keys: set[str]) -> list[bool]:
        return [any(map(is_named, _listed(key, rules))) for part in settings for key, rules in _values(part, keys)]

    return any(verdicts(_DROPPED_SERVERS)) or not all(verdicts(_KEPT_SERVERS))


def tool_filter(entry: dict[str, Any], settings: Settings) -> ToolFilter:
    kept = [_names(key, value) for key, value in _values(entry, _KEPT_TOOLS)]
    dropped: list[str] = []
    for part in (entry, *settings):
        dropped += [name for key, value in _values(part, _DROPPED_TOOLS) for name in _names(key, value)]
        for key, rules in _values(part, {"permissions.deny"}):  # the other rules are for Claude Code's own tools
            dropped += [rule for rule in _names(key, rules) if rule.startswith(("mcp__", "*"))]
    for key, tools in _values(entry, {"tools"}):
        if isinstance(tools, dict):
            dropped += [name for name, on in tools.items() if on is False or (isinstance(on, dict) and is_off(on))]
        else:
            kept.append(_names(key, tools))
    return ToolFilter(tuple(kept), tuple(dropped))


def _values(part: dict[str, Any], keys: Collection[str]) -> Iterator[tuple[str, Any]]:
    """What is set under these keys, in any spelling. `a.b` is the key `b` of the object `a`."""
    for key, value in part.items():
        inner = [(f"{key}.{name}", item) for name, item in value.items()] if isinstance(value, dict) else []
        for path, item in [(key, value), *inner]:
            if item is not None and plain_key(path) in keys:
                yield path, item


def _flag(key: str, value: Any) -> bool:
    if (word := str(value).strip().lower()) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise CatalogError(f"{key} must be true or false")
    return word in ("true", "yes", "on", "1")


def _listed(key: str, value: Any) -> list[Any]:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    if not isinstance(value, list):
        raise CatalogError(f"{key} must be a list of names")
    return value


def _names(key: str, value: Any) -> tuple[str, ...]:
    names = _listed(key, value)
    if not all(isinstance(name, str) for name in names):
        raise CatalogError(f"{key} must be a list of names")
    return tuple(name.partition("(")[0].strip() for name in names)  # Gemini CLI takes `tool(arguments)` for `tool`
