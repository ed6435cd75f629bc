"""Replies of Chat Completions, as OpenAI and compatible servers send them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from toolsift.integrations.values import Call, Json, changed, dumps, parse_object, without
from toolsift.integrations.wire.splicer import Splicer
from toolsift.integrations.wire.sse import Fragments

_CALL_KEYS = ("tool_calls", "function_call")
_LEGACY = "function_call"
"""The type given here to a call in the legacy form."""
_SIGNATURE_KEYS = ("extra_content", "provider_specific_fields")
"""Where Gemini, and LiteLLM for it, sign the first of a reply's calls."""


@dataclass
class StreamedCall:
    index: Any
    fields: Json = field(default_factory=dict)
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    named_again: bool = False
    """After whole arguments. That is an echo, unless more arguments follow: then it began a second call."""
    place: int | None = None
    """Its index among the calls that the caller sees, once it has been forwarded."""

    def continues_in(self, fragment: Json) -> bool:
        """Some servers give every call one index, or none; some give each piece a new id, or the name again."""
        name, arguments = _name(fragment), _arguments(fragment)
        if fragment.get("id") and self.fields.get("id") not in (None, fragment["id"]):
            return bool(arguments) and not name and not self._complete()
        name = name or (self.name if self.named_again and arguments.strip() else "")
        return not (name and self.name and (arguments or name != self.name) and self._complete())

    def add(self, fragment: Json) -> None:
        self.fields = {key: value for key, value in fragment.items() if value and key != "index"} | self.fields
        self.named_again |= bool(self.name) and _name(fragment) == self.name and self._complete()
        self.name += "" if _name(fragment) == self.name else _name(fragment)
        self.pieces += filter(None, [_arguments(fragment)])

    def whole(self) -> Json:
        kind, key = ("custom", "input") if "custom" in self.fields else ("function", "arguments")
        details = {**_details(self.fields), "name": self.name, key: "".join(self.pieces)}
        return {"type": kind, **without(self.fields, "function"), kind: details}

    def _complete(self) -> bool:
        return bool(self.pieces) and "}" in self.pieces[-1] and parse_object("".join(self.pieces)) is not None


@dataclass
class StreamedChoice:
    message: Json = field(default_factory=lambda: {"role": "assistant", "content": None})
    calls: list[StreamedCall] = field(default_factory=list)
    forwarded: int = 0

    def call_for(self, fragment: Json) -> StreamedCall:
        peers = [call for call in self.calls if fragment.get("index") in (None, call.index)]
        same_id = [call for call in peers if fragment.get("id") and call.fields.get("id") == fragment["id"]]
        last = (same_id or peers)[-1] if peers else None
        if last and last.continues_in(fragment):
            return last
        repeats = last and last.named_again and _arguments(fragment) and not _name(fragment)
        self.calls.append(StreamedCall(fragment.get("index"), name=last.name if last and repeats else ""))
        return self.calls[-1]


class ChatSplicer(Splicer):
    @staticmethod
    def error_event(error: Json) -> Json:
        return {"error": error}

    def calls(self, reply: Json) -> Iterator[tuple[Call, bool]]:
        for choice in reply.get("choices") or []:
            for call in _calls(choice.get("message") or {}):
                yield Call(call.get("id", ""), _name(call), _details(call).get("arguments")), self._hides(call)

    def needs_caller(self, reply: Json) -> bool:
        choices = reply["choices"]
        return len(choices) > 1 or any(call.get("type") == _LEGACY for call in _calls(choices[0]["message"]))

    def conceal(self, reply: Json) -> Json:
        if isinstance(reply.get("data"), list):  # stored completions, or the messages of one
            return changed(reply, data=[self._concealed_message(self.conceal(item)) for item in reply["data"]])
        if not reply.get("choices"):
            return reply
        choices = []
        for choice in reply["choices"]:
            if message := choice.get("message"):
                choice = changed(choice, message=self._after_earlier(self._concealed_message(message)))
                choice = self._stopped(choice, message)
            choices.append(choice)
        return changed(reply, choices=choices)

    def _hides(self, call: Json) -> bool:
        return self.guard.hides(_name(call)) or (
            "custom" in call and self.guard.hides(_name(without(call, "function")))
        )

    def _concealed_message(self, message: Json) -> Json:
        calls = _calls(message)
        kept = [call for call in calls if not self._hides(call)]
        if len(kept) == len(calls):
            return message
        if not kept:
            return without(message, *_CALL_KEYS) | {"content": message.get("content") or ""}
        return _with_calls(message, [_signed(kept[0], calls[0]), *kept[1:]])

    def _after_earlier(self, message: Json) -> Json:
        if not self.earlier:
            return message
        merged: Json = {}
        for past in (*(without(reply["choices"][0]["message"], *_CALL_KEYS) for reply in self.earlier), message):
            _merge(merged, after_reasoning(past, [merged]), self.fragments)
        self.fragments.join()
        return message | merged

    def _stopped(self, choice: Json, message: Json) -> Json:
        calls = _calls(message)
        idle = calls and all(map(self._hides, calls)) and choice.get("finish_reason") in _CALL_KEYS
        return choice | {"finish_reason": "stop"} if idle else choice

    # Streams

    def begin_round(self) -> None:
        super().begin_round()
        self._choices: defaultdict[int, StreamedChoice] = defaultdict(StreamedChoice)
        self._last: Json = {}

    def translate(self, event: Json) -> list[Json]:
        self.reply |= {key: event[key] for key in ("id", "usage") if event.get(key)}
        if self.earlier and self.shown_id:
            event = changed(event, id=self.shown_id)
        if not event.get("choices"):
            return [event]
        self._last = event
        choices = [self._translate_choice(choice) for choice in event["choices"]]
        speaking = [choice for choice in choices if _speaks(choice)]
        ending = [choice for choice in choices if choice.get("finish_reason")]
        if speaking and ending:  # the text goes now, and the end must wait
            said = without(event, "usage") | {"choices": [choice | {"finish_reason": None} for choice in speaking]}
            return [said, event | {"choices": [without(choice, "logprobs") | {"delta": {}} for choice in ending]}]
        emptied = choices != event["choices"] and not any(any(choice["delta"].values()) for choice in choices)
        return [] if emptied and not (ending or event.get("usage")) else [changed(event, choices=choices)]

    def _translate_choice(self, choice: Json) -> Json:
        streamed = self._choices[choice.get("index") or 0]
        delta = choice.get("delta") or {}
        if _calls(choice.get("message") or {}):  # a whole message, in place of the pieces or beside them
            delta, choice = delta if streamed.calls else delta or choice["message"], without(choice, "message")
        _merge(streamed.message, without(delta, *_CALL_KEYS), self.fragments)
        if fragments := _calls(delta):
            delta = _with_calls(delta, [shown for piece in fragments if (shown := self._place(streamed, piece))])
        if self.earlier:
            delta = after_reasoning(delta, [reply["choices"][0]["message"] for reply in self.earlier])
            delta = without(delta, "role") if self.shown_id else delta
        return changed(choice, delta=delta)

    def _place(self, streamed: StreamedChoice, fragment: Json) -> Json | None:
        """Gather a piece of a call, and return what the caller can have of it now."""
        call = streamed.call_for(fragment)
        name = call.name
        call.add(fragment)
        if call.place is not None:
            kind = "custom" if "custom" in fragment else "function"
            details = _details(fragment) if call.name != name else without(_details(fragment), "name")
            if isinstance(details.get("arguments"), dict):
                details = details | {"arguments": _arguments(fragment)}
            return changed(without(fragment, "id"), index=call.place, **{kind: details})
        if fragment.get("type") != _LEGACY and self.guard.passes_early(call.name, whole=bool(call.pieces)):
            return self._release(streamed, call)
        return None

    def _release(self, streamed: StreamedChoice, call: StreamedCall) -> Json:
        call.place, streamed.forwarded = streamed.forwarded, streamed.forwarded + 1
        whole, first = call.whole() | {"index": call.place}, streamed.calls[0]
        return _signed(whole, first.fields) if call.place == 0 and self.guard.hides(first.name) else whole

    def flush(self) -> list[Json]:
        released, self.reply["choices"] = [], []
        for index, streamed in self._choices.items():
            calls = [call for call in streamed.calls if call.name or call.pieces]
            streamed.message = _with_calls(streamed.message, [call.whole() for call in calls])
            self.reply["choices"].append({"message": streamed.message})
            for call in calls:
                if call.place is None and not self._hides(call.whole()):
                    delta = _with_calls({}, [self._release(streamed, call)])
                    released.append({"index": index, "delta": delta, "finish_reason": None})
        return [without(self._last, "usage") | {"choices": [choice]} for choice in released]

    def closes(self, event: Json) -> bool:
        choices = event.get("choices") or []
        if any(choice.get("finish_reason") for choice in choices):
            return True
        return bool(event.get("usage") and (self.closing or not choices)) and not any(map(_speaks, choices))

    def close(self, event: Json) -> Json:
        if choices := event.get("choices"):
            stopped = [self._stopped(choice, self._choices[choice.get("index") or 0].message) for choice in choices]
            event = changed(event, choices=stopped)
        return self.with_usage(event) if event.get("usage") else event


def _calls(message: Json) -> list[Json]:
    legacy = [{"type": _LEGACY, "index": _LEGACY, "function": message[_LEGACY]}] if message.get(_LEGACY) else []
    return [*(message.get("tool_calls") or []), *legacy]


def _with_calls(message: Json, calls: list[Json]) -> Json:
    found: Json = {}
    for call in calls:
        if call.get("type") == _LEGACY:
            found[_LEGACY] = call["function"]
        else:
            found.setdefault("tool_calls", []).append(call)
    return changed(without(message, *set(_CALL_KEYS) - found.keys()), **found)


def _details(call: Json) -> Json:
    return call.get("function") or call.get("custom") or {}


def _name(call: Json) -> str:
    return str(_details(call).get("name") or "")


def _arguments(call: Json) -> str:
    arguments = _details(call).get("arguments", _details(call).get("input"))
    return dumps(arguments).decode() if isinstance(arguments, dict) else arguments or ""


def _speaks(choice: Json) -> bool:
    return any(without(choice.get("delta") or {}, "role").values())


def _signed(call: Json, first: Json) -> Json:
    return {key: first[key] for key in _SIGNATURE_KEYS if key in first} | call


def after_reasoning(message: Json, earlier: list[Json]) -> Json:
    """OpenRouter numbers its signed reasoning, and callers join the pieces that share a number."""
    taken = sum(len(past.get("reasoning_details") or []) for past in earlier)
    if not (taken and (details := message.get("reasoning_details"))):
        return message
    return message | {"reasoning_details": [part | {"index": (part.get("index") or 0) + taken} for part in details]}


def _merge(message: Json, delta: Json, fragments: Fragments) -> None:
    for key, value in delta.items():
        if (
            isinstance(value, str)
            and key not in ("role", "type", "id", "format")
            and not isinstance(message.get(key), list)
        ):
            fragments.add(message, key, value)
        elif isinstance(value, list) and isinstance(items := message.get(key) or [], list):
            message[key] = items
            for item in value:
                if key != "reasoning_details":
                    items.append(item)
                    continue
                if "data" in item or not items or any(items[-1].get(k) != item.get(k) for k in ("type", "index")):
                    items.append({})
                _merge(items[-1], item, fragments)
        elif value is not None:
            message[key] = value
