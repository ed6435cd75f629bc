"""Messages of any provider or framework, reduced to what routing needs."""

import reprlib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from toolsift.errors import ConversationError

MAX_MESSAGES = 50_000
MAX_MESSAGE_CHARACTERS = 10_000_000

_ROLES = {
    **dict.fromkeys(["user", "human", "HumanMessageChunk"], "user"),
    **dict.fromkeys(["assistant", "ai", "model", "AIMessageChunk"], "assistant"),
    **dict.fromkeys(["system", "developer", "SystemMessageChunk"], "system"),
    **dict.fromkeys(["tool", "function", "ToolMessageChunk", "FunctionMessageChunk"], "tool"),
}
_CALLS = ("tool_use", "tool_call", "function_call", "custom_tool_call")
_CALL_KEYS = ("function", "custom", "toolUse", "functionCall", "function_call")
_RESULT_KEYS = ("toolResult", "functionResponse", "function_response")
_ATTACHMENTS = ("image", "audio", "video", "document", "file")


class Message(NamedTuple):
    role: str
    """`system`, `user`, `assistant` or `tool`."""
    text: str
    calls: tuple[str, ...] = ()
    """The tools that an assistant message calls."""
    position: int = 0
    """In the caller's list, where one item can hold several results and the user's words too."""


def parse_conversation(conversation: Any) -> list[Message]:
    messages: list[Message] = []
    for position, raw in enumerate(as_list(conversation)):
        try:
            if plain := type(raw) is dict and _parse_plain(raw, position):
                messages.append(plain)
            else:
                messages += _parse_item(raw, position)
        except ConversationError as error:
            raise ConversationError(f"Message {position} ({reprlib.repr(raw)}) {error}.") from None
    return messages


def split_steps(messages: Sequence[Message]) -> list[tuple[Message, ...]]:
    """What comes before each call of the model: the opening messages, then each reply with what follows it."""
    is_reply = [message.role == "assistant" for message in messages]
    starts = [at for at, (before, now) in enumerate(pairwise(is_reply), 1) if now and not before]
    return [tuple(messages[start:stop]) for start, stop in pairwise([0, *starts, len(messages)])]


def as_list(conversation: Any) -> Sequence[Any]:
    if hasattr(conversation, "to_messages"):  # a LangChain prompt value
        conversation = conversation.to_messages()
    elif isinstance(conversation, str | Mapping) or hasattr(conversation, "content"):
        conversation = [conversation]
    if not isinstance(conversation, Sequence) or isinstance(conversation, bytes):
        raise ConversationError(f"A conversation is a string or a list of messages, not {reprlib.repr(conversation)}.")
    if len(conversation) > MAX_MESSAGES:
        raise ConversationError(
            f"The conversation has {len(conversation):,} messages, over the limit of {MAX_MESSAGES:,}."
        )
    return conversation


def _get(item: Any, key: str) -> Any:
    if type(item) is dict or isinstance(item, Mapping):
        return item.get(key)
    return getattr(item, "__dict__", {}).get(key)  # a pydantic model is slow to say that it lacks a field


def _parse_plain(raw: dict[str, Any], position: int) -> Message | None:
    """A short cut for what most of a long history is. None leaves it to the full parser."""
    try:
        match raw.get("role") or raw["type"], raw.get("content"):
            case "tool", str(text):
                return Message("tool", text, (), position)
            case "assistant", str() | None as text if type(raw.get("tool_calls")) is list:
                calls = tuple([call["function"]["name"] + "" for call in raw["tool_calls"]])
                return Message("assistant", text or "", calls, position)
            case "user" | "assistant" as role, str(text) if len(raw) == 2 and len(text) <= MAX_MESSAGE_CHARACTERS:
                return Message(role, text, (), position)
            case "function_call", _:
                return Message("assistant", "", (raw["name"] + "",), position)
            case "function_call_output", _:
                return Message("tool", raw["output"] + "", (), position)
    except (KeyError, TypeError):
        pass
    return None


def _parse_item(raw: Any, position: int) -> list[Message]:
    if type(raw) is Message:
        return [raw._replace(position=position)]
    if isinstance(raw, str):
        raw = {"role": "user", "content": raw}
    elif isinstance(raw, tuple | list) and len(raw) == 2:
        raw = {"role": raw[0], "content": raw[1]}
    speaker, kind = _get(raw, "role"), _get(raw, "type")
    if speaker is None and isinstance(kind, str) and kind not in _ROLES and kind != "message":
        return _parse_responses_item(raw, kind, position)
    if speaker is None and isinstance(raw, Mapping) and list(raw) == ["id"]:  # a Responses item reference
        return []
    role = _ROLES.get(str(speaker).lower() if speaker else str(kind))
    if role is None:
        raise ConversationError("needs a role of user, assistant, system or tool")
    content = _get(raw, "content")
    if content is None:
        content = _get(raw, "parts")
    if role == "tool":
        return [_result(content, position)]
    if content is None and role == "user":
        raise ConversationError("has no content")
    blocks = [] if content is None else [content] if isinstance(content, str) else content
    if not isinstance(blocks, list | tuple):
        raise ConversationError("needs content that is text or a list of blocks")
    texts, calls, results, kinds = _sort_blocks(blocks)
    text = "\n".join(texts)
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise ConversationError(f"is longer than the limit of {MAX_MESSAGE_CHARACTERS:,} characters")
    if role == "assistant":
        listed = _get(raw, "tool_calls") or []
        if not isinstance(listed, list | tuple):
            raise ConversationError("needs tool_calls that are a list")
        legacy = _get(raw, "function_call")
        return [Message(role, text, _called([*listed, *calls, legacy] if legacy else [*listed, *calls]), position)]
    messages = [_result(result, position) for result in results]
    if kinds:
        notes = "".join(f"look at the attached {kind}. " for kind in _ATTACHMENTS if kind in kinds)
        text = f"{text}\n{notes}" if text.strip() and notes else notes or text
    return messages if messages and not text.strip() else [*messages, Message(role, text, (), position)]


def _parse_responses_item(item: Any, kind: str, position: int) -> list[Message]:
    if kind.endswith(("_output", "_response")):
        return [_result(_get(item, "output"), position)]
    if kind == "reasoning" or kind.endswith(("_call", "_request")):  # the model's, so a step begins with it
        return [Message("assistant", "", _called([item]) if kind in _CALLS else (), position)]
    return []


def _sort_blocks(blocks: Sequence[Any]) -> tuple[list[str], list[Any], list[Any], str]:
    """The texts, the calls, the results' contents, and the kinds of the rest."""
    texts, calls, results, kinds = [], [], [], ""
    for block in blocks:
        if type(block) is not dict and not isinstance(block, str | Mapping) and not hasattr(block, "__dict__"):
            raise ConversationError(f"has {reprlib.repr(block)} where a content block belongs")
        text, kind = (block, None) if isinstance(block, str) else (_get(block, "text"), _get(block, "type"))
        if isinstance(text, str):
            texts.append(text)
        elif kind in _CALLS:
            calls.append(block)
        elif kind == "tool_result":
            results.append(_get(block, "content"))
        elif kind in ("text", "input_text"):
            raise ConversationError("has a text block without text")
        elif kind == "document" and _get(source := _get(block, "source"), "type") == "text":
            texts.append(str(_get(source, "data")))
        elif kind:
            kinds += f" {kind}"
        # Bedrock and Gemini blocks have no type, only a telling key.
        elif any(_get(block, key) for key in _CALL_KEYS):
            calls.append(block)
        elif result := next(filter(None, (_get(block, key) for key in _RESULT_KEYS)), None):
            results.append(_get(result, "content") or _get(result, "response"))
        elif isinstance(block, Mapping):
            kinds += f" {list(block)}".replace("inline", "file")
    return texts, calls, results, kinds


def _result(content: Any, position: int) -> Message:
    """A result may be any value, so none is malformed."""
    if isinstance(content, list | tuple):
        parts = (part if isinstance(part, str) else _get(part, "text") or _get(part, "json") for part in content)
        content = "\n".join(str(part) for part in parts if part)
    return Message("tool", "" if content is None else str(content), (), position)


def _called(calls: Sequence[Any]) -> tuple[str, ...]:
    names = []
    for call in calls:
        name = _get(call, "name") or next(filter(None, (_get(_get(call, key), "name") for key in _CALL_KEYS)), None)
        if isinstance(name, str):
            names.append(name)
    return tuple(names)
