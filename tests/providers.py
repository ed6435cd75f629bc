"""A loopback stand-in for OpenAI (Chat, Responses) and Anthropic (Messages) that rejects what they reject.

    with Provider() as provider:
        provider.script(call("get_weather", city="Hanoi"), "It is sunny.")
        OpenAI(base_url=provider.openai_url, api_key="key")     # Anthropic(base_url=provider.url, ...)
        ...
        provider.requests[0].names                              # the tools that were sent

Unscripted, it calls the tool that best fits the last user message once, then answers in text.
`python tests/providers.py COMMAND...` runs a command with `provider.env` set.
"""

import hashlib
import itertools
import json
import os
import re
import subprocess
import sys
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

APIS = {"/v1/chat/completions": "chat", "/v1/responses": "responses", "/v1/messages": "messages"}
INPUT_TOKENS, OUTPUT_TOKENS, CACHED_TOKENS = 100, 10, 40
"""The usage of every reply."""
CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
TOOL_KEYS = {"type", "function", "custom", "name", "description", "parameters", "input_schema", "strict", "format"}
TOOL_KEYS |= {"cache_control", "defer_loading", "input_examples", "eager_input_streaming", "allowed_callers"}
TOOL_KEYS |= {"output_schema", "vendor_key"}
"""`vendor_key` stands for a key that a provider knows and toolsift does not."""


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a name and its arguments."""
    drop_after: int | None = None
    """Cut the connection after this many events of a stream."""
    hold: threading.Event | None = None
    """A stream stops after its first piece of text until this is set."""
    extras: list = field(default_factory=list)
    """Responses items, or Messages blocks, that come before the text and the calls."""


@dataclass
class Raw:
    """A reply exactly as given: a body, or a stream's events. Each is JSON, or text or bytes to send as they are."""

    body: object = None
    events: list | None = None


@dataclass
class Failure:
    status: int = 429
    message: str = "Slow down."
    headers: dict = field(default_factory=dict)


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


@dataclass
class Request:
    api: str | None
    """`chat`, `responses`, `messages`, or None for another path."""
    method: str
    path: str
    headers: dict
    body: dict | None
    rejection: str | None = None
    callable: set = field(default_factory=set)
    """The functions that the model can call at the end of the prompt, with inline changes applied."""
    offered: list = field(default_factory=list)

    @property
    def tools(self):
        return self.body.get("tools") or []

    @property
    def names(self):
        """Of the tools that the model sees at the top of its prompt: not the deferred ones."""
        return [name_of(tool) for tool in self.tools if not tool.get("defer_loading")]


def details(tool):
    return tool.get("function") or tool.get("custom") or tool


def name_of(tool):
    return details(tool).get("name") or tool.get("type")


def is_function(tool):
    return tool.get("type") in (None, "function", "custom")


def blocks(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def continues_thread(body):
    return (body.get("thread") or {}).get("previous_message_id")


def history(body):
    items = body.get("messages", body.get("input")) or []
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


# What the providers reject


class Rejected(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Rejected(message)


def check_tools(api, body):
    tools = body.get("tools")
    require(isinstance(body.get("model"), str), "model is required")
    require(tools != [], "tools: an empty array is not allowed")
    for key in ("tool_choice", "parallel_tool_calls"):
        require(
            tools or body.get(key) is None or continues_thread(body), f"{key} is only allowed when tools are specified"
        )
    tools = tools or []
    require(api != "chat" or len(tools) <= 128, "tools: at most 128")
    for tool in tools:
        if api == "chat":
            require(tool.get("type") in ("function", "custom") and tool["type"] in tool, "tools: missing function")
        elif api == "responses":
            require("type" in tool and "function" not in tool, "tools: a tool is flat and has a type")
        elif is_function(tool):
            require(tool.get("type") != "function" and "parameters" not in tool, "tools: not an Anthropic tool")
            require(tool.get("input_schema", {}).get("type") == "object", "tools: input_schema must be an object")
        if is_function(tool):
            longest = 128 if api == "messages" else 64
            require(re.fullmatch(rf"[A-Za-z0-9_-]{{1,{longest}}}", details(tool).get("name", "")), "tools: bad name")
            unknown = {*tool, *details(tool)} - TOOL_KEYS
            require(not unknown, f"tools: unknown parameters {sorted(unknown)}")
    names = [name_of(tool) for tool in tools if is_function(tool)]
    require(len(names) == len(set(names)), "tools: names must be unique")


def check_choice(body, known):
    if isinstance(choice := body.get("tool_choice"), dict):
        for named in choice.get("allowed_tools", choice).get("tools", [choice]):
            name = details(named).get("name")
            require(name is None or name in known, f"tool_choice: {name} is not in tools")


def apply_changes(request, tools, items):
    """Every tool that is defined, and the names that can be called, after the history's inline changes."""
    defined = {name_of(tool): tool for tool in tools}
    active = {name for name, tool in defined.items() if not tool.get("defer_loading")}

    def add(tool):
        check_tools(request.api, {"model": "", "tools": [tool]})
        defined[name_of(tool)] = tool
        active.add(name_of(tool))

    def known(reference):
        require(
            reference["name"] in defined, f"tool_addition/tool_removal references unknown tool '{reference['name']}'"
        )
        return reference["name"]

    for position, item in enumerate(items):
        if item.get("type") == "additional_tools":
            require(item.get("role") == "developer", "additional_tools: the role must be developer")
            [add(tool) for tool in item["tools"]]
        elif item.get("type") == "configuration_update" and (update := item.get("tools")) is not None:
            require(update.keys() == {"replace"} or update.keys() <= {"add", "remove"}, "Use `replace` on its own")
            before = items[position - 1].get("type") if position else None
            require(before != "reasoning", "configuration_update parts reasoning from its following item")
            removed = {known(reference) for reference in update.get("remove", [])}
            active.difference_update(set(active) if "replace" in update else removed)
            for entry in update.get("add") or update.get("replace") or []:
                require(entry.keys() in ({"definition"}, {"reference"}), "configuration_update: a malformed entry")
                tool = entry.get("definition") or defined[known(entry["reference"])]
                require(name_of(tool) not in removed, "configuration_update: add and remove name the same tool")
                add(tool)
        for block in blocks(item):
            if block.get("type") not in ("tool_addition", "tool_removal"):
                continue
            betas, tool = request.headers.get("anthropic-beta", ""), block["tool"]
            require(
                "inline-tools-2026-09-15" in betas or (tool["type"] == "tool_reference" and CHANGES_BETA in betas),
                f"Input tag '{block['type']}' is unknown",
            )
            following = next((each["role"] for each in items[position:] if each["role"] != "system"), "assistant")
            require(item["role"] == "system", f"{block['type']} belongs in a system message")
            require(position and items[position - 1]["role"] != "assistant", "role 'system' must follow a user turn")
            require(following == "assistant", "role 'system' must precede an assistant turn or end the messages")
            if block["type"] == "tool_removal":
                require(tool["type"] == "tool_reference", "tool_removal takes a reference")
                active.discard(known(tool))
            else:
                add(tool["definition"] if tool["type"] == "tool_definition" else defined[known(tool)])
    return defined, active


def check_past_calls(items):
    for item in items:
        for made in (item, *(item.get("tool_calls") or []), *blocks(item)):
            if made.get("type") in ("function", "function_call", "tool_use"):
                require(re.fullmatch(r"[A-Za-z0-9_-]+", details(made)["name"]), "a past call has a bad name")


def check_chat(body):
    require(body.get("messages"), "messages is required")
    require(body.get("stream") or not body.get("stream_options"), "stream_options needs stream")
    waiting = set()
    for message in body["messages"]:
        if message.get("role") == "tool":
            require(message.get("tool_call_id") in waiting, "a tool message must answer a preceding tool call")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "tool_calls must be followed by a tool message for each")
            require(message.get("tool_calls") != [], "tool_calls: an empty array is not allowed")
            require(message.get("content") is not None or message.get("tool_calls"), "content is required")
            waiting = {made["id"] for made in message.get("tool_calls") or []}
    require(not waiting, "tool_calls must be followed by a tool message for each")


def check_responses(items):
    calls = {item["call_id"] for item in items if item.get("type", "").endswith("_call") and "call_id" in item}
    outputs = {item["call_id"] for item in items if item.get("type", "").endswith("call_output")}
    require(calls <= outputs, f"No tool output found for function call {min(calls - outputs, default='')}.")
    require(outputs <= calls, f"No tool call found for function call output {sorted(outputs - calls)}")
    ids = [item["id"] for item in items if item.get("id")]
    require(len(ids) == len(set(ids)), "Duplicate item found")
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") == "reasoning":
            made_by_model = following.get("type", "").endswith("_call") or following.get("role") == "assistant"
            complaint = f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
            require(made_by_model, complaint)


def check_messages(body, headers):
    require(body.get("messages") and "max_tokens" in body, "messages and max_tokens are required")
    tools = body.get("tools") or []
    deferred = [tool for tool in tools if tool.get("defer_loading")]
    require(not tools or len(deferred) < len(tools), "At least one tool must have defer_loading=false")
    require(not any(tool.get("cache_control") for tool in deferred), "A deferred tool cannot have cache_control")
    require(json.dumps(body).count('"cache_control": {') <= 4, "A maximum of 4 blocks with cache_control")
    for name in referenced(body):
        require(name in map(name_of, tools), f"Tool reference '{name}' not found in available tools")
    lenient = (body.get("thinking") or {}).get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block"
    require(not lenient or "thinking-binding-controls" in headers.get("anthropic-beta", ""), "block_binding: unknown")
    waiting = set()
    for position, message in enumerate(body["messages"]):
        require(message.get("content"), f"messages.{position}: content must not be empty")
        results = {block["tool_use_id"] for block in blocks(message) if block["type"] == "tool_result"}
        require(results == waiting or "thread" in body, f"messages.{position}: tool_use and tool_result must pair")
        waiting = {block["id"] for block in blocks(message) if block["type"] == "tool_use"}
        for block in blocks(message):
            require(block["type"] != "text" or block["text"], "text content blocks must be non-empty")
            if block["type"] == "thinking" and not lenient:
                require(
                    block["signature"] == signature(body, position),
                    f"messages.{position}: this `thinking` block is bound to a different conversation",
                )
    require(not waiting, "tool_use ids were found without tool_result blocks")


def referenced(body):
    return re.findall(r'"tool_name": "([^"]+)"', json.dumps(body.get("messages")))


def signature(body, position):
    """Thinking is bound to the system prompt, the loaded tools and the messages before it."""

    def bare(item):
        return {key: value for key, value in item.items() if key != "cache_control" and value is not None}

    tools = [bare(tool) for tool in body.get("tools") or [] if not tool.get("defer_loading")]
    earlier = [[bare(block) for block in blocks(message)] for message in body["messages"][:position]]
    return hashlib.sha256(json.dumps([body.get("system"), tools, earlier], sort_keys=True).encode()).hexdigest()


# A plausible model


def improvise(request, items):
    last = items[-1] if items else {}
    asked = last.get("role") == "user" and not any(block.get("type") == "tool_result" for block in blocks(last))
    choice = request.body.get("tool_choice") or "auto"
    mode = choice if isinstance(choice, str) else choice["type"]
    named = isinstance(choice, dict) and details(choice).get("name")
    tools = [tool for tool in request.offered if is_function(tool) and not name_of(tool).endswith("search_tools")]
    tools = [tool for tool in tools if name_of(tool) == named] or tools
    if not tools or mode == "none" or not (asked or named or mode in ("required", "any")):
        wanted = request.body.get("response_format") or (request.body.get("text") or {}).get("format") or {}
        wanted = (request.body.get("output_config") or {}).get("format") or wanted.get("json_schema", wanted)
        return Reply(json.dumps(example(wanted["schema"])) if "schema" in wanted else "Here is your answer.")
    said = words(" ".join(block.get("text", "") for block in blocks(last)))
    best = max(
        tools, key=lambda t: 3 * len(said & words(name_of(t))) + len(said & words(details(t).get("description")))
    )
    schema = details(best).get("parameters") or best.get("input_schema") or {}
    return Reply(calls=[(name_of(best), example({"type": "object", **schema}))])


def words(text):
    return set(re.findall(r"[^\W_]{4,}", (text or "").lower()))


def example(schema, root=None):
    """A value that the schema accepts."""
    root = root or schema
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return example(options[0], root)
    kind = schema.get("type", "string")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        return {name: example(schema.get("properties", {}).get(name, {}), root) for name in schema.get("required", [])}
    if kind == "array":
        return [example(schema.get("items", {}), root)] * schema.get("minItems", 1)
    if kind == "string":
        formats = {"date": "2025-03-01", "date-time": "2025-03-01T09:00:00Z", "email": "lan@example.com"}
        return formats.get(schema.get("format"), "Hanoi")
    return {"boolean": True, "null": None}.get(kind, schema.get("minimum", 1))


# Replies: each function gives the whole body, and the events that stream it


def pieces(text):
    return [text[start : start + 8] for start in range(0, len(text), 8)]


def chat_reply(body, reply, new_id):
    calls = [
        {"id": new_id("call"), "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for name, arguments in reply.calls
    ]
    head = {"id": new_id("chatcmpl"), "created": 1, "model": body["model"]}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
    }
    finish = "tool_calls" if calls else "stop"
    message = {"role": "assistant", "content": reply.text or None, **({"tool_calls": calls} if calls else {})}
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces(reply.text))]
    for index, made in enumerate(calls):
        deltas.append({"tool_calls": [{**made, "index": index, "function": {**made["function"], "arguments": ""}}]})
        for piece in pieces(made["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [{**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append({**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append({**chunk, "choices": [], "usage": usage})
    choices = [{"index": index, "message": message, "finish_reason": finish} for index in range(body.get("n") or 1)]
    return {**head, "object": "chat.completion", "choices": choices, "usage": usage}, [*events, "[DONE]"]


def responses_reply(body, reply, new_id):
    output, events = [], []

    def add(item, empty, *steps):
        at = {"output_index": len(output)}
        events.append({"type": "response.output_item.added", **at, "item": {**item, **empty}})
        events.extend({"type": f"response.{kind}", **at, "item_id": item["id"], **rest} for kind, rest in steps)
        events.append({"type": "response.output_item.done", **at, "item": item})
        output.append(item)

    if body.get("reasoning"):
        add({"id": new_id("rs"), "type": "reasoning", "summary": []}, {})
    for item in reply.extras:
        add({"id": new_id("item"), **item}, {})
    if reply.text:
        part, at = {"type": "output_text", "text": reply.text, "annotations": []}, {"content_index": 0}
        add(
            {"id": new_id("msg"), "type": "message", "role": "assistant", "status": "completed", "content": [part]},
            {"content": [], "status": "in_progress"},
            ("content_part.added", {**at, "part": {**part, "text": ""}}),
            *(("output_text.delta", {**at, "delta": piece, "logprobs": []}) for piece in pieces(reply.text)),
            ("output_text.done", {**at, "text": reply.text, "logprobs": []}),
            ("content_part.done", {**at, "part": part}),
        )
    for name, arguments in reply.calls:
        text = json.dumps(arguments)
        made = {"type": "function_call", "call_id": new_id("call"), "name": name, "arguments": text}
        add(
            {"id": new_id("fc"), **made, "status": "completed"},
            {"arguments": "", "status": "in_progress"},
            *(("function_call_arguments.delta", {"delta": piece}) for piece in pieces(text)),
            ("function_call_arguments.done", {"name": name, "arguments": text}),
        )
    whole = {
        "id": new_id("resp"),
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "completed",
        "output": output,
        "parallel_tool_calls": True,
        "previous_response_id": body.get("previous_response_id"),
        "tool_choice": body.get("tool_choice", "auto"),
        "tools": body.get("tools", []),
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
    begun = {**whole, "status": "in_progress", "output": [], "usage": None}
    opening = [{"type": f"response.{kind}", "response": begun} for kind in ("created", "in_progress")]
    events = [*opening, *events, {"type": "response.completed", "response": whole}]
    return whole, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def messages_reply(body, reply, new_id):
    content, events = [], []

    def add(block, empty, deltas):
        at = {"index": len(content)}
        events.append({"type": "content_block_start", **at, "content_block": {**block, **empty}})
        events.extend({"type": "content_block_delta", **at, "delta": delta} for delta in deltas)
        events.append({"type": "content_block_stop", **at})
        content.append(block)

    if (body.get("thinking") or {}).get("type") in ("enabled", "adaptive"):
        signed = signature(body, len(body["messages"]))
        deltas = [{"type": "thinking_delta", "thinking": "Hmm."}, {"type": "signature_delta", "signature": signed}]
        add({"type": "thinking", "thinking": "Hmm.", "signature": signed}, {"thinking": "", "signature": ""}, deltas)
    for block in reply.extras:
        add(block, {}, [])
    if reply.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(reply.text)]
        add({"type": "text", "text": reply.text}, {"text": ""}, deltas)
    for name, arguments in reply.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(json.dumps(arguments))]
        add({"type": "tool_use", "id": new_id("toolu"), "name": name, "input": arguments}, {"input": {}}, deltas)
    usage = {"input_tokens": INPUT_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": OUTPUT_TOKENS}
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    head = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
    begun = {**head, "content": [], **dict.fromkeys(stop), "usage": {**usage, "output_tokens": 1}}
    return {**head, "content": content, **stop, "usage": usage}, [
        {"type": "message_start", "message": begun},
        {"type": "ping"},
        *events,
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


REPLIES = {"chat": chat_reply, "responses": responses_reply, "messages": messages_reply}


# The server


def encode(event):
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        provider, path = self.server, self.path.partition("?")[0]
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(APIS.get(path) if self.command == "POST" else None, self.command, self.path, headers, None)
        provider.requests.append(request)
        try:
            request.body = json.loads(raw) if raw and "json" in headers.get("content-type", "json") else None
            if request.api is None:
                return self.other(path, raw)
            items = provider.check(request)
        except (Rejected, ValueError, LookupError, TypeError, AttributeError) as error:
            request.rejection = str(error)
            return self.fail(Failure(400, request.rejection))
        reply = provider.replies.popleft() if provider.replies else improvise(request, items)
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Failure):
            return self.fail(reply)
        if isinstance(reply, Raw):
            return self.send(200, reply.body) if reply.events is None else self.stream(reply.events, Reply())
        reply = Reply(reply) if isinstance(reply, str) else reply
        whole, events = REPLIES[request.api](request.body, reply, provider.new_id)
        if request.api == "responses":
            provider.remember(request.body, items, whole, events)
        elif request.body.get("thread"):
            provider.remember_thread(request.body, items, whole)
        return self.stream(events, reply) if request.body.get("stream") else self.send(200, whole)

    do_GET = do_DELETE = do_POST

    def other(self, path, raw):
        stored_id, _, part = path.removeprefix("/v1/responses/").partition("/")
        if stored := self.server.responses.get(stored_id):
            items, whole, events = stored
            body = {"object": "list", "data": items, "has_more": False} if part == "input_items" else whole
            self.stream(events, Reply()) if "stream=true" in self.path else self.send(200, body)
        elif path == "/v1/models":
            self.send(200, {"object": "list", "data": [{"id": "model", "object": "model"}], "has_more": False})
        elif path.endswith(("/count_tokens", "/input_tokens")):
            self.send(200, {"input_tokens": len(raw) // 4})
        else:
            self.fail(Failure(404, "No such path."))

    def fail(self, failure):
        error = {"type": "invalid_request_error", "message": failure.message}
        self.send(failure.status, {"type": "error", "error": error}, failure.headers)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in {"x-ratelimit-remaining-requests": "99", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, {"content-type": "application/json", "content-length": len(data), **(headers or {})})
        self.wfile.write(data)

    def stream(self, events, reply):
        self.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events[: reply.drop_after]:
            data = encode(event)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if reply.hold and json.dumps(reply.text[:8]).encode() in data:
                reply.hold.wait(60)
        if reply.drop_after is None:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.openai_url = f"{self.url}/v1"
        self.env = {
            "OPENAI_BASE_URL": self.openai_url,
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": "key",
            "ANTHROPIC_API_KEY": "key",
        }
        self.requests, self.replies, self._stored, self._numbers = [], deque(), {}, itertools.count(1)
        self.responses, self._held = {}, {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def script(self, *replies):
        """Queue the next replies: a text, a `Reply`, a `Failure`, or a function from the `Request` to one."""
        self.replies.extend(replies)

    def reset(self):
        self.requests.clear()
        self.replies.clear()

    def new_id(self, prefix):
        return f"{prefix}_{next(self._numbers)}"

    def check(self, request):
        """The conversation so far, with what the server holds of it, if the request is valid."""
        body, items = request.body, history(request.body)
        tools = body.get("tools") or []
        check_tools(request.api, body)
        check_past_calls(items)
        if request.api == "chat":
            check_chat(body)
        elif request.api == "messages":
            check_messages(body, request.headers)
            if previous := continues_thread(body):
                require(not body.keys() & {"tools", "system"}, "A thread keeps its tools and system from its start")
                tools, earlier = self._held.get(previous, ([], []))
                items = [*earlier, *items]
        else:
            previous = body.get("previous_response_id")
            require(not previous or previous in self._stored, f"Previous response with id '{previous}' not found")
            require(not (previous and body.get("conversation")), "previous_response_id excludes conversation")
            items = [*self._stored.get(previous or conversation_id(body), []), *items]
            require(items, "input is required")
            check_responses(items)
        defined, active = apply_changes(request, tools, items)
        check_choice(body, {*map(name_of, tools), *active})
        request.callable = {name for name in active if is_function(defined[name])}
        request.offered = [tool for name, tool in defined.items() if name in active or tool.get("defer_loading")]
        return items

    def remember(self, body, items, response, events):
        self.responses[response["id"]] = (items, response, events)
        for key in (conversation_id(body), response["id"] if body.get("store", True) else None):
            if key:
                self._stored[key] = [*items, *response["output"]]

    def remember_thread(self, body, items, message):
        tools = self._held.get(continues_thread(body), (body.get("tools") or [],))[0]
        self._held[message["id"]] = (tools, [*items, {"role": "assistant", "content": message["content"]}])

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a client may hang up
            super().handle_error(request, client_address)


def conversation_id(body):
    conversation = body.get("conversation")
    return conversation["id"] if isinstance(conversation, dict) else conversation


if __name__ == "__main__":
    with Provider() as running:
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | running.env, check=False).returncode)
