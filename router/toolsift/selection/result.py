"""What a route returns."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Hit:
    name: str
    score: float
    """From 0 to 1: the probability that the model's next call is to this tool."""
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
    tokens_sent: int
    """An estimate of the tokens of the routed tools' schemas."""
    tokens_saved: int
    """The rest of the catalog's. It is not a saving in money: see docs/prompt-cache.md."""
    degraded: bool = False
    """Whether the encoder was down, so that keywords alone ranked the tools."""
