"""The settings that the calls of one wrapped model, client or proxy share."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from toolsift.integrations.binding import Binding
from toolsift.integrations.refusals import Refusals
from toolsift.integrations.threads import Threads
from toolsift.router import ToolRouter
from toolsift.selection.permissions import Allow, Permissions


@dataclass
class Routing:
    router: ToolRouter
    allow: Allow = None
    recover: bool = True
    learn: bool = False
    threads: Threads = field(default_factory=Threads)
    refusals: Refusals = field(default_factory=Refusals)

    def __post_init__(self) -> None:
        self.allow = self.permissions = Permissions(self.allow)
        self.permits = self.permissions.permits

    def __deepcopy__(self, _: object) -> Self:
        """A deep copy of a wrapped model shares its router."""
        return self

    def narrowed(self, allow: Allow) -> Self:
        """Permits only what both permit."""
        return self if allow is None else replace(self, allow=self.permissions.narrowed(allow))

    def bind(self, conversation: Any, tools: Iterable[Any], *, recover: bool = True, **options: Any) -> Binding:
        recover = recover and self.recover
        return Binding(self.router, conversation, tools=tools, allow=self.allow, recover=recover, **options)
