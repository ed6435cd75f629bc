"""A catalog as it stood at one moment, indexed. Threads share it freely, since it never changes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count

import numpy as np

from toolsift.ranking.bm25 import KeywordIndex
from toolsift.ranking.entries import NEEDS_ID, TRAITS, IndexedTool
from toolsift.ranking.vocabulary import Vocabulary
from toolsift.runtime.cache import digest
from toolsift.tools.groups import infer_groups
from toolsift.tools.names import PORTABLE, unique_names
from toolsift.tools.patterns import Spelling, ToolNames, check_known, is_glob

DEFINITION_MARK = " #"

_FIELD_WEIGHTS = (1.0, 1.0, 1.3)  # the name, the name with the description, and the parameters
_serials = count()


class IndexedCatalog:
    def __init__(self, entries: Sequence[IndexedTool], visitors: Mapping[str, bool] | None = None) -> None:
        """`visitors` are a request's own tools, each with whether it replaces another tool of that name."""
        self.serial, self._visitors = next(_serials), visitors or {}
        self.entries = entries
        self.specs = tuple(entry.spec for entry in entries)
        self.names = [spec.name for spec in self.specs]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.sizes = [spec.tokens for spec in self.specs]
        self.tokens = sum(self.sizes)
        self.vectors = np.array([entry.vector for entry in entries], np.float32, ndmin=2)[: len(entries)]
        self.lacks_vectors = bool(visitors) and not self.vectors[-len(self._visitors) :].any(axis=1).all()
        self.keywords = KeywordIndex([entry.fields for entry in entries], _FIELD_WEIGHTS)
        self.lower_rows = {name.lower(): row for name, row in self.rows.items()}
        self.example_sums = {row: entry.examples for row, entry in enumerate(entries) if entry.examples}
        self.vocabulary = Vocabulary([entry.words for entry in entries])
        self.traits = np.array([entry.traits for entry in entries], np.float32).reshape(-1, len(TRAITS)).T.copy()

        self.group_names = infer_groups(self.specs)
        numbers: dict[str | int, int] = {}  # a tool with no group is a group of one
        groups = [numbers.setdefault(group or row, len(numbers)) for row, group in enumerate(self.group_names)]
        self.groups = np.array(groups, np.intp)
        self.group_sizes = np.bincount(self.groups)[self.groups]
        self.lookups = (self.traits[TRAITS.index("list")] + self.traits[TRAITS.index("search")]) * (
            self.traits[NEEDS_ID] == 0
        )
        """1 for a tool that finds things without being given an id."""

    @cached_property
    def tool_names(self) -> ToolNames:
        return ToolNames([Spelling(spec.name, spec.own_name) for spec in self.specs])

    def resolve(self, name: str, argument: str) -> str:
        """The catalog's name for a tool that is given by that name or by its own."""
        if name not in self.rows and not is_glob(name) and len(rows := self.tool_names.find(name)) == 1:
            return self.names[rows[0]]
        check_known([name], self.rows, argument)
        return name

    @cached_property
    def aliases(self) -> dict[str, str]:
        """By name, for the names that providers reject. Every request and replica spells a tool alike."""
        rejected = [name for name in self.names if not PORTABLE.fullmatch(name)]
        spellings = unique_names([("", name) for name in rejected], self.rows.keys() - rejected)
        return dict(zip(rejected, spellings, strict=True))

    @cached_property
    def names_by_alias(self) -> dict[str, str]:
        return {alias: name for name, alias in self.aliases.items()}

    def lesson_key(self, name: str) -> str:
        """Two callers may bring different tools of one name, so a request's tool is known by its definition too."""
        if name not in self._visitors:
            return name
        spec = self.specs[self.rows[name]]
        return f"{name}{DEFINITION_MARK}{digest(repr((spec.description, spec.parameters)))[:16]}"

    @cached_property
    def lesson_rows(self) -> dict[str, int]:
        by_name = {name: row for name, row in self.rows.items() if not self._visitors.get(name)}
        return by_name | {self.lesson_key(name): self.rows[name] for name in self._visitors}
