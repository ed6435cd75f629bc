"""The tools of one model call, with recovery from a miss. Every integration goes through this."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from typing import Any

from toolsift.errors import SelectionError, StorageError
from toolsift.integrations.aliases import Aliases, aliases_of
from toolsift.router import ToolRouter
from toolsift.selection.permissions import Allow
from toolsift.selection.telemetry import observed
from toolsift.tools.spec import ToolSpec

logger = logging.getLogger("toolsift")

MAX_SEARCHES = 3
_FOUND_PER_SEARCH = 5
_AREAS_SHOWN = 25


class Binding:
    """Send `selection.tools`, and `search_tool` if there is one.

    When the model calls the search tool, reply with `search(arguments)` and send both again: they
    have changed. After `MAX_SEARCHES` there is no search tool. Building one and searching block.
    The model is shown `aliases.outward` of each name. With `respell_tools` off, `tools` keep theirs.
    """

    def __init__(
        self,
        router: ToolRouter,
        conversation: Any,
        *,
        tools: Iterable[Any] = (),
        allow: Allow = None,
        tool_choice: Any = None,
        recover: bool = True,
        respell_tools: bool = True,
    ) -> None:
        self._router, self._conversation, self.given = router, conversation, list(tools)
        self._allow, self.recover = allow, recover
        self._turn = turn = router.turn(conversation, allow=allow, tool_choice=tool_choice, tools=self.given)
        aliases = aliases_of(turn.catalog)
        if aliases and not respell_tools:
            given, rows = set(map(id, self.given)), turn.catalog.rows
            aliases = {name: alias for name, alias in aliases.items() if id(turn.view.tools[rows[name]]) not in given}
        self.aliases = Aliases(aliases)
        self.search_name = "search_tools"
        self.searches = 0
        self._found: list[str] = []
        self.offers_search = (
            recover
            and turn.available > router.max_tools > len(turn.pins) + 1
            and not (turn.small_talk or turn.choice.names or turn.choice.mode == "none")
        )
        self.avoid_name_collision(())
        self._select()

    @property
    def search_tool(self) -> dict[str, Any] | None:
        """A bare `{name, description, parameters}` dict. Models seldom search unless told what they may find."""
        if not self.offers_search:
            return None
        catalog, permitted = self._turn.catalog, self._turn.permitted
        areas = catalog.areas if permitted is None else Counter(compress(catalog.area_of, permitted))
        shown = ", ".join(area for area, _ in areas.most_common(_AREAS_SHOWN))
        query = {"query": {"type": "string", "description": "What the tool should do, in a few words."}}
        return {
            "name": self.search_name,
            "description": f"Find more tools when none of those offered fits the request. Areas include: {shown}.",
            "parameters": {"type": "object", "properties": query, "required": ["query"], "additionalProperties": False},
        }

    def avoid_name_collision(self, names: Collection[str]) -> None:
        """Rename the search tool if one of these, sent beside the routed tools, has its name."""
        while any(self.search_name in taken for taken in (names, self._turn.catalog.rows, self.aliases.real)):
            self.search_name = f"toolsift_{self.search_name}"

    def search(self, arguments: Any) -> str:
        """Bind what a search finds, and return the tool result that tells the model so."""
        self.searches += 1
        self.offers_search &= self.searches < MAX_SEARCHES
        query = arguments.get("query") if isinstance(arguments, dict) else None
        if not isinstance(query, str) or not query.strip():
            return 'Give a "query" that says what the tool should do.'
        names = [hit.name for hit in self._turn.search(query, _FOUND_PER_SEARCH)]
        self._found = names + self._found
        self._select()
        bound = [self.aliases.outward(name) for name in names if name in self.selection.names]
        return f"You can now call these tools: {', '.join(bound)}. If none fits, answer without one."

    def same_tools_as(self, earlier: Any) -> bool:
        """Whether an earlier conversation, under the same settings, got this very list."""
        then = self._router.turn(earlier, allow=self._allow, tools=self.given).select(self._cap)
        return (then.names, then.small_talk) == (self.selection.names, self.selection.small_talk)

    def spec(self, name: str) -> ToolSpec:
        return self._turn.catalog.specs[self._turn.catalog.rows[name]]

    def permitted_tool(self, name: str) -> Any | None:
        """The caller's object for a tool that may run, bound or not."""
        return self._turn.view.tools[self._turn.catalog.rows[name]] if self._turn.permits(name) else None

    def permits(self, name: str) -> bool:
        """Whether a call to this name, as the caller spells it, may reach the caller. It need not be in the catalog."""
        if name in self._turn.catalog.rows:
            return self._turn.permits(name)
        try:
            return self._turn.permissions.permits(name)
        except SelectionError:  # no answer can be had, as from an async test in the middle of a stream
            return False

    def forbids(self, name: str) -> bool:
        """Whether this is a catalog tool that `allow` does not permit."""
        return name in self._turn.catalog.rows and not self._turn.permits(name)

    def learn(self, called: Sequence[str]) -> None:
        """Learn from the calls in the model's reply. A store that is down does not cost the caller that reply."""
        if names := [name for name in called if self._turn.permits(name)]:
            try:
                self._router.learn(self._conversation, names, tools=self.given)
            except StorageError as error:
                logger.warning("Not learning from this call. %s", error)

    @property
    def _cap(self) -> int:
        return self._router.max_tools - self.offers_search

    def _select(self) -> None:
        self.selection = observed(lambda: self._turn.select(self._cap, self._found))
