"""A router's changing catalog, and the views of it that calls get."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import orjson

from toolsift.encoders.protocol import Encoder
from toolsift.errors import SelectionError
from toolsift.ranking.catalog import IndexedCatalog, IndexedTool, make_entries, parse_tools
from toolsift.ranking.scores import Ranker
from toolsift.runtime.cache import digest
from toolsift.runtime.locks import Lock
from toolsift.runtime.memo import Memo
from toolsift.storage.vectors import Progress, VectorStore, storage_errors
from toolsift.tools.builtins import builtin_name
from toolsift.tools.patterns import Spelling, ToolNames, check_known
from toolsift.tools.spec import ToolSpec
from toolsift_indexes import Sum, VectorIndex

_REMEMBERED_TOOLS = 20_000


class View(NamedTuple):
    ranker: Ranker
    tools: Sequence[Any]
    """This caller's objects, a row each."""
    builtins: Sequence[Any]


class _RankerCache:
    """A snapshot, and its ranker as of the last lesson."""

    def __init__(self, catalog: IndexedCatalog, tuned: bool) -> None:
        self.catalog, self._tuned = catalog, tuned
        self._ranker: Ranker | None = None

    def ranker(self, learned: dict[str, Sum]) -> Ranker:
        ranker = self._ranker
        if ranker is None or ranker.learned is not learned:
            ranker = self._ranker = Ranker(self.catalog, learned, tuned=self._tuned)
        return ranker


class CatalogState:
    def __init__(
        self, encoder: Encoder, index: VectorIndex | None, pins: Collection[str], progress: Progress | None
    ) -> None:
        self._index, self._pins, self._progress, self._tuned = index, pins, progress, encoder.tuned
        self._store = VectorStore(encoder, index)
        self._visitors_store = VectorStore(encoder, None)  # a request's tools stay out of the stored index
        self._shelf = _RankerCache(IndexedCatalog([], [], []), self._tuned)
        self._visits: Memo[_RankerCache] = Memo(_REMEMBERED_TOOLS, lambda shelf: len(shelf.catalog.names) + 20)
        self._changing = Lock()

    @property
    def catalog(self) -> IndexedCatalog:
        return self._shelf.catalog

    def replace(self, tools: Sequence[Any]) -> None:
        with self._changing:
            self._install(*parse_tools(tools))

    def change(self, *, added: Sequence[Any] = (), removed: Collection[str] = ()) -> None:
        with self._changing:
            catalog, gone = self.catalog, set(removed)
            check_known(gone - set(map(builtin_name, catalog.builtins)), catalog.rows, "remove")
            kept = {
                spec.name: (tool, spec)
                for tool, spec in zip(catalog.tools, catalog.specs, strict=True)
                if spec.name not in gone
            }
            routed, builtins = parse_tools(added, kept)
            self._install(routed, [tool for tool in catalog.builtins if builtin_name(tool) not in gone] + builtins)

    def prune(self) -> int:
        keys = {digest(text) for entry in self.catalog.entries for text in entry.texts}
        with storage_errors():
            return self._index.keep_only(keys) if self._index else 0

    def view(self, visitors: Sequence[Any], learned: dict[str, Sum]) -> View:
        """The catalog with a request's own tools, which no other request sees."""
        shelf = self._shelf
        own = shelf.catalog
        if not visitors:
            return View(shelf.ranker(learned), own.tools, own.builtins)
        shelf = self._visits.get((own, _fingerprint(visitors)), lambda: self._visit(own, visitors))
        # Equal tools share a snapshot, which holds their positions. Each caller gets its own objects.
        objects = [*own.tools, *visitors]
        builtins = [*own.builtins, *(tool for tool in visitors if builtin_name(tool))]
        return View(shelf.ranker(learned), [objects[position] for position in shelf.catalog.tools], builtins)

    def _visit(self, own: IndexedCatalog, visitors: Sequence[Any]) -> _RankerCache:
        routed, builtins = parse_tools(visitors)
        positions = [at for at, tool in enumerate(visitors, len(own.tools)) if not builtin_name(tool)]
        visiting = self._entries(own, [spec for _, spec in routed.values()], self._visitors_store)
        staying = [row for row, name in enumerate(own.names) if name not in routed]
        entries = [own.entries[row] for row in staying] + visiting
        return _RankerCache(IndexedCatalog(entries, staying + positions, [*own.builtins, *builtins]), self._tuned)

    def _install(self, routed: dict[str, tuple[Any, ToolSpec]], builtins: list[Any]) -> None:
        if routed and self._pins:  # with no tools of its own, a router gets them from each request
            spellings = [Spelling(spec.name, spec.own_name) for _, spec in routed.values()]
            names = ToolNames(spellings + [Spelling(name, name) for name in map(str, map(builtin_name, builtins))])
            for pin in self._pins:
                if not names.find(pin):
                    raise SelectionError(names.explain_miss(pin, "always_include"))
        entries = self._entries(self.catalog, [spec for _, spec in routed.values()], self._store)
        self._shelf = _RankerCache(
            IndexedCatalog(entries, [tool for tool, _ in routed.values()], builtins), self._tuned
        )
        self._visits.clear()

    def _entries(self, known: IndexedCatalog, specs: Sequence[ToolSpec], store: VectorStore) -> list[IndexedTool]:
        entries = {
            spec.name: known.entries[row]
            for spec in specs
            if (row := known.rows.get(spec.name)) is not None and known.specs[row] == spec
        }
        fresh = [spec for spec in specs if spec.name not in entries]
        made = make_entries(fresh, store, drop_stopwords=self._tuned, progress=self._progress)
        entries |= {entry.spec.name: entry for entry in made}
        return [entries[spec.name] for spec in specs]


class _Identity:
    """Equal only for the same object, which it keeps alive so that its id is not used again."""

    def __init__(self, tool: Any) -> None:
        self.tool = tool

    def __hash__(self) -> int:
        return id(self.tool)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.tool is self.tool


def _fingerprint(tools: Sequence[Any]) -> tuple[bytes, tuple[_Identity, ...]]:
    """Dicts count by content, and objects, which are slow to read, by identity, name and description."""
    objects: list[_Identity] = []

    def stand_in(tool: Any) -> list[str]:
        objects.append(_Identity(tool))
        return [str(getattr(tool, "name", "")), str(getattr(tool, "description", ""))]

    try:
        return orjson.dumps(tools, stand_in, orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS), tuple(objects)
    except orjson.JSONEncodeError:  # valid JSON that orjson refuses, or a fault that parsing will name
        return digest(repr(parse_tools(tools))).encode(), ()
