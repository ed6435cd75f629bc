"""The one interface through which anything is measured, and toolsift behind it."""

from collections.abc import Sequence
from typing import Any, Protocol

from toolsift.evaluation.turns import Messages
from toolsift.router import ToolRouter


class Retriever(Protocol):
    """Built once for a catalog. One that caches turns adds `clear_cache()`, so that it is timed cold."""

    def retrieve(self, messages: Messages, k: int) -> Sequence[str]:
        """The names of up to `k` tools to bind for these OpenAI chat messages, best first."""


class ToolsiftRetriever:
    """What `ToolRouter(tools, **options).select` really binds, small talk and carry-over included."""

    def __init__(self, tools: Sequence[Any], **options: Any) -> None:
        self.router = ToolRouter(tools, **options)

    def retrieve(self, messages: Messages, k: int) -> list[str]:
        if self.router.always_include and len(pins := self.router.step(()).pins) >= k:  # they leave no room
            return [self.router.catalog.names[row] for row in pins[:k]]
        return [hit.name for hit in self.router.select(messages, max_tools=k).hits]

    def clear_cache(self) -> None:
        self.router.clear_cache()
