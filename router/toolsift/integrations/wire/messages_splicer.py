"""Replies of Anthropic's Messages."""

from collections.abc import Iterator

from toolsift.integrations.providers.thinking import is_thought
from toolsift.integrations.values import Call, Json, changed, parse_object, parts
from toolsift.integrations.wire.splicer import Splicer

# Blocks that the provider deals with itself, besides its tools' results. Any other kind may wait for the caller.
_SETTLED = {"text", "thinking", "redacted_thinking", "server_tool_use", "mcp_tool_use", "mcp_tool_listing"}
_SETTLED |= {"compaction", "container_upload", "fallback"}
_COUNTS = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class MessagesSplicer(Splicer):
    _blocks_shown = 0

    def calls(self, reply: Json) -> Iterator[tuple[Call, bool]]:
        for block in parts(reply):
            if block.get("type") == "tool_use":
                yield Call(block.get("id"), str(block.get("name") or ""), block.get("input")), self._hides(block)

    def needs_caller(self, reply: Json) -> bool:
        return not all(block.get("type") == "tool_use" or is_settled(block) for block in parts(reply))

    def conceal(self, reply: Json) -> Json:
        if not self.hidden and not self.earlier:
            return reply
        rounds = enumerate([*self.earlier, reply])
        content = [block for number, past in rounds for block in parts(past) if self._shows(block, later=number > 0)]
        return self._ended(reply | {"content": content})

    def iteration(self, usage: Json) -> Json:
        return {"type": "message", **{key: usage.get(key) or 0 for key in _COUNTS}}

    def _hides(self, block: Json) -> bool:
        if block.get("type") != "tool_use":
            return False
        if toolset := block.get("toolset_name"):
            return self.guard.hides_builtin(f"{toolset}_toolset")
        return self.guard.hides(str(block.get("name") or ""))

    def _shows(self, block: Json, *, later: bool) -> bool:
        """Thinking after a hidden round is bound to messages that the caller will never send back."""
        return not (later if is_thought(block) else self._hides(block))

    def _ended(self, holder: Json) -> Json:
        if self.hidden and not self.shown and holder.get("stop_reason") == "tool_use":
            holder = holder | {"stop_reason": "end_turn"}
        containers = [reply["container"] for reply in self.earlier if reply.get("container")]
        return holder | {"container": containers[-1]} if containers and not self.reply.get("container") else holder

    # Streams

    def begin_round(self) -> None:
        super().begin_round()
        self._blocks: dict[int | None, tuple[Json, int | None]] = {}
        """Each block, and its index among those that the caller sees."""

    def translate(self, event: Json) -> list[Json]:
        index = event.get("index")
        match event:
            case {"message": dict(message)}:
                self.reply = message | {"content": []}
                whole = [
                    {"type": f"content_block_{stage}", "index": at, **fields}
                    for at, block in enumerate(parts(message))
                    for stage, fields in (("start", {"content_block": block}), ("stop", {}))
                ]
                return [changed(event, message=changed(message, content=[]))] + [
                    shown for made in whole for shown in self.translate(made)
                ]
            case {"type": "message_delta", "delta": delta}:
                counted = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                self.reply |= delta | {"usage": (self.reply.get("usage") or {}) | counted}
                return [event]
            case {"content_block": block}:
                shows = self._shows(block, later=bool(self.earlier))
                self._blocks[index] = (dict(block), self._blocks_shown if shows else None)
                self.reply.setdefault("content", []).append(self._blocks[index][0])
                self._blocks_shown += shows
            case {"type": "content_block_delta", "delta": delta} if index in self._blocks:
                self._gather(self._blocks[index][0], delta)
            case {"type": "content_block_stop"} if index in self._blocks:
                pass
            case _:
                return [event]
        place = self._blocks[index][1]
        return [] if place is None else [changed(event, index=place)]

    def _gather(self, block: Json, delta: Json) -> None:
        for key, value in delta.items():
            if key == "citation":
                block["citations"] = [*(block.get("citations") or []), value]
            elif key not in ("type", "name") and isinstance(value, str):
                self.fragments.add(block, key, value)
            elif key not in ("type", "name") and value is not None:
                block[key] = value

    def flush(self) -> list[Json]:
        for block in parts(self.reply):
            if "partial_json" in block:
                block["input"] = parse_object(block.pop("partial_json")) or block.get("input") or {}
        return []

    def opens(self, event: Json) -> bool:
        return event.get("type") in ("message_start", "ping")

    def closes(self, event: Json) -> bool:
        return event.get("type") in ("message_delta", "message_stop")

    def close(self, event: Json) -> Json:
        return self.with_usage(changed(event, delta=self._ended(event["delta"]))) if "delta" in event else event


def is_settled(block: Json) -> bool:
    return block.get("type") in _SETTLED or str(block.get("type")).endswith("_tool_result")
