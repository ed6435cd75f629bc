"""What routing bound, missed and cost, or in shadow would have, against binding every tool."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from cachetools import TTLCache

from toolsift.integrations.binding import Binding
from toolsift.integrations.values import dumps
from toolsift.messages.conversation import parse_conversation
from toolsift.router import ToolRouter
from toolsift.runtime.locks import Lock
from toolsift.selection.lists import CACHE_READ, CACHE_WRITE, tokens_of
from toolsift.tools.spec import BYTES_PER_TOKEN

_CACHE_SECONDS = 300
_CACHED_PREFIXES = 50_000
_MISSED_NAMES = 1000

Piece = tuple[Hashable, int]
"""A part of a prompt, and its tokens."""


@dataclass
class Counts:
    requests: int = 0
    tools_bound: int = 0
    tools_left_out: int = 0
    calls: int = 0
    missed_calls: int = 0
    """Calls to a tool that was not bound when the request began."""
    searches: int = 0
    cost_routed: float = 0.0
    """An estimate of the input, in plain tokens, with the prompt cache counted."""
    cost_all: float = 0.0
    """The same with every tool bound."""
    failures: int = 0
    """Requests that could not be counted."""
    missed: Counter[str] = field(default_factory=Counter)
    """By tool."""


class Tally:
    """Threads can share one."""

    _of_routers: ClassVar["WeakKeyDictionary[ToolRouter, Tally]"] = WeakKeyDictionary()

    def __init__(self, *, cache_read: float = CACHE_READ, cache_write: float = CACHE_WRITE) -> None:
        self._read, self._write = cache_read, cache_write
        self._counts, self._lock = Counts(), Lock()
        self._cached: TTLCache[int, bool] = TTLCache(_CACHED_PREFIXES, _CACHE_SECONDS)

    @classmethod
    def of(cls, router: ToolRouter) -> "Tally":
        """The one that everything in shadow on this router adds to."""
        return cls._of_routers.setdefault(router, cls())

    @property
    def counts(self) -> Counts:
        with self._lock:
            return replace(self._counts, missed=self._counts.missed.copy())

    def count_failure(self) -> None:
        with self._lock:
            self._counts.failures += 1

    def begin(self, binding: Binding, conversation: Any, *, inline: bool = False) -> "CountedRequest":
        """Before any search."""
        selection, search = binding.selection, binding.search_tool
        routed = [hit.name for hit in selection.hits]
        lists = [change.added for change in binding.changes] if inline else []
        opening, *added = [
            (frozenset(names), sum(binding.spec(name).tokens for name in names)) for names in lists or [routed]
        ]
        every = selection.tokens_saved + selection.tokens_sent
        tools = (opening[0], opening[1] + (len(dumps(search)) // BYTES_PER_TOKEN if search else 0))
        said = [(message[:3], tokens_of(message)) for message in parse_conversation(conversation)]
        return CountedRequest(self, binding, set(selection.names), [tools, *said], added, [(every, every), *said])

    def add(self, request: "CountedRequest", called: Iterable[str]) -> None:
        binding = request.binding
        known = [name for name in called if binding.permitted_tool(name) is not None]
        missed = [name for name in known if name not in request.bound]
        searches = binding.searches or int(bool(missed))
        with self._lock:
            counts = self._counts
            counts.requests += 1
            counts.tools_bound += len(binding.selection.hits)
            counts.tools_left_out += binding.selection.left_out
            counts.calls += len(known)
            counts.missed_calls += len(missed)
            counts.searches += searches
            counts.missed.update(
                name[:200] for name in missed if name in counts.missed or len(counts.missed) < _MISSED_NAMES
            )
            # A search reads the prompt again. The list that it changes is paid for by the next request.
            again = searches * self._read * sum(tokens for _, tokens in (*request.prompt, *request.added))
            additions = self._charge([(request.prompt[0][0], 0), *request.added])
            counts.cost_routed += self._charge(request.prompt) + additions + again
            counts.cost_all += self._charge(request.unrouted_prompt)

    def _charge(self, prompt: Sequence[Piece]) -> float:
        """As if the tools, the first message and the whole prompt were each marked for the cache."""
        prefix = total = cached = 0
        for number, piece in enumerate(prompt, 1):
            prefix, total = hash((prefix, piece)), total + piece[1]
            cached = total if prefix in self._cached else cached
            if number in (1, 2, len(prompt)):
                self._cached[prefix] = True
        return self._read * cached + self._write * (total - cached)


@dataclass
class CountedRequest:
    tally: Tally
    binding: Binding
    bound: set[str]
    prompt: list[Piece]
    added: Sequence[Piece]
    unrouted_prompt: list[Piece]

    def end(self, called: Iterable[str]) -> None:
        """With the names that the model's reply called."""
        self.tally.add(self, called)
