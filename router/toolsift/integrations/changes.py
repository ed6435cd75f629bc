"""Which tools the model can call at each point of a history whose changes are inline."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from toolsift.integrations.binding import Binding


class SentTools(NamedTuple):
    """The routed tools of a conversation, by name."""

    opening: tuple[str, ...]
    """In the top-level list."""
    callable: tuple[str, ...]
    defined: frozenset[str]
    """At the top or inline, callable or not."""
    given: Sequence[Any] = ()
    """The caller's own tools, if the provider takes them only with the first request."""

    @classmethod
    def opening_with(cls, names: Sequence[str]) -> "SentTools":
        return cls(tuple(names), tuple(names), frozenset(names))


class InlineChange(NamedTuple):
    """Stands in the history until a request is composed, so that a fall back to a list only has to leave it out."""

    added: list[str]
    removed: list[str]
    defined: frozenset[str]
    """The tools that were defined before it."""
    replaces: bool = False
    """Whether nothing is known of what came before, so that `added` is the whole list."""


def routed_names(binding: Binding) -> list[str]:
    """Without the built-in tools, which come last."""
    return binding.selection.names[: len(binding.selection.hits)]


def tool_lists(binding: Binding) -> Iterator[tuple[int, list[str]]]:
    """Each list that the conversation has had, after the position at which it took effect."""
    names: list[str] = []
    for change in binding.changes:
        names = [*(name for name in names if name not in change.removed), *change.added]
        yield change.position, names


def change_to(names: Sequence[str], sent: SentTools) -> tuple[list[InlineChange], SentTools]:
    """The change, if any, that makes exactly these callable, and what has then been sent."""
    added = [name for name in names if name not in sent.callable]
    removed = [name for name in sent.callable if name not in names]
    changes = [InlineChange(added, removed, sent.defined)] if added or removed else []
    return changes, sent._replace(callable=tuple(names), defined=sent.defined.union(added))


def with_changes(items: list[Any], lists: Iterable[tuple[int | None, list[str]]]) -> tuple[list[Any], SentTools]:
    """The first list is the opening one. Each other has its place in `items`, or None if the API gives it none."""
    (_, opening), *later = list(lists) or [(0, [])]
    sent, spliced, start = SentTools.opening_with(opening), [], 0
    for place, names in later:
        if place is not None:
            changes, sent = change_to(names, sent)
            spliced += [*items[start:place], *changes]
            start = max(start, place)
    return [*spliced, *items[start:]], sent
