"""What the gateway and its clients tell each other on meeting, and the news of changed lists afterwards."""

import logging
from collections import deque
from collections.abc import Iterable
from typing import Any

from mcp.server.context import CallNext
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.subscriptions import PromptsListChanged, ServerEvent, ToolsListChanged

from toolsift.servers.gateway.directory import Directory
from toolsift.servers.gateway.questions import Context, abilities_of
from toolsift.servers.gateway.upstream import Upstream

logger = logging.getLogger("toolsift")

# Not roots: a server such as filesystem would put them in place of the folders that its config allows.
_ABILITIES = ("elicitation", "sampling")
_REMEMBERED_SESSIONS = 1000


class Announcer:
    """A stateless client hears of a change on the bus, and an older one in its session."""

    def __init__(self) -> None:
        self.bus = InMemorySubscriptionBus()
        self.sessions: deque[ServerSession] = deque(maxlen=_REMEMBERED_SESSIONS)

    async def announce(self, event: ServerEvent) -> None:
        await self.bus.publish(event)
        for session in list(self.sessions):
            match event:
                case ToolsListChanged():
                    await session.send_tool_list_changed()
                case PromptsListChanged():
                    await session.send_prompt_list_changed()
                case _:
                    await session.send_resource_list_changed()


class Handshake:
    """Middleware. It passes the client's abilities to the servers, and the servers' instructions to the client."""

    def __init__(self, directory: Directory, announcer: Announcer, *, shared: bool) -> None:
        self._directory, self._announcer = directory, announcer
        self._told: set[Upstream] | None = None  # the servers whose instructions every client has had
        self._declared = False
        if shared:  # one client's arrival must not restart the others' servers
            self._declare({name: {} for name in _ABILITIES})

    async def __call__(self, ctx: Context, call_next: CallNext) -> Any:
        abilities = abilities_of(ctx)
        if not self._declared and (abilities or ctx.method not in ("server/discover", "ping")):
            self._declare({name: abilities[name] for name in _ABILITIES if name in abilities})
        result = await call_next(ctx)
        if ctx.method == "notifications/initialized":
            self._announcer.sessions.append(ctx.session)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            await self._directory.settle(briefly=True)
            result |= self._instructions()
            for kind in ("tools", "prompts", "resources"):
                result["capabilities"][kind] = {"listChanged": True}
        return result

    def missed_instructions(self, upstreams: Iterable[Upstream]) -> dict[str, str]:
        """Of servers that came up after a handshake."""
        return {up.name: up.instructions for up in upstreams if up.instructions and up not in (self._told or ())}

    def _instructions(self) -> dict[str, str]:
        serving = self._directory.serving
        self._told = set(serving) if self._told is None else self._told & set(serving)
        parts = [
            f"# {up.name} (its tools are named {up.name}__*)\n\n{up.instructions}" for up in serving if up.instructions
        ]
        return {"instructions": "\n\n".join(parts)} if parts else {}

    def _declare(self, abilities: dict[str, Any]) -> None:
        self._declared = True
        if lacking := [name for name in _ABILITIES if name not in abilities]:
            logger.warning("The client offers no %s, so servers may hide the tools that need it.", " or ".join(lacking))
        for upstream in self._directory.upstreams:
            upstream.declare(abilities)
