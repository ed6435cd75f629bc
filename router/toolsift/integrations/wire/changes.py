"""Which tools the model can call at each point of a history whose changes are inline."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from toolsift.integrations.binding import ToolChange
from toolsift.integrations.threads import SentTools


class InlineChange(NamedTuple):
    """Stands in the history until a request is composed, so that a fall back to a list only has to leave it out."""

    added: list[str]
    removed: list[str]
    defined: frozenset[str]
    """The tools that were defined before it."""
    replaces: bool = False
    """Whether nothing is known of what came before, so that `added` is the whole list."""


def change_to(names: Sequence[str], sent: SentTools) -> tuple[list[InlineChange], SentTools]:
    """The change, if any, that makes exactly these callable, and what has then been sent."""
    added = [name for name in names if name not in sent.callable]
    removed = [name for name in sent.callable if name not in names]
    changes = [InlineChange(added, removed, sent.defined)] if added or removed else []
    return changes, sent._replace(callable=tuple(names), defined=sent.defined.union(added))


def with_changes(
    items: list[Any], changes: Sequence[ToolChange], offset: int, place: Callable[[list[Any], int], int | None]
) -> tuple[list[Any], SentTools]:
    """`offset` counts what came before `items` in the conversation. `place` gives the nearest legal position."""
    names = changes[0].added if changes else []
    sent, spliced, start = SentTools.opening_with(names), [], 0
    for change in changes[1:]:
        names = [*(name for name in names if name not in change.removed), *change.added]
        if (position := place(items, change.position - offset)) is not None:
            made, sent = change_to(names, sent)
            spliced += [*items[start:position], *made]
            start = max(start, position)
    return [*spliced, *items[start:]], sent
