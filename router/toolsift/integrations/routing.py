"""The settings that the calls of one wrapped model, client or proxy share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from toolsift.integrations.binding import Binding
from toolsift.integrations.threads import Threads
from toolsift.router import ToolRouter
from toolsift.selection.constraints import Allow, name_list


@dataclass
class Routing:
    router: ToolRouter
    allow: Allow = None
    recover: bool = True
    learn: bool = False
    threads: Threads = field(default_factory=Threads)

    def __post_init__(self) -> None:
        if self.allow is not None and not callable(self.allow):
            self.allow = name_list(self.allow)  # an iterator can be read only once
        self.permits = as_test(self.allow)

    def __deepcopy__(self, _: object) -> Self:
        """A deep copy of a wrapped model shares its router."""
        return self

    def narrowed(self, allow: Allow) -> Self:
        """Permits only what both permit."""
        further = as_test(allow)
        return self if allow is None else replace(self, allow=lambda name: further(name) and self.permits(name))

    def bind(self, conversation: Any, tools: Iterable[Any], *, recover: bool = True, **options: Any) -> Binding:
        recover = recover and self.recover
        return Binding(self.router, conversation, tools=tools, allow=self.allow, recover=recover, **options)


def as_test(allow: Allow) -> Callable[[str], bool]:
    if allow is None:
        return lambda _: True
    return allow if callable(allow) else frozenset(name_list(allow)).__contains__
