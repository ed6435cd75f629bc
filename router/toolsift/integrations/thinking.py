"""Claude's thinking blocks, which are valid only after the same tools and messages that they first followed."""

from typing import Any, NamedTuple

from toolsift.integrations.values import field, parts

STALE_THINKING = "bound to a different conversation"
"""Claude's complaint about thinking that it signed under other tools."""
DROP_STALE = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
"""In `thinking`, with the beta below, this asks Claude to drop such thinking and not refuse it."""
DROP_STALE_BETA = "thinking-binding-controls-2026-08-01"


class TurnWithThinking(NamedTuple):
    first_thought: int
    """The position of its first message with thinking. The turn keeps the tools that this message saw."""
    end: int


def is_thought(block: Any) -> bool:
    return field(block, "type") in ("thinking", "redacted_thinking")


def thinks(message: Any) -> bool:
    return any(map(is_thought, parts(message)))


def turns_with_thinking(messages: list[Any]) -> list[TurnWithThinking]:
    turns, first = [], None
    for position, message in enumerate(messages):
        if first is None:
            first = position if thinks(message) else None
        elif field(message, "role") == "user" and all(field(part, "type") != "tool_result" for part in parts(message)):
            turns.append(TurnWithThinking(first, position))
            first = None
    return turns if first is None else [*turns, TurnWithThinking(first, len(messages))]


def without_thoughts(messages: list[Any], end: int) -> list[Any]:
    kept = []
    for message in messages[:end]:
        if not thinks(message):
            kept.append(message)
        elif content := [block for block in parts(message) if not is_thought(block)]:
            kept.append({"role": "assistant", "content": content})
    return [*kept, *messages[end:]]
