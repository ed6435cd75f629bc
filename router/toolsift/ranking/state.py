"""A router's changing catalog, and the views of it that calls get."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import orjson

from toolsift.catalog.overlay import Overlay
from toolsift.encoders.offline import OfflineEncoder
from toolsift.encoders.protocol import Encoder
from toolsift.errors import ModelError
from toolsift.ranking.catalog import IndexedCatalog
from toolsift.ranking.entries import Embed, IndexedTool, make_entries, parse_tools
from toolsift.ranking.lessons import Lessons
from toolsift.ranking.scores import Ranker
from toolsift.runtime.cache import digest
from toolsift.runtime.faults import Faults
from toolsift.runtime.locks import Lock
from toolsift.runtime.memo import Memo
from toolsift.storage.vectors import Progress, VectorStore, storage_errors
from toolsift.tools.builtins import builtin_name
from toolsift.tools.patterns import Spelling, ToolNames, check_known
from toolsift.tools.spec import ToolSpec
from toolsift_indexes import VectorIndex

logger = logging.getLogger("toolsift")

_VISITORS_BYTES = 128 * 2**20
_BYTES_PER_TOOL = 4000  # in an index
_BYTES_PER_TOKEN = 40  # of a definition, as Python objects


class View(NamedTuple):
    ranker: Ranker
    own: Sequence[Any]
    visitors: Sequence[Any]
    positions: Sequence[int]
    """Of each row's tool, in `own` and then `visitors`. Callers with equal tools share an index, but no objects."""
    builtins: Sequence[Any]

    def tool(self, row: int) -> Any:
        position = self.positions[row]
        return self.own[position] if position < len(self.own) else self.visitors[position - len(self.own)]


class _Indexed:
    """An indexed catalog, and its ranker as of the last lesson."""

    def __init__(self, catalog: IndexedCatalog, positions: Sequence[int], size: int = 0) -> None:
        self.catalog, self.positions, self.size = catalog, positions, size
        self._ranker: Ranker | None = None

    def ranker(self, lessons: Lessons, *, tuned: bool) -> Ranker:
        ranker = self._ranker
        if ranker is None or ranker.lessons is not lessons:
            ranker = self._ranker = Ranker(self.catalog, lessons, tuned=tuned)
        return ranker


class Snapshot(NamedTuple):
    """The router's own catalog at one moment."""

    indexed: _Indexed
    tools: list[Any]
    builtins: list[Any]
    with_visitors: Memo[_Indexed]


class CatalogState:
    def __init__(
        self,
        encoder: Encoder,
        index: VectorIndex | None,
        pins: Collection[str],
        progress: Progress | None,
        faults: Faults,
        overlay: Overlay,
    ) -> None:
        self._overlay = overlay
        self._index, self._pins, self._tuned, self._faults = index, pins, encoder.tuned, faults
        self._embed = partial(VectorStore(encoder, index).vectors, progress=progress)
        self._embed_visitors = VectorStore(encoder, None).vectors  # a request's tools stay out of the stored index
        self._routed: dict[str, tuple[Any, IndexedTool]] = {}
        self._builtins: list[Any] = []
        self._snapshot: Snapshot | None = None
        self._in_use = False
        self._changing = Lock()

    @property
    def snapshot(self) -> Snapshot:
        self._in_use = True
        if snapshot := self._snapshot:
            return snapshot
        with self._changing:
            snapshot = self._snapshot = self._snapshot or self._take_snapshot()
            return snapshot

    def replace(self, tools: Sequence[Any]) -> None:
        with self._changing:
            parsed, builtins = parse_tools(tools)
            self._check_pins([spec for _, spec in parsed], builtins)
            if parsed and self._snapshot is None:  # not an error: a pattern may be for a request's own tools
                for warning in self._overlay.unmatched([spec for _, spec in parsed]):
                    logger.warning("%s", warning)
            self._routed, self._builtins = self._with_entries(parsed, self._embed), builtins
            self._snapshot = self._take_snapshot()

    def add(self, tools: Sequence[Any]) -> None:
        with self._changing:
            parsed, builtins = parse_tools(
                tools, lambda name: self._routed[name][1].spec if name in self._routed else None
            )
            if not self._routed:
                self._check_pins([spec for _, spec in parsed], [*self._builtins, *builtins])
            self._routed |= self._with_entries(parsed, self._embed)
            self._builtins += builtins
            self._changed()

    def remove(self, names: Collection[str]) -> None:
        with self._changing:
            gone = set(names)
            check_known(gone - set(map(builtin_name, self._builtins)), self._routed, "remove")
            builtins = [tool for tool in self._builtins if builtin_name(tool) not in gone]
            if self._pins:
                self._check_pins(
                    [entry.spec for name, (_, entry) in self._routed.items() if name not in gone], builtins
                )
            for name in gone:
                self._routed.pop(name, None)
            self._builtins = builtins
            self._changed()

    def prune(self) -> int:
        keys = {digest(text) for entry in self.snapshot.indexed.catalog.entries for text in entry.texts}
        with storage_errors():
            return self._index.keep_only(keys) if self._index else 0

    def view(self, visitors: Sequence[Any], lessons: Lessons) -> View:
        """The catalog with a request's own tools, which no other request sees."""
        indexed, tools, builtins, with_visitors = self.snapshot
        if visitors:
            own = indexed.catalog
            try:
                indexed = with_visitors.get(
                    _fingerprint(visitors), lambda: self._visit(own, visitors, self._embed_visitors)
                )
            except ModelError as error:
                self._faults.report("encoder", "Ranking by keywords until the encoder is back.", error)
                indexed = self._visit(own, visitors, OfflineEncoder(own.vectors.shape[1] or 1).embed_documents)
            builtins = [*builtins, *filter(builtin_name, visitors)]
        return View(indexed.ranker(lessons, tuned=self._tuned), tools, visitors, indexed.positions, builtins)

    def _changed(self) -> None:
        """A catalog in use is indexed now, so that routing does not wait. A run of changes is indexed once."""
        self._snapshot, self._in_use = self._take_snapshot() if self._in_use else None, False

    def _take_snapshot(self) -> Snapshot:
        catalog = IndexedCatalog([entry for _, entry in self._routed.values()])
        size = len(catalog.names)
        visits: Memo[_Indexed] = Memo(_VISITORS_BYTES + 3 * size * _BYTES_PER_TOOL, lambda indexed: indexed.size)
        return Snapshot(
            _Indexed(catalog, range(size)), [tool for tool, _ in self._routed.values()], [*self._builtins], visits
        )

    def _visit(self, own: IndexedCatalog, visitors: Sequence[Any], embed: Embed) -> _Indexed:
        visiting = {name: entry for name, (_, entry) in self._with_entries(parse_tools(visitors)[0], embed).items()}
        staying = [row for row, name in enumerate(own.names) if name not in visiting]
        positions = staying + [at for at, tool in enumerate(visitors, len(own.names)) if not builtin_name(tool)]
        strangers = {
            name: name in own.rows
            for name, entry in visiting.items()
            if name not in own.rows or own.specs[own.rows[name]].checksum != entry.spec.checksum
        }
        catalog = IndexedCatalog([*(own.entries[row] for row in staying), *visiting.values()], strangers)
        definitions = sum(entry.spec.tokens for entry in visiting.values()) * _BYTES_PER_TOKEN
        return _Indexed(catalog, positions, definitions + (len(positions) + 10) * _BYTES_PER_TOOL)

    def _with_entries(self, parsed: Sequence[tuple[Any, ToolSpec]], embed: Embed) -> dict[str, tuple[Any, IndexedTool]]:
        """Only what the router does not hold already is embedded."""
        ranked = self._overlay.apply([spec for _, spec in parsed])
        # An overlay's description is for ranking. The spec's is what integrations send.
        specs = {
            own.name: own if overlaid is own else replace(overlaid, description=own.description)
            for (_, own), overlaid in zip(parsed, ranked, strict=True)
        }
        known = {
            name: held[1] for name, spec in specs.items() if (held := self._routed.get(name)) and held[1].spec == spec
        }
        made = make_entries([spec for spec in ranked if spec.name not in known], embed, drop_stopwords=self._tuned)
        known |= {entry.spec.name: entry._replace(spec=specs[entry.spec.name]) for entry in made}
        return {spec.name: (tool, known[spec.name]) for tool, spec in parsed}

    def _check_pins(self, specs: Sequence[ToolSpec], builtins: Sequence[Any]) -> None:
        if not (specs and self._pins):  # with no tools of its own, a router gets them from each request
            return
        spellings = [Spelling(spec.name, spec.own_name) for spec in specs]
        names = ToolNames(spellings + [Spelling(name, name) for name in map(str, map(builtin_name, builtins))])
        names.check_matched(self._pins, "always_include")


class _Identity:
    """Equal only for the same object, which it keeps alive so that its id is not used again."""

    def __init__(self, tool: Any) -> None:
        self.tool = tool

    def __hash__(self) -> int:
        return id(self.tool)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.tool is self.tool


def _fingerprint(tools: Sequence[Any]) -> tuple[str, tuple[_Identity, ...]]:
    """Dicts count by content, and objects, which are slow to read, by identity, name and description."""
    objects: list[_Identity] = []

    def stand_in(tool: Any) -> list[str]:
        objects.append(_Identity(tool))
        return [str(getattr(tool, "name", "")), str(getattr(tool, "description", ""))]

    try:
        content = orjson.dumps(tools, stand_in, orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS)
    except orjson.JSONEncodeError:  # valid JSON that orjson refuses, or a fault that parsing will name
        return digest(repr(parse_tools(tools))), ()
    return digest(content), tuple(objects)
