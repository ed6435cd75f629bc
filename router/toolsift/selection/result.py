"""What a route returns."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Hit:
    name: str
    score: float
    """From 0 to 1: the ranking's confidence that the turn needs this tool."""
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    tools: list[Any]
    """The caller's own objects, in catalog order. Built-in tools come last."""
    names: list[str]
    hits: list[Hit]
    """The routed tools, best first."""
    small_talk: bool
    left_out: int
    """How many permitted tools are not bound."""
    tokens_saved: int
    """An estimate of the schema tokens spared, against binding the whole catalog."""
