"""Streams as compatible servers really send them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from providers import Raw, Reply, encode, messages_reply, pieces, responses_reply
from toolsift.integrations.routing import Routing
from toolsift.integrations.wire.endpoints import FORMATS
from wire.callers import SEARCH, WEATHER, user

# One name starts another, so a part of a name must never be judged.
PERMITTED, FORBIDDEN = ["get_weather", "send_email"], ["get_weather_history", "wipe_disk", "send_sms"]
calls = st.lists(st.sampled_from([*PERMITTED, *FORBIDDEN, SEARCH]), min_size=1, max_size=4).map(
    lambda names: [(name, {"query": f"call {number} {{é}}"}) for number, name in enumerate(names)]
)


def chunk(delta, finish=None, index=0, **fields):
    choices = [{"index": index, "delta": delta, "finish_reason": finish}]
    return {"id": "chat", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices, **fields}


@st.composite
def chat_streams(draw, made):
    indexes = draw(st.sampled_from(["counted", "all zero", "absent", "from one"]))
    ids = draw(st.sampled_from(["first piece", "every piece", "absent", "new in every piece"]))
    names = draw(st.sampled_from(["first piece", "split", "every piece", "after the id"]))
    if ids == "new in every piece" or (ids == "absent" and indexes in ("all zero", "absent")):
        names = "first piece"
    by_call = []
    for number, (name, arguments) in enumerate(made):
        texts = draw(st.sampled_from([pieces(json.dumps(arguments)), [json.dumps(arguments)], [arguments]]))
        cut = draw(st.integers(1, len(name) - 1)) if name != "get_weather_history" else len("get_weather")
        heads = {"split": [name[:cut], name[cut:]], "after the id": [None, name]}.get(names, [name])
        functions = [{"name": head} for head in heads]
        functions += [{"arguments": text, **({"name": name} if names == "every piece" else {})} for text in texts]
        if draw(st.booleans()):
            functions[len(heads) - 1 : len(heads) + 1] = [functions[len(heads)] | functions[len(heads) - 1]]
        index = {"counted": number, "all zero": 0, "absent": None, "from one": number + 1}[indexes]
        fragments = []
        for at, function in enumerate(functions):
            has_id = ids != "absent" and (at == 0 or ids != "first piece")
            call_id = f"call_{number}_{at if ids == 'new in every piece' else 0}" if has_id else None
            fields = {"index": index, "id": call_id, "type": "function", "function": function}
            fragments.append({key: value for key, value in fields.items() if value is not None})
        by_call.append(fragments)
    fragments = [fragment for each in by_call for fragment in each]
    if indexes == "counted" and draw(st.booleans()):
        fragments = [each[at] for at in range(20) for each in by_call if at < len(each)]
    groups = [fragments] if draw(st.booleans()) else [[fragment] for fragment in fragments]
    events = [chunk({"role": "assistant", "content": "Hm. "}), *(chunk({"tool_calls": group}) for group in groups)]
    reason = draw(st.sampled_from(["tool_calls", "stop"]))
    match draw(st.sampled_from(["by itself", "with the last piece", "with every piece", "early", "never"])):
        case "by itself":
            events.append(chunk({}, reason))
        case "with the last piece":
            events[-1]["choices"][0]["finish_reason"] = reason
        case "with every piece":
            for event in events[1:]:
                event["choices"][0]["finish_reason"] = reason
        case "early":
            events.insert(1, chunk({}, reason))
    return events + draw(st.sampled_from([[], ["[DONE]"]]))


@st.composite
def responses_streams(draw, made):
    numbers = iter(range(100))
    _, events = responses_reply({"model": "m"}, Reply("Hm. ", made), lambda prefix: f"{prefix}_{next(numbers)}")
    quirks = draw(
        st.sets(st.sampled_from(["late name", "one index", "no index", "no end", "empty end", "unannounced"]))
    )
    kept = []
    for event in events:
        announces = event["type"] == "response.output_item.added" and event["item"]["type"] == "function_call"
        if announces and "late name" in quirks:
            event["item"]["name"] = draw(st.sampled_from(["", event["item"]["name"][:4]]))
        if "output_index" in event and "one index" in quirks:
            event["output_index"] = 0
        if "no index" in quirks:
            event.pop("output_index", None)
        if event["type"] == "response.completed" and "empty end" in quirks:
            event["response"]["output"] = []
        if not (announces and "unannounced" in quirks) and not ("completed" in event["type"] and "no end" in quirks):
            kept.append(event)
    return kept


@st.composite
def messages_streams(draw, made):
    whole, events = messages_reply({"model": "m"}, Reply("Hm. ", made), lambda prefix: prefix)
    match draw(st.sampled_from(["usual", "one index", "all in the start", "no end"])):
        case "one index":
            return [event | {"index": 0} if "index" in event else event for event in events]
        case "all in the start":
            return [{"type": "message_start", "message": whole}, *events[-2:]]
        case "no end":
            return events[:-2]
    return events


def read_calls(api, events):
    """As a strict client would: by index alone."""
    made = {}
    for event in events:
        for piece in (piece for c in event.get("choices", []) for piece in c["delta"].get("tool_calls", [])):
            name, text = made.get(piece["index"], ("", ""))
            function = piece["function"]
            made[piece["index"]] = (name + (function.get("name") or ""), text + function.get("arguments", ""))
        if event.get("type") == "response.output_item.done" and "name" in event["item"]:
            made[event["output_index"]] = (event["item"]["name"], event["item"]["arguments"])
        if block := event.get("content_block", {}).get("name") and event["content_block"]:
            made[event["index"]] = (block["name"], json.dumps(block["input"]) if block["input"] else "")
        if api == "messages" and "partial_json" in event.get("delta", {}):
            made[event["index"]] = (made[event["index"]][0], made[event["index"]][1] + event["delta"]["partial_json"])
    return sorted((name, json.loads(text)["query"]) for name, text in made.values())


SHAPES = {"chat": chat_streams, "responses": responses_streams, "messages": messages_streams}


@pytest.mark.parametrize("restricted", [True, False])
@pytest.mark.parametrize("kind", FORMATS.values(), ids=lambda kind: kind.api)
@settings(max_examples=120)
@given(made=calls, data=st.data(), size=st.integers(1, 400), newline=st.sampled_from([b"\n", b"\r\n"]))
def test_the_caller_gets_exactly_the_permitted_calls(router, kind, restricted, made, data, size, newline):
    if not restricted:  # a name that is offered then passes at once, so none may start another
        made = [(name.replace("get_weather_", "past_"), arguments) for name, arguments in made]
    hidden = [SEARCH, *FORBIDDEN * restricted]
    routing = Routing(router, (lambda name: name not in FORBIDDEN) if restricted else None)
    exchange = kind(routing, {"model": "m", kind.history_key: [user(WEATHER)], "stream": True})
    stream = b"".join(map(encode, data.draw(SHAPES[kind.api](made)))).replace(b"\n", newline)
    stream = stream.rstrip() if data.draw(st.booleans()) else stream
    replies = exchange.replies
    sent = b"".join(
        [*(replies.feed(stream[at : at + size]) for at in range(0, len(stream), size)), replies.end_round()]
    )
    expected = sorted((name, arguments["query"]) for name, arguments in made if name not in hidden)
    if exchange.advance():
        assert expected == []
        replayed = json.dumps(exchange.request()[kind.history_key])
        assert all(f"call {number} " in replayed for number in range(len(made)))
    else:
        sent += replies.finish()
        assert expected
    events = [json.loads(line[5:]) for line in sent.splitlines() if line.startswith(b"data: {")]
    assert read_calls(kind.api, events) == expected
    assert b"Hm. " in sent
    assert not any(f'"{name}"'.encode() in sent for name in hidden)


def function(name, arguments, **fields):
    return {"index": 0, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}, **fields}


SEARCHING = function(SEARCH, {"query": "merge a pull request"}, id="call_1")


def test_geminis_signature_moves_to_the_first_call_that_is_kept(connect, provider, stream):
    signed = {"google": {"thought_signature": "c2ln"}}
    message = {"role": "assistant", "tool_calls": [SEARCHING | {"extra_content": signed}, function("ping", {}, id="b")]}
    whole = {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
    provider.script(Raw(events=[chunk(message, "stop")]) if stream else Raw(whole))
    reply = connect("chat").client.chat.completions.create(model="m", messages=[user(WEATHER)], stream=stream)
    said = [event.choices[0].delta for event in reply] if stream else [reply.choices[0].message]
    assert [(made.function.name, made.extra_content) for m in said for made in m.tool_calls or []] == [("ping", signed)]


def test_openrouters_reasoning_is_replayed_whole_and_keeps_its_rounds_apart(connect, provider):
    def reasoning(**fields):
        return chunk({"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]})

    thought = [b": OPENROUTER PROCESSING\n\n", reasoning(text="Let "), reasoning(text="me."), reasoning(signature="s")]
    provider.script(
        Raw(events=[*thought, chunk({"tool_calls": [SEARCHING]}, "tool_calls"), chunk({"content": ""}, "tool_calls")]),
        Raw(events=[*thought, chunk({"content": "Done."}, "stop"), "[DONE]"]),
    )
    events = list(connect("chat").client.chat.completions.create(model="m", messages=[user(WEATHER)], stream=True))
    replayed = provider.requests[1].body["messages"][1]["reasoning_details"]
    assert replayed == [{"type": "reasoning.text", "index": 0, "text": "Let me.", "signature": "s"}]
    deltas = [event.choices[0].delta.model_dump() for event in events]
    assert [part["index"] for delta in deltas for part in delta.get("reasoning_details", [])] == [0, 0, 0, 1, 1, 1]
    assert [event.choices[0].finish_reason for event in events if event.choices[0].finish_reason] == ["stop"]


def test_each_streamed_choice_is_checked(connect, provider):
    made = [function("wipe_disk", {}, id="a"), function("get_weather", {}, id="b")]
    provider.script(Raw(events=[chunk({"tool_calls": [each]}, "tool_calls", index) for index, each in enumerate(made)]))
    create = connect("chat", allow=["get_weather"]).client.chat.completions.create
    choices = [event.choices[0] for event in create(model="m", messages=[user(WEATHER)], n=2, stream=True)]
    assert [(c.index, made.function.name) for c in choices for made in c.delta.tool_calls or []] == [(1, "get_weather")]
    assert [c.finish_reason for c in choices if c.finish_reason] == ["stop", "tool_calls"]


def test_an_error_in_a_stream_is_not_followed_by_another_round(connect, provider):
    provider.script(Raw(events=[chunk({"tool_calls": [SEARCHING]}), {"error": {"message": "Overloaded."}}]))
    with pytest.raises(Exception, match="Overloaded"):
        connect("chat", "proxy", stream=True).ask(WEATHER)
    assert len(provider.requests) == 1
