"""The tools of one model call, with recovery from a miss. Every integration goes through this."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from toolsift.errors import ModelError, SelectionError, StorageError
from toolsift.integrations.providers.aliases import Aliases
from toolsift.router import ToolRouter
from toolsift.selection import search
from toolsift.selection.lists import Mode
from toolsift.selection.permissions import Allow
from toolsift.selection.replay import Replay, Sent
from toolsift.selection.result import Selection
from toolsift.selection.search import ToolDirectory
from toolsift.selection.telemetry import observed
from toolsift.tools.spec import BYTES_PER_TOKEN, ToolSpec

MAX_SEARCHES = 3
_SEARCH_TOKENS = 100  # of its definition, without the directory


class ToolChange(NamedTuple):
    position: int
    """In the conversation: the change takes effect before this item."""
    added: list[str]
    removed: list[str]


class Binding:
    """Send `selection.tools`, and `search_tool` if there is one.

    When the model calls the search tool, reply with `search(arguments)` and send both again: they
    have changed. After `MAX_SEARCHES` there is no search tool. Reading `selection` and searching block.
    The model is shown `aliases.outward` of each name. With `respell_tools` off, `tools` keep theirs.
    `pins` are bound beside the router's. With `inline`, the caller sends `changes`.
    """

    def __init__(
        self,
        router: ToolRouter,
        conversation: Any,
        *,
        tools: Iterable[Any] = (),
        allow: Allow = None,
        tool_choice: Any = None,
        pins: Iterable[str] = (),
        recover: bool = True,
        respell_tools: bool = True,
        inline: bool = False,
    ) -> None:
        self._router, self.given, self.recover = router, list(tools), recover
        self._step = step = router.step(conversation, allow=allow, tool_choice=tool_choice, tools=self.given)
        self._catalog = catalog = step.catalog
        step.check_pins(router.max_tools)
        extra = [row for name in pins if step.permits(name) and (row := catalog.rows[name]) not in step.pins]
        step.pins += extra
        # What the request itself insists on raises the cap if it must, with room for a search and what that finds.
        self._cap = max(router.max_tools, len({*step.pins, *step.named}) + 2 * bool(extra))

        aliases = catalog.aliases
        if aliases and not respell_tools:
            own = len(step.view.own)
            aliases = {name: alias for name, alias in aliases.items() if step.view.positions[catalog.rows[name]] < own}
        self.aliases = Aliases(aliases)
        self.search_name, self.searches = search.SEARCH_NAME, 0
        self.avoid_name_collision(())
        self._found = search.Found([], [])
        self._whole = step.fits_whole(self._cap, router.max_tokens)
        self._can_search = (
            recover
            and not self._whole
            and self._cap > len(step.pins) + 1
            and self._cap > len({*step.pins, *step.named})
        )
        self._mode: Mode = "inline" if inline else "list" if self._can_search else "plain"

    @cached_property
    def selection(self) -> Selection:
        return observed(lambda: self._step.selection(self._rows, self._replay if self._rows else None))

    @property
    def offers_search(self) -> bool:
        if not self._can_search or self._step.choice.mode == "none":
            return False
        if self._mode == "inline":  # the top-level tools never change
            return self._replay.keeps_tools or bool(self._rows)
        return self.searches < MAX_SEARCHES and self._replay.keeps_tools and not self._step.named

    @property
    def search_tool(self) -> dict[str, Any] | None:
        """A bare `{name, description, parameters}` dict. Models seldom search unless told what they may find."""
        if not self.offers_search:
            return None
        bound = self._step.pins if self._mode == "inline" else self._rows
        return search.definition(self.search_name, self._directory.text(set(bound)))

    @cached_property
    def changes(self) -> list[ToolChange]:
        """The opening list, and each change to it up to this step. Searches in this step are not among them."""
        if not self._rows:
            return []
        sent, names = self._replay.sent, self._catalog.names
        lists = (
            [Sent(tuple(self._rows))]
            if self._whole
            else [*sent.earlier, sent._replace(rows=self._replay.before_search)]
        )
        return [
            ToolChange(
                new.position,
                [names[row] for row in sorted(set(new.rows) - set(old.rows))],
                [names[row] for row in sorted(set(old.rows) - set(new.rows))],
            )
            for old, new in pairwise([Sent(), *lists])
        ]

    def avoid_name_collision(self, names: Collection[str]) -> None:
        """Rename the search tool if one of these, sent beside the routed tools, has its name."""
        while any(self.search_name in taken for taken in (names, self._catalog.rows, self.aliases.real)):
            self.search_name = f"toolsift_{self.search_name}"

    def search(self, arguments: Any) -> str:
        """Bind what a search finds, and return the tool result that tells the model so."""
        self.searches += 1
        if not (queries := search.queries_of(arguments)):
            return search.NO_QUERY
        found = search.search(queries, self._step.reader) if self._step.available else self._found
        if not set(found.rows) <= set(self._rows) and not self._whole:
            self._found = search.Found([*found.rows, *self._found.rows], [*found.best, *self._found.best])
            self._replay.bind_found(*self._found)
            vars(self).pop("selection", None)
        bound = set(self._rows)
        return search.answer([self.aliases.outward(self._catalog.names[row]) for row in found.rows if row in bound])

    def spec(self, name: str) -> ToolSpec:
        return self._catalog.specs[self._catalog.rows[name]]

    def permitted_tool(self, name: str) -> Any | None:
        """The caller's object for a tool that may run, bound or not."""
        return self._step.view.tool(self._catalog.rows[name]) if self._step.permits(name) else None

    def permits(self, name: str) -> bool:
        """Whether a call to this name, as the caller spells it, may reach the caller. It need not be in the catalog."""
        if name in self._catalog.rows:
            return self._step.permits(name)
        try:
            return self._step.permissions.permits(name)
        except SelectionError:  # no answer can be had, as from an async test in the middle of a stream
            return False

    def forbids(self, name: str) -> bool:
        """Whether this is a catalog tool that `allow` does not permit."""
        return name in self._catalog.rows and not self._step.permits(name)

    def learn(self, called: Sequence[str]) -> None:
        """Learn from the calls in the model's reply. A store that is down does not cost the caller that reply."""
        if names := [name for name in called if self._step.permits(name)]:
            try:
                self._router.learn(self._step.messages, names, tools=self.given)
            except StorageError as error:
                self._router.learner.faults.report("index", "Not learning until the index is back.", error)
            except ModelError:  # reported when it failed
                pass

    @property
    def _rows(self) -> Sequence[int]:
        step = self._step
        if step.choice.mode == "none" or not step.available:
            return ()
        if not self._replay.keeps_tools:
            return step.pins
        return step.permitted_rows if self._whole else self._replay.sent.rows

    @cached_property
    def _replay(self) -> Replay:
        tools, tokens = self._cap, self._router.max_tokens
        if self._can_search:
            tools, tokens = tools - 1, tokens - self._directory.longest // BYTES_PER_TOKEN - _SEARCH_TOKENS
        return self._step.replay(self._mode, tools, tokens, stands_by_lists=True)

    @property
    def _directory(self) -> ToolDirectory:
        tokens = min(search.MAX_DIRECTORY_TOKENS, self._router.max_tokens // 5)
        return search.directory_of(self._step.reader, tokens * BYTES_PER_TOKEN)
