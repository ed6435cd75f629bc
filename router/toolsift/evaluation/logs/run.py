"""A logged conversation, and the model calls in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolsift.errors import ToolsiftError
from toolsift.integrations.values import Json


class LogError(ToolsiftError, ValueError):
    """A log is missing, malformed, or holds nothing to measure."""


class RunStep(NamedTuple):
    """One call of the model."""

    messages: Sequence[Json]
    """What it was sent."""
    called: list[str]
    """The tools that it called, each once."""
    first_uses: list[str]
    """Those of `called` that the run had not called before."""


@dataclass(frozen=True)
class Run:
    messages: Sequence[Json]
    """In the Chat Completions format, text only."""
    tools: Sequence[Json] = ()
    """The request's own, where there is no catalog."""
    task: str = ""
    """Runs of one task are never split between teaching and testing."""
    source: str = ""
    """The file and line."""
    success: bool | None = None

    @property
    def calls(self) -> list[str]:
        return [name for message in self.messages for name in calls_of(message)]

    def steps(self) -> Iterator[RunStep]:
        """A greeting before the user has spoken is no step."""
        used: set[str] = set()
        user_spoke = False
        for position, message in enumerate(self.messages):
            user_spoke |= message["role"] == "user"
            called = list(dict.fromkeys(calls_of(message)))
            if message["role"] == "assistant" and (user_spoke or (called and position)):
                yield RunStep(self.messages[:position], called, [name for name in called if name not in used])
            used.update(called)


class Logged(NamedTuple):
    """A conversation as one entry of a log has it. A later entry may take it further."""

    messages: list[Json]
    source: str
    tools: Sequence[Json] = ()
    task: str = ""
    success: bool | None = None
    is_request: bool = False
    """A request that is logged twice was retried. Two equal conversations are two runs."""
    key: str | None = None
    continues: str | None = None
    """The `key` of the entry that holds the messages before these."""


def calls_of(message: Json) -> list[str]:
    return [call["function"]["name"] for call in message.get("tool_calls") or ()]
