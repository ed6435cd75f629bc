"""Lists of messages, and the request bodies that hold them: any of the three APIs', or LangChain's."""

from collections.abc import Iterable
from typing import Any

from toolsift.evaluation.logs.run import Logged
from toolsift.integrations.record import chat_messages
from toolsift.integrations.values import Json, dumps, field, parse_object

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "developer": "system"}
_ROLES |= {role: role for role in ("user", "assistant", "tool", "system")}
_REQUEST_KEYS = ("request", "body", "request_body")
_ITEMS = ("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output", "reasoning")


def from_body(value: Any, source: str) -> Logged | None:
    """Also reads `{"request": ..., "response": ...}`, in which the response has the last calls."""
    if not holds_messages(value):
        return None
    if isinstance(value, list):
        return Logged(as_chat(value), source)
    body = _request_in(value)
    history = body.get("messages") or body["input"]
    if isinstance(history, str):
        history = [{"role": "user", "content": history}]
    response = _opened(value.get("response"))
    response = _opened(field(response, "body")) or response
    system = {"role": "system", "content": body.get("system") or body.get("instructions") or ""}
    tools, task, success = body.get("tools") or body.get("functions"), value.get("task"), value.get("success")
    return Logged(
        as_chat([system, *history, *_reply(response)]),
        source,
        tools=[tool for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) else (),
        task="" if task is None else str(task),
        success=success if isinstance(success, bool) else None,
        is_request="model" in body and task is None,
        key=str(response["id"]) if field(response, "output") and "id" in response else None,
        continues=str(body.get("previous_response_id") or "") or None,
    )


def holds_messages(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(is_message, value))
    body = _request_in(value)
    history = field(body, "messages") or field(body, "input")
    return isinstance(history, list) or (isinstance(history, str) and "model" in body)


def is_message(value: Any) -> bool:
    message = _unwrapped(value)
    return isinstance(message, dict) and bool(
        message.get("type") in _ITEMS or (_role(message) and message.keys() & {"content", "tool_calls"})
    )


def as_chat(items: Iterable[Any]) -> list[Json]:
    messages = chat_messages(_api_item(item) for item in map(_unwrapped, items) if isinstance(item, dict))
    if any(not isinstance(call["function"]["name"], str) for each in messages for call in each.get("tool_calls", ())):
        raise ValueError("A call has no name.")
    return messages


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value).decode()


def _request_in(value: Any) -> Any:
    for key in _REQUEST_KEYS:
        if not field(value, "messages") and (inner := _opened(field(value, key))):
            value = inner
    return value


def _opened(value: Any) -> Any:
    """Loggers often keep a body as text."""
    return parse_object(value) if isinstance(value, str) else value if isinstance(value, dict) else None


def _reply(response: Any) -> list[Any]:
    match response:
        case {"choices": [{"message": message}, *_]}:
            return [message]
        case {"output": [*items]}:
            return items
    return [response] if is_message(response) else []


def _unwrapped(item: Any) -> Any:
    """LangChain's `dumpd` and `messages_to_dict` each put a message in an envelope."""
    match item:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:
            return fields | {"type": name}
        case {"type": str(kind), "data": dict(fields)}:
            return fields | {"type": kind}
    return item


def _role(message: Json) -> str | None:
    """Also of a LangChain class, such as `AIMessageChunk`."""
    return _ROLES.get(str(message.get("role") or message.get("type")).lower().partition("message")[0])


def _api_item(item: Json) -> Json:
    if (role := _role(item)) is None:
        if item.get("role"):
            raise ValueError("A message has an unknown role.")
        return item
    content = item.get("content")
    if isinstance(content, list):
        content = [{"text": block} if isinstance(block, str) else block for block in content]
    elif role == "tool":
        content = as_text(content)
    holder = item if item.get("tool_calls") else item.get("additional_kwargs") or item
    calls = holder.get("tool_calls") or [call for call in [holder.get("function_call")] if call]
    if calls and isinstance(content, list):  # LangChain has each call among the blocks too
        content = [block for block in content if field(block, "text")]
    calls = [{"arguments": call.get("args"), **call, "type": "function"} for call in calls]
    return {"role": role, "content": content, "tool_calls": calls, "tool_call_id": item.get("tool_call_id")}
