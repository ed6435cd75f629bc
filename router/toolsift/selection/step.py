"""One call's catalog, conversation and constraints, and the selection that follows from them."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from toolsift.errors import SelectionError
from toolsift.messages.conversation import Message
from toolsift.ranking.reader import Reader
from toolsift.ranking.scores import LOG_RANGE, MATCH
from toolsift.ranking.state import View
from toolsift.selection.constraints import check_pins, parse_choice
from toolsift.selection.lists import Mode, Room
from toolsift.selection.permissions import Permissions
from toolsift.selection.reasons import reason_in, reasons_for
from toolsift.selection.replay import Policy, Replay, StepCache
from toolsift.selection.result import Hit, Selection
from toolsift.selection.search import ranked
from toolsift.selection.smalltalk import needs_no_tools
from toolsift.tools.builtins import builtin_name


class Step:
    def __init__(
        self,
        view: View,
        messages: list[Message],
        end: int,
        *,
        reader: Reader,
        cache: StepCache,
        permissions: Permissions,
        tool_choice: Any,
        pins: Iterable[str],
        skip_small_talk: bool,
    ) -> None:
        """`end` is the length of the caller's conversation, in which one item may be several `messages`."""
        self.catalog, self.view, self.messages, self._end = view.ranker.catalog, view, messages, end
        self.reader, self._cache, self.permissions = reader, cache, permissions
        self.builtins = [*filter(None, map(permissions.permitted_builtin, view.builtins))]
        self.available = len(self.catalog.names) if reader.permitted is None else int(reader.permitted.sum())
        self.choice = parse_choice(tool_choice, self.catalog, view.builtins)
        for name in self.choice.names:
            if not self.permits(name):
                raise SelectionError(f"tool_choice names {name!r}, which `allow` does not permit.")
        if self.choice.mode == "required" and not (self.available or self.builtins):
            raise SelectionError("tool_choice requires a call, but there is no permitted tool to call.")
        pinned = dict.fromkeys(row for pin in pins for row in self.catalog.tool_names.find(pin))
        self.pins = [row for row in pinned if reader.permits(row)]
        self.named = [self.catalog.rows[name] for name in self.choice.names]
        self._skip_small_talk = skip_small_talk

    def permits(self, name: str) -> bool:
        row = self.catalog.rows.get(name)
        return row is not None and self.reader.permits(row)

    @cached_property
    def permitted_rows(self) -> Sequence[int]:
        return self.reader.permitted_rows()

    @cached_property
    def small_talk(self) -> bool:
        may_skip = self._skip_small_talk and self.choice.mode == "auto" and self.available > 0
        return may_skip and needs_no_tools(self.messages, len(self.messages), self.reader)

    def check_pins(self, max_tools: int) -> None:
        check_pins([self.catalog.names[row] for row in self.pins], max_tools, self.available)

    def fits_whole(self, max_tools: int, max_tokens: int) -> bool:
        return self.available <= max_tools and sum(self.catalog.sizes[row] for row in self.permitted_rows) <= max_tokens

    def replay(self, mode: Mode, max_tools: int, max_tokens: int, *, stands_by_lists: bool) -> Replay:
        room = Room(max_tools, max_tokens, self.catalog.sizes)
        policy = Policy(mode, room, tuple(self.pins), self._skip_small_talk, stands_by_lists)
        return Replay(self.messages, self._end, self.reader, self._cache, policy, self.choice)

    def select(self, max_tools: int, max_tokens: int) -> Selection:
        """For a caller that binds the list itself, and has no search to recover with."""
        self.check_pins(max_tools)
        if self.choice.mode == "none" or not self.available:
            return self.selection((), None)
        check_pins([self.catalog.names[row] for row in {*self.pins, *self.named}], max_tools, 0)
        replay = self.replay("plain", max_tools, max_tokens, stands_by_lists=False)
        if self.small_talk:
            return self.selection([*self.pins, *self.named], replay)
        whole = self.fits_whole(max_tools, max_tokens)
        return self.selection(self.permitted_rows if whole else replay.sent.rows, replay)

    def search(self, text: str, count: int) -> list[Hit]:
        if not self.available:
            return []
        scores = self.reader.read(text)[1]
        return [
            Hit(
                self.catalog.names[row],
                math.exp(LOG_RANGE * (scores.signals[MATCH, place] - 1)),
                reason_in(scores, row, place),
            )
            for row, place in zip(*ranked(scores, count), strict=True)
        ]

    def selection(self, bound: Iterable[int], replay: Replay | None) -> Selection:
        rows, names = sorted(set(bound)), self.catalog.names
        if self.choice.mode == "required" and not rows:  # nothing has been said, yet something must be called
            rows = [*self.permitted_rows[:1]]
        hits = []
        if replay and rows:
            given = dict.fromkeys(self.pins, "always included") | dict.fromkeys(self.named, "named by tool_choice")
            scores, reasons = replay.prediction.probabilities[rows].tolist(), reasons_for(replay.context, rows)
            given = dict.fromkeys(replay.sent.found, "found by search") | given
            hits = [
                Hit(names[row], score, given.get(row, why))
                for row, score, why in zip(rows, scores, reasons, strict=True)
            ]
        builtins = [] if self.choice.mode == "none" else self.builtins
        tokens = sum([self.catalog.sizes[row] for row in rows])
        return Selection(
            tools=[*map(self.view.tool, rows), *builtins],
            names=[*(names[row] for row in rows), *(str(builtin_name(tool)) for tool in builtins)],
            hits=sorted(hits, key=lambda hit: -hit.score),
            small_talk=self.small_talk,
            left_out=self.available - len(rows),
            tokens_sent=tokens,
            tokens_saved=self.catalog.tokens - tokens,
            degraded=self.reader.degraded,
        )
