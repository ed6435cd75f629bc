"""Claude Code's transcripts, in which a line is one block of one message."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from toolsift.evaluation.logs.bodies import as_chat
from toolsift.evaluation.logs.run import Logged
from toolsift.integrations.values import Json

_OPEN_THREADS = 16


def is_transcript_line(value: Any) -> bool:
    match value:
        case {"type": "user" | "assistant", "message": dict()} | {"type": str(), "sessionId": _}:
            return True
        case {"type": "summary" | "file-history-snapshot"} | {"type": "system", "subtype": _}:
            return True
    return False


@dataclass
class _Thread:
    source: str
    session: str
    messages: list[Json] = field(default_factory=list)
    replies: dict[str, Json] = field(default_factory=dict)
    """By the API's message id."""
    lines: set[str] = field(default_factory=set)

    def add(self, line: Json) -> None:
        message = line["message"]
        if line.get("uuid") in self.lines or message.get("model") == "<synthetic>":  # an error notice
            return
        if "uuid" in line:
            self.lines.add(line["uuid"])
        for new in as_chat([{"role": line["type"], "content": message.get("content")}]):
            # A call's result can be written before the same reply's next call.
            is_reply = line["type"] == "assistant" and "id" in message
            reply = self.replies.setdefault(message["id"], new) if is_reply else new
            if reply is new:
                self.messages.append(new)
            else:
                reply["content"] += new["content"]
                reply.setdefault("tool_calls", []).extend(new.get("tool_calls", ()))

    def logged(self) -> Logged:
        return Logged(as_chat(self.messages), self.source, task=self.session)


class Transcripts:
    """A session, each of its subagents, and what follows each compaction are separate runs."""

    def __init__(self) -> None:
        self._threads: dict[tuple[str, str], _Thread] = {}

    def add(self, line: Json, source: str) -> Iterator[Logged]:
        """Yields the conversations that this line shows to be over."""
        session = str(line.get("sessionId") or line.get("session_id") or "")
        subagent = line.get("agentId", True) if line.get("isSidechain") else line.get("parent_tool_use_id")
        key = (session, str(subagent))
        is_message = line["type"] in ("user", "assistant")
        opens_subagent = is_message and subagent is True and line.get("parentUuid", "") is None
        if (opens_subagent or line.get("subtype") == "compact_boundary") and key in self._threads:
            yield self._threads.pop(key).logged()
        if is_message:
            thread = self._threads.pop(key) if key in self._threads else _Thread(source, session)
            self._threads[key] = thread  # newest last
            thread.add(line)
            if len(self._threads) > _OPEN_THREADS:
                yield self._threads.pop(next(iter(self._threads))).logged()

    def close(self) -> Iterator[Logged]:
        return (thread.logged() for thread in self._threads.values())
