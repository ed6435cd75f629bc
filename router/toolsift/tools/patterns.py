"""The one syntax in which users name tools: a name, or a glob such as `get_*` or `mcp__slack__*`."""

import re
import reprlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import translate
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from toolsift.errors import SelectionError

_WILDCARD = re.compile(r"[*?\[]")
_SEPARATOR = "__"  # between a server and its tool


class Spelling(NamedTuple):
    name: str
    """In the catalog."""
    own_name: str
    """As its author wrote it, before a loader respelled it or put a server in front."""


def name_list(names: Any) -> list[str]:
    """One name is not a list of letters, and a tool stands for its name."""
    if isinstance(names, Mapping) or not isinstance(names, Iterable):
        raise SelectionError(f"Expected a list of tool names, not {reprlib.repr(names)}.")
    given = [names] if isinstance(names, str) else names
    listed: list[Any] = [getattr(name, "name", getattr(name, "__name__", name)) for name in given]
    for name in listed:
        if not isinstance(name, str):
            raise SelectionError(f"Expected the name of a tool, not {reprlib.repr(name)}.")
    return list(dict.fromkeys(listed))


def is_glob(pattern: str) -> bool:
    return bool(_WILDCARD.search(pattern))


def check_known(names: Iterable[str], known: Collection[str], argument: str) -> None:
    for name in names:
        if name not in known:
            raise SelectionError(f"{argument} names {name!r}, which is not in the catalog.{_suggestion(name, known)}")


class ToolNames:
    """Finds the tools that a pattern names, as positions in `spellings`."""

    def __init__(self, spellings: Sequence[Spelling], *, ignore_case: bool = False) -> None:
        """A glob always ignores letter case. With `ignore_case`, so does a plain name."""
        self.spellings = spellings
        self._fold: Callable[[str], str] = str.lower if ignore_case else str
        self._search = lru_cache(256)(self._scan)

    def find(self, pattern: str) -> list[int]:
        """For what grants. The glob's last part must fit the tool's, so `read*` is not `readwise__delete`."""
        exact = self._rows.get(self._fold(pattern), [])
        return sorted({*exact, *self._search(pattern, False)}) if is_glob(pattern) else exact

    def find_broadly(self, pattern: str) -> list[int]:
        """For what forbids: the whole name or any tail of it may match, in any letter case."""
        return self._search(pattern, True)

    def check_matched(self, patterns: Iterable[str], argument: str) -> None:
        for pattern in patterns:
            if not self.find(pattern):
                raise SelectionError(self.explain_miss(pattern, argument))

    def explain_miss(self, pattern: str, argument: str) -> str:
        names = [name for name, _ in self.spellings]
        servers = {f"{name.rpartition(_SEPARATOR)[0]}{_SEPARATOR}*" for name in names if _SEPARATOR in name}
        hint = " Give each pattern by itself." if "," in pattern else _suggestion(pattern, [*names, *sorted(servers)])
        return f"{argument} names {pattern!r}, which matches no tool in the catalog.{hint}"

    @cached_property
    def _rows(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, spelling in enumerate(self.spellings):
            for name in set(map(self._fold, spelling)):
                rows[name].append(row)
        return dict(rows)

    def _scan(self, pattern: str, broadly: bool) -> list[int]:
        whole, last_part = _glob(pattern), _glob(pattern.rpartition(_SEPARATOR)[2])

        def grants(name: str) -> bool:
            return bool(last_part(name.rpartition(_SEPARATOR)[2]) and (_SEPARATOR not in pattern or whole(name)))

        def forbids(name: str) -> bool:
            parts = name.split(_SEPARATOR)
            tails = (_SEPARATOR.join(parts[start:]) for start in range(len(parts)))
            return any(whole(tail) or tail.lower() == pattern.lower() for tail in tails)

        matches = forbids if broadly else grants
        return [row for row, spelling in enumerate(self.spellings) if any(map(matches, set(spelling)))]


def _glob(pattern: str) -> Callable[[str], object]:
    return re.compile(translate(pattern), re.IGNORECASE).match


def _suggestion(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, known, 1, 0.5)
    return f" Did you mean {close[0]!r}?" if close else ""
