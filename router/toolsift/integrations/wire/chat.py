"""Requests of OpenAI's Chat Completions."""

from collections.abc import Sequence

from toolsift.integrations.values import Call, Json
from toolsift.integrations.wire.chat_splicer import ChatSplicer
from toolsift.integrations.wire.exchange import Exchange


class ChatExchange(Exchange):
    api, splicer = "chat", ChatSplicer

    @staticmethod
    def is_native(tool: Json) -> bool:
        return isinstance(tool.get(str(tool.get("type"))), dict)

    @staticmethod
    def define(function: Json, strict: bool) -> Json:
        return {"type": "function", "function": function | ({"strict": True} if strict else {})}

    def said(self, reply: Json) -> list[Json]:
        # Other keys stay: some servers want their reasoning or its signature back.
        message = (reply.get("choices") or [{}])[0].get("message") or {}
        return [{"role": "assistant"} | {key: value for key, value in message.items() if value or key == "content"}]

    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in answers]

    def follow(self, answers: Sequence[tuple[Call, str]]) -> None:
        # Some servers give no ids, or the same one twice, and then refuse to take that back.
        calls = self.replies.reply["choices"][0]["message"]["tool_calls"]
        if len({call.get("id") for call in calls} - {None, ""}) < len(calls):
            for number, call in enumerate(calls):
                call["id"] = f"call{len(self.replies.earlier)}{number:04}"  # Mistral wants nine letters or digits
        super().follow(
            [(call._replace(id=made["id"]), text) for made, (call, text) in zip(calls, answers, strict=True)]
        )
