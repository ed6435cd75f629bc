"""`--allow`, `--deny` and `--always-include`, applied to the tools of the gateway's servers."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from toolsift.selection.permissions import Permissions
from toolsift.tools.names import portable_name
from toolsift.tools.patterns import Spelling, ToolNames


@dataclass(frozen=True, kw_only=True)
class Rules:
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    always_include: Sequence[str] = ()

    def permitted(self, names: "ServedNames") -> list[bool]:
        allowed = Permissions(self.allow or None).mask(names).reshape(-1, 2).any(axis=1)
        undenied = Permissions(deny=self.deny).mask(names).reshape(-1, 2).all(axis=1)
        return [bool(verdict) for verdict in np.logical_and(allowed, undenied)]

    def misses(self, every: "ServedNames", permitted: "ServedNames") -> dict[str, str]:
        """By pattern, why each deny rule or pin names nothing."""
        denials = {rule: why for rule in self.deny for why in Permissions(deny=[rule]).unmatched_denials(every)}
        return denials | {
            pin: f"--always-include names {pin!r}, which is not permitted."
            if every.find(pin)
            else permitted.explain_miss(pin, "--always-include")
            for pin in self.always_include
            if not permitted.find(pin)
        }

    def unmatched_grants(self, every: "ServedNames") -> list[str]:
        return Permissions(self.allow or None).unmatched_grants(every)


class ServedNames(ToolNames):
    """Two rows a tool, since it has three names: as it is served, its own, and its own after its server's."""

    def __init__(self, tools: Sequence[tuple[str, str, str]]) -> None:
        """Each tool is its served name, its server and its own name."""
        rows = [Spelling(name, other) for name, server, own in tools for other in (own, f"{server}__{own}")]
        super().__init__(rows, ignore_case=True)

    def served(self, pattern: str) -> list[str]:
        return list(dict.fromkeys(self.spellings[row].name for row in self.find(pattern)))


def may_be_for(pattern: str, server: str, listed: Sequence[str]) -> bool:
    """Whether the pattern could name a tool of `server`, whose tools are unknown, unlike those of `listed`."""
    pattern = pattern.lower()
    if "," in pattern or pattern in map(str.lower, listed):
        return False
    prefix, qualified, _ = pattern.partition("__")
    spellings = (server.lower(), portable_name(f"{server}__x").lower())
    return not qualified or any(fnmatchcase(name.partition("__")[0], prefix) for name in spellings)
