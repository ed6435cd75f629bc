"""Claude's thinking blocks, which are valid only after the same tools and messages that they first followed."""

from typing import Any

from toolsift.integrations.values import field, parts

STALE_THINKING = "bound to a different conversation"
"""Claude's complaint about thinking that it signed under other tools."""
DROP_STALE = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
"""In `thinking`, with the beta below, this asks Claude to drop such thinking and not refuse it."""
DROP_STALE_BETA = "thinking-binding-controls-2026-08-01"


def is_thought(block: Any) -> bool:
    return field(block, "type") in ("thinking", "redacted_thinking")


def thinks(message: Any) -> bool:
    return any(map(is_thought, parts(message)))


def without_thoughts(messages: list[Any]) -> list[Any]:
    kept = []
    for message in messages:
        if not thinks(message):
            kept.append(message)
        elif content := [block for block in parts(message) if not is_thought(block)]:
            kept.append({"role": "assistant", "content": content})
    return kept
