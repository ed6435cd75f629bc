"""What the frameworks that run the tool loop themselves share. There, the search is one more tool of the agent."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import compress
from typing import Any

from anyio.to_thread import run_sync

from toolsift.errors import SelectionError
from toolsift.integrations.binding import Binding
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json
from toolsift.tools.patterns import Spelling, ToolNames


class FrameworkRouting(Routing):
    def __post_init__(self) -> None:
        if self.record:
            raise SelectionError("`record` is for a wrapped OpenAI or Anthropic client, and for the proxy.")
        super().__post_init__()


async def permitted_names(routing: Routing, spellings: Iterable[Spelling]) -> set[str]:
    names = ToolNames(list(spellings))
    mask = await run_sync(routing.permissions.mask, names)
    return {spelling.name for spelling in compress(names.spellings, mask)}


def bind_permitted(
    routing: Routing, conversation: Any, definitions: Collection[Json], unrouted: Collection[str], **options: Any
) -> Binding:
    """Routes these permitted tools and no others: the agent cannot run those of the router's catalog. This blocks."""
    only_these = replace(routing, allow={definition["name"] for definition in definitions}.__contains__)
    binding = only_these.bind(conversation, definitions, **options)
    binding.avoid_name_collision(unrouted)
    return binding
