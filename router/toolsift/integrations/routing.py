"""The settings that the calls of one wrapped model, client or proxy share."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, get_args

from toolsift.errors import SelectionError
from toolsift.integrations.binding import Binding
from toolsift.integrations.providers.inline import APIS, ToolChanges, is_known_to_honour, is_refusal
from toolsift.integrations.providers.refusals import Refusals
from toolsift.integrations.record import Recorder
from toolsift.integrations.tally import Tally
from toolsift.integrations.threads import Threads
from toolsift.router import ToolRouter
from toolsift.selection.permissions import Allow, Permissions

logger = logging.getLogger("toolsift")

_INLINE = "inline tool changes"


@dataclass
class Routing:
    router: ToolRouter
    allow: Allow = None
    recover: bool = True
    learn: bool = False
    tool_changes: ToolChanges = "auto"
    shadow: bool = False
    """Send requests as they are, and only count what routing would have done."""
    record: str | Path | None = None
    tally: Tally | None = None
    recorder: Recorder | None = None
    threads: Threads = field(default_factory=Threads)
    refusals: Refusals = field(default_factory=Refusals)

    def __post_init__(self) -> None:
        if self.tool_changes not in get_args(ToolChanges):
            raise SelectionError(f"tool_changes must be 'auto', 'inline' or 'list', not {self.tool_changes!r}.")
        self.allow = self.permissions = Permissions(self.allow, deny=self.router.overlay.hidden)
        if self.shadow and self.tally is None:
            self.tally = Tally.of(self.router)
        if self.record and self.recorder is None:
            self.recorder = Recorder(self.record)

    def __deepcopy__(self, _: object) -> Self:
        """A deep copy of a wrapped model shares its router."""
        return self

    def narrowed(self, allow: Allow) -> Self:
        """Permits only what both permit."""
        return self if allow is None else replace(self, allow=self.permissions.narrowed(allow))

    def goes_inline(self, api: str, host: str, model: str) -> bool:
        """`api` is `chat`, `responses` or `messages`."""
        if api not in APIS or self.tool_changes != "auto":
            return api in APIS and self.tool_changes == "inline"
        return is_known_to_honour(api, host, model) and not self.refusals.has(_INLINE, model)

    def falls_back_to_list(self, model: str, complaint: str, *, sent_changes: bool) -> bool:
        """After the provider rejected an inline request. Its words for a refusal may be unknown here."""
        if self.tool_changes != "auto":
            return False
        if refused := is_refusal(complaint):
            self.refusals.add(_INLINE, model)
        return refused or sent_changes

    def note_failure(self, error: Exception) -> None:
        """Counting or recording a request failed, which must not fail the request. An error can quote the prompt."""
        if self.tally:
            self.tally.count_failure()
        logger.warning("A request was not counted or recorded (%s).", type(error).__name__)

    def bind(self, conversation: Any, tools: Iterable[Any], *, recover: bool = True, **options: Any) -> Binding:
        recover = recover and self.recover
        return Binding(self.router, conversation, tools=tools, allow=self.allow, recover=recover, **options)
