"""Messages of any provider or framework, reduced to what routing needs."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from toolsift.errors import ConversationError

MAX_MESSAGE_CHARACTERS = 10_000_000

_ROLES = {
    **dict.fromkeys(["user", "human", "HumanMessageChunk"], "user"),
    **dict.fromkeys(["assistant", "ai", "model", "AIMessageChunk"], "assistant"),
    **dict.fromkeys(["system", "developer", "SystemMessageChunk"], "system"),
    **dict.fromkeys(["tool", "function", "ToolMessageChunk", "FunctionMessageChunk"], "tool"),
}
_CALLS = ("tool_use", "tool_call", "function_call", "custom_tool_call")
_ATTACHMENTS = ("image", "audio", "video", "document", "file")


class Message(NamedTuple):
    role: str
    """`user` or `assistant`."""
    text: str
    calls: tuple[str, ...] = ()
    """The tools that an assistant message calls."""


def parse_conversation(conversation: Any) -> list[Message]:
    """Tool results and system prompts are left out: neither is the request."""
    if hasattr(conversation, "to_messages"):  # a LangChain prompt value
        conversation = conversation.to_messages()
    elif isinstance(conversation, str | Mapping) or hasattr(conversation, "content"):
        conversation = [conversation]
    if not isinstance(conversation, Sequence) or isinstance(conversation, bytes):
        raise ConversationError(f"A conversation is a string or a list of messages, not {reprlib.repr(conversation)}.")
    messages = []
    for position, raw in enumerate(conversation):
        try:
            messages.append(_parse_message(raw))
        except ConversationError as error:
            raise ConversationError(f"Message {position} ({reprlib.repr(raw)}) {error}.") from None
    kept = [message for message in messages if message and message.role != "system"]
    if any(message.role == "user" for message in kept):
        return kept
    # With no user, the instructions are the request.
    instructions = "\n".join(message.text for message in messages if message and message.role == "system")
    return [Message("user", instructions), *kept] if instructions else kept


def _get(item: Any, key: str) -> Any:
    if isinstance(item, dict | Mapping):
        return item.get(key)
    return getattr(item, "__dict__", {}).get(key)  # a pydantic model is slow to say that it lacks a field


def _parse_message(raw: Any) -> Message | None:
    if type(raw) is Message:
        return raw
    if type(raw) is dict and len(raw) == 2 and raw.get("role") in ("user", "assistant"):  # most of a long history
        text = raw.get("content")
        if type(text) is str and len(text) <= MAX_MESSAGE_CHARACTERS:
            return Message(raw["role"], text)
    if isinstance(raw, str):
        raw = {"role": "user", "content": raw}
    elif isinstance(raw, tuple | list) and len(raw) == 2:
        raw = {"role": raw[0], "content": raw[1]}
    speaker, kind = _get(raw, "role"), _get(raw, "type")
    if speaker is None and isinstance(kind, str) and kind not in _ROLES and kind != "message":
        # A Responses item: a call, or else its output, reasoning or the like.
        return Message("assistant", "", _called([raw])) if kind in _CALLS else None
    if speaker is None and isinstance(raw, Mapping) and list(raw) == ["id"]:  # a Responses item reference
        return None
    role = _ROLES.get(str(speaker).lower() if speaker else str(kind))
    if role is None:
        raise ConversationError("needs a role of user, assistant, system or tool")
    if role == "tool":
        return None
    content = _get(raw, "content")
    if content is None:
        content = _get(raw, "parts")
    if content is None and role == "user":
        raise ConversationError("has no content")
    blocks = [] if content is None else [content] if isinstance(content, str) else content
    if not isinstance(blocks, list | tuple):
        raise ConversationError("needs content that is text or a list of blocks")
    text = _text(blocks)
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise ConversationError(f"is longer than the limit of {MAX_MESSAGE_CHARACTERS:,} characters")
    if role == "assistant":
        calls = _get(raw, "tool_calls") or []
        if not isinstance(calls, list | tuple):
            raise ConversationError("needs tool_calls that are a list")
        inline = [block for block in blocks if _get(block, "type") in _CALLS or _get(block, "toolUse")]
        return Message(role, text, _called([*calls, *inline, _get(raw, "function_call")]))
    if text.strip() or isinstance(content, str):
        return Message(role, text)
    kinds = " ".join(_kind(block) for block in blocks)
    if "result" in kinds.lower() or "response" in kinds.lower():
        return None
    return Message(role, "".join(f"look at the attached {kind}. " for kind in _ATTACHMENTS if kind in kinds))


def _kind(block: Any) -> str:
    """Bedrock and Gemini blocks have no type, only a telling key."""
    return str(_get(block, "type") or (list(block) if isinstance(block, Mapping) else ""))


def _text(blocks: Sequence[Any]) -> str:
    texts = []
    for block in blocks:
        if not isinstance(block, str | Mapping) and not hasattr(block, "__dict__"):
            raise ConversationError(f"has {reprlib.repr(block)} where a content block belongs")
        text = block if isinstance(block, str) else _get(block, "text")
        if isinstance(text, str):
            texts.append(text)
        elif _get(block, "type") in ("text", "input_text"):
            raise ConversationError("has a text block without text")
    return "\n".join(texts)


def _called(calls: Sequence[Any]) -> tuple[str, ...]:
    details = (_get(call, "function") or _get(call, "custom") or _get(call, "toolUse") or call for call in calls)
    return tuple(dict.fromkeys(name for detail in details if isinstance(name := _get(detail, "name"), str)))
