"""One call's catalog, conversation and constraints, and the selection that follows from them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toolsift.errors import SelectionError
from toolsift.messages.conversation import Message
from toolsift.ranking.state import View
from toolsift.selection.cache import MessageCache
from toolsift.selection.constraints import check_cap, parse_choice
from toolsift.selection.permissions import Allow, Permissions
from toolsift.selection.result import Hit, Selection
from toolsift.selection.selector import Selector
from toolsift.tools.builtins import builtin_name
from toolsift_indexes import Vectors


class Step:
    def __init__(
        self,
        view: View,
        messages: list[Message],
        *,
        recent: MessageCache,
        allow: Allow,
        tool_choice: Any,
        pins: Sequence[str],
        skip_small_talk: bool,
    ) -> None:
        self.catalog, self.view, self._messages = view.ranker.catalog, view, messages
        self.choice = parse_choice(tool_choice, self.catalog)
        self.permissions = permissions = Permissions(allow)
        self.permitted = permissions.mask(self.catalog.tool_names) if permissions.restricted else None
        self.builtins = [*filter(None, map(permissions.permitted_builtin, view.builtins))]
        self.available = len(self.catalog.names) if self.permitted is None else int(self.permitted.sum())
        for name in self.choice.names:
            if not self.permits(name):
                raise SelectionError(f"tool_choice names {name!r}, which `allow` does not permit.")
        if self.choice.mode == "required" and not (self.available or self.builtins):
            raise SelectionError("tool_choice requires a call, but there is no permitted tool to call.")
        pinned = [self.catalog.names[row] for pin in pins for row in self.catalog.tool_names.find(pin)]
        self.pins = {name: "always included" for name in pinned if self.permits(name)}
        self.pins |= dict.fromkeys(self.choice.names, "named by tool_choice")
        self._selector = Selector(view.ranker, recent, self.permitted, messages)
        may_skip = skip_small_talk and self.choice.mode == "auto" and self.available > 0
        self.small_talk = may_skip and self._selector.is_small_talk()

    def permits(self, name: str) -> bool:
        row = self.catalog.rows.get(name)
        return row is not None and (self.permitted is None or bool(self.permitted[row]))

    def search(self, text: str, count: int) -> list[Hit]:
        return self._selector.search(text, count) if self.available else []

    def request_vector(self) -> Vectors | None:
        return self._selector.request_vector()

    def select(self, cap: int, found: Sequence[str] = ()) -> Selection:
        """`found` are what the model searched for: they come before the ranking's own picks."""
        check_cap(cap, self.pins)
        hits = {} if self.choice.mode == "none" or not self.available else self._choose(cap, found)
        rows = sorted(hits)
        builtins = [] if self.choice.mode == "none" else self.builtins
        return Selection(
            tools=[*(self.view.tools[row] for row in rows), *builtins],
            names=[*(self.catalog.names[row] for row in rows), *(str(builtin_name(tool)) for tool in builtins)],
            hits=sorted(hits.values(), key=lambda hit: -hit.score),
            small_talk=self.small_talk,
            left_out=self.available - len(rows),
            tokens_saved=self.catalog.tokens - sum(self.catalog.specs[row].tokens for row in rows),
        )

    def _choose(self, cap: int, found: Sequence[str]) -> dict[int, Hit]:
        ranked = {} if self.small_talk else self._selector.rank(cap)
        # In order of precedence. A call to a listed tool changes nothing, so a tool loop keeps its list.
        reasons = dict(self.pins)
        listed = [hit.name for hit in ranked.values() if hit.name not in reasons][: cap - len(reasons)]
        for name in found:
            reasons.setdefault(name, "found by search")
        for name in self._called():
            reasons.setdefault(name, "" if name in listed else "called in this turn")
        for name in listed:
            reasons.setdefault(name, "")
        if not self.small_talk and (self.available <= cap or (self.choice.mode == "required" and not reasons)):
            rows = range(self.available) if self.permitted is None else np.flatnonzero(self.permitted)
            for row in rows[:cap]:
                reasons.setdefault(self.catalog.names[row], "fits within the cap")
        hits = {}
        for name, reason in list(reasons.items())[:cap]:
            row = self.catalog.rows[name]
            hit = ranked.get(row) or Hit(name, 0.0, reason)
            hits[row] = replace(hit, reason=reason) if reason else hit
        return hits

    def _called(self) -> list[str]:
        """Since the user last spoke, newest first."""
        called: list[str] = []
        for message in reversed(self._messages):
            if message.role == "user":
                break
            called += filter(self.permits, message.calls)
        return called
