"""Edits to LangChain messages and their chunks, which hold each tool call in up to three places."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage

from toolsift.integrations.values import Json, without
from toolsift.integrations.wire import messages_splicer, responses_splicer
from toolsift.integrations.wire.chat_splicer import after_reasoning

M = TypeVar("M", bound=BaseMessage)

_CALL_FIELDS = ("tool_calls", "invalid_tool_calls", "tool_call_chunks")
_CALL_BLOCKS = (
    "tool_use",
    "input_json_delta",
    "function_call",
    "custom_tool_call",
    "tool_call",
    "tool_call_chunk",
    "invalid_tool_call",
)
_SETTLED_BLOCKS = ("server_tool_call", "server_tool_call_chunk", "image", "image_url", "audio", "video", "file")
_THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_SIGNATURES = "__gemini_function_call_thought_signatures__"


class CallEditor:
    """Renames tool calls, and drops those renamed to None. One editor follows one message through its chunks."""

    def __init__(self, rename: Callable[[str], str | None], *, drops_raw_calls: bool = False) -> None:
        """The provider's raw form of the calls, in `additional_kwargs`, goes whenever a call is edited, or always."""
        self._rename, self._drops_raw_calls = rename, drops_raw_calls
        self._dropped: set[tuple[str, Any]] = set()
        self._dropped_signature: str | None = None

    def __call__(self, message: M) -> M:
        if not isinstance(message, AIMessage):
            return message
        before = {field: getattr(message, field) for field in _CALL_FIELDS if hasattr(message, field)}
        if isinstance(message.content, list):
            before["content"] = message.content
        after: dict[str, Any] = {field: self._edit(field, entries) for field, entries in before.items()}
        raw = without(message.additional_kwargs, *_CALL_BLOCKS, *_CALL_FIELDS)
        if "tool_outputs" in raw:
            raw = raw | {"tool_outputs": self._edit("tool_outputs", raw["tool_outputs"])}
        if after == before and not (self._drops_raw_calls or self._dropped_signature):
            return message
        raw = self._resigned(raw, [call["id"] for call in after["tool_calls"]])
        if isinstance(message, AIMessageChunk) and not after["tool_call_chunks"]:
            after |= {"tool_calls": [], "invalid_tool_calls": []}  # parsed from the fragments that were dropped
        return message.model_copy(update=after | {"additional_kwargs": raw})

    def _resigned(self, raw: Json, kept_ids: list[str]) -> Json:
        """Gemini signs only the first of a reply's calls, so a dropped call's signature goes to the next one."""
        given = raw.get(_SIGNATURES, {})
        signatures = {call_id: given[call_id] for call_id in kept_ids if call_id in given}
        self._dropped_signature = self._dropped_signature or next(iter(without(given, *kept_ids).values()), None)
        if kept_ids and self._dropped_signature:
            signatures.setdefault(kept_ids[0], self._dropped_signature)
            self._dropped_signature = None
        return raw | {_SIGNATURES: signatures} if signatures else without(raw, _SIGNATURES)

    def _edit(self, field: str, entries: Sequence[Any]) -> list[Any]:
        kept = []
        for entry in entries:
            if field in ("content", "tool_outputs") and _kind(entry) not in _CALL_BLOCKS:
                kind = _unsettled_kind(entry)  # a `shell_call` names no tool, but is a call to `shell`
                if not kind.endswith("_call") or self._rename(kind.removesuffix("_call")):
                    kept.append(entry)
                continue
            # Only the first fragment of a streamed call has its name. The rest share its index.
            place = (field, entry.get("index"))
            if not entry.get("name"):
                if place not in self._dropped:
                    kept.append(entry)
            elif name := self._rename(entry["name"]):
                self._dropped.discard(place)
                kept.append(entry | {"name": name})
            else:
                self._dropped.add(place)
        return kept


def awaits_caller(reply: AIMessage) -> bool:
    """Whether it holds an item, other than a function call, that the caller may have to answer."""
    return any(map(_unsettled_kind, [*reply.content, *tool_outputs(reply)]))


def tool_outputs(reply: BaseMessage) -> list[Any]:
    """Where `output_version="v0"` keeps the items of OpenAI's built-in tools."""
    return list(reply.additional_kwargs.get("tool_outputs", ()))


def _unsettled_kind(block: Any) -> str:
    """Empty for a function call, and for what the provider has dealt with itself."""
    block = block["value"] if _kind(block) == "non_standard" else block
    if not _kind(block) or _kind(block) in (*_CALL_BLOCKS, *_THINKING_BLOCKS, *_SETTLED_BLOCKS):
        return ""
    return "" if messages_splicer.is_settled(block) or responses_splicer.is_settled(block) else str(_kind(block))


def joined(messages: Sequence[BaseMessage]) -> Any:
    """Their content, as that of one message."""
    contents: list[Any] = [message.content for message in messages]
    if all(isinstance(content, str) for content in contents):
        return "".join(contents)
    texts_as_blocks = ([{"type": "text", "text": c}] if isinstance(c, str) else c for c in contents if c)
    return [block for blocks in texts_as_blocks for block in blocks]


def joined_extras(messages: Sequence[BaseMessage]) -> Json:
    """The last one's `additional_kwargs`, after the items and the reasoning that the others keep there."""
    gathered: Json = {}
    for message in messages:
        for key, value in after_reasoning(message.additional_kwargs, [gathered]).items():
            if value and (isinstance(value, list) or key == "reasoning_content"):
                gathered[key] = gathered[key] + value if key in gathered else value
    return messages[-1].additional_kwargs | gathered


def is_answer(message: BaseMessage) -> bool:
    """Whether it holds more than reasoning and function calls."""
    return bool(without_thinking(message).content or tool_outputs(message))


def next_index(chunk: AIMessageChunk) -> int:
    blocks: Any = chunk.content
    return max((block["index"] + 1 for block in filter(_has_index, blocks)), default=0)


def shifted(chunk: AIMessageChunk, offset: int) -> AIMessageChunk:
    """Blocks with the same index are merged, and every response starts from 0."""
    update = {
        field: [entry | {"index": entry["index"] + offset} if _has_index(entry) else entry for entry in entries]
        for field in ("content", "tool_call_chunks")
        if isinstance(entries := getattr(chunk, field), list)
    }
    return chunk.model_copy(update=update)


def has_thinking(message: BaseMessage) -> bool:
    return isinstance(message.content, list) and any(_kind(block) in _THINKING_BLOCKS for block in message.content)


def without_thinking(message: BaseMessage) -> BaseMessage:
    if not has_thinking(message):
        return message
    return message.model_copy(update={"content": [b for b in message.content if _kind(b) not in _THINKING_BLOCKS]})


def _kind(block: Any) -> Any:
    return block.get("type") if isinstance(block, dict) else None


def _has_index(entry: Any) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("index"), int)
