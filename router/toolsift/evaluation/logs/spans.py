"""OpenTelemetry's GenAI spans: in OTLP JSON, or as an SDK prints them."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from toolsift.evaluation.logs.bodies import as_chat, as_text
from toolsift.evaluation.logs.run import Logged, calls_of
from toolsift.integrations.values import Json, field

_LEVELS = ("resourceSpans", "scopeSpans", "spans", "resourceLogs", "scopeLogs", "logRecords")
_AGENT_OPERATIONS = ("invoke_agent", "invoke_workflow")


def is_telemetry(value: Any) -> bool:
    keys = value.keys() if isinstance(value, dict) else set()
    return bool(keys & {"attributes", *_LEVELS}) and not keys & {"messages", "input", "parameters"}


def from_spans(value: Json, source: str) -> Iterator[Logged]:
    for level in _LEVELS:
        for inner in value.get(level) or ():
            yield from from_spans(inner, source)
    attributes: Json = {}
    for holder in (*(value.get("events") or ()), value):  # the messages may be in an event of the span
        attributes |= _attributes(holder.get("attributes"))
    if not (said := _said(attributes)):
        return
    system = _decoded(attributes.get("gen_ai.system_instructions"))
    opening = {"role": "system", "parts": system} if isinstance(system, list) else {"role": "system", "content": system}
    messages = as_chat(item for message in (opening, *said) for item in _items(message))
    # An agent's span sums up its model's, and often leaves out the calls.
    if attributes.get("gen_ai.operation.name") in _AGENT_OPERATIONS and not any(map(calls_of, messages)):
        return
    trace = str(value.get("traceId") or value.get("trace_id") or field(value.get("context"), "trace_id"))
    lacks_history = next((each["role"] for each in messages if each["role"] != "system"), None) == "tool"
    yield Logged(
        messages, source, _tools(attributes), is_request=True, key=trace, continues=trace if lacks_history else None
    )


def _said(attributes: Json) -> list[Json]:
    """Before `gen_ai.input.messages`, each field of each message was an attribute."""
    sent = _decoded(attributes.get("gen_ai.input.messages")) or _numbered(attributes, "gen_ai.prompt.")
    replies = _decoded(attributes.get("gen_ai.output.messages")) or _numbered(attributes, "gen_ai.completion.")
    return [*sent, *({"role": "assistant", **reply} for reply in replies)]


def _items(message: Json) -> Iterator[Json]:
    if "parts" not in message:
        yield {"tool_calls": _numbered(message, "tool_calls."), **message}
        return
    kinds = defaultdict(list)
    for part in message["parts"]:
        kinds[part.get("type")].append(part)
    for part in kinds["tool_call_response"]:
        result = part.get("response", part.get("result"))
        yield {"role": "tool", "tool_call_id": part.get("id"), "content": as_text(result)}
    text = "\n".join(as_text(part.get("content")) for part in kinds["text"])
    if text or kinds["tool_call"]:
        yield {"role": message.get("role"), "content": text, "tool_calls": kinds["tool_call"]}


def _tools(attributes: Json) -> list[Json]:
    tools = _decoded(attributes.get("gen_ai.tool.definitions")) or _numbered(attributes, "llm.request.functions.")
    return [
        tool | {"parameters": _decoded(tool["parameters"])} if "parameters" in tool else tool
        for tool in map(_decoded, tools)
    ]


def _numbered(attributes: Json, prefix: str) -> list[Json]:
    """`{"a.0.b": 1}` as `[{"b": 1}]`."""
    items: defaultdict[int, Json] = defaultdict(dict)
    for key, value in attributes.items():
        number, _, rest = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and number.isdecimal():
            items[int(number)][rest] = value
    return [items[number] for number in sorted(items)]


def _decoded(value: Any) -> Any:
    """Where an exporter has no structured attributes, they are JSON text."""
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _attributes(attributes: Any) -> Json:
    if isinstance(attributes, list):
        return {pair["key"]: _otlp_value(pair.get("value")) for pair in attributes}
    return attributes or {}


def _otlp_value(value: Json | None) -> Any:
    match value:
        case {"arrayValue": array}:
            return [_otlp_value(item) for item in array.get("values", ())]
        case {"kvlistValue": pairs}:
            return _attributes(pairs.get("values"))
    return next(iter((value or {}).values()), None)
