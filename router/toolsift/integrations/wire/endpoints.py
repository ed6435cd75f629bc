"""What toolsift does with a request, by its method and path."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from toolsift.errors import SelectionError
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json
from toolsift.integrations.wire.chat import ChatExchange
from toolsift.integrations.wire.exchange import Exchange
from toolsift.integrations.wire.messages import MessagesExchange
from toolsift.integrations.wire.passage import Passage
from toolsift.integrations.wire.responses import ResponsesExchange

FORMATS: dict[str, type[Exchange]] = {
    "/chat/completions": ChatExchange,
    "/responses": ResponsesExchange,
    "/messages": MessagesExchange,
}
# APIs that hand out tool calls in a form that is not read here.
_UNREAD = re.compile(r"/(batches|threads|sessions|agents|realtime|live|chatkit|interactions)(/|$)|[?#\\\x00-\x20]")
_MESSAGES_OF_OTHER_APIS = re.compile(r"/(threads|sessions)/[^/]+/messages$")
_STORED = re.compile(r"/(chat/completions|responses|conversations)(/|$)")
_WITHOUT_CALLS = re.compile(
    r"/(embeddings|moderations|completions|count_tokens|input_tokens|rerank|tokenize|detokenize|api/show)$"
    r"|/(audio|images|videos|files|uploads|vector_stores|containers|skills|fine_tuning|organizations?)(/[\w/-]*)?$"
)


class Endpoint(NamedTuple):
    format: type[Exchange]
    generates: bool
    """Otherwise it reads what the provider has stored."""

    def start(self, routing: Routing, body: Json, host: str) -> Exchange | Passage | None:
        """None for a request to send as it is. This blocks."""
        # Anthropic's `thread` holds the tools of its first request. Chat's legacy `functions` are not routed.
        has_tools = body.get("tools") or body.get("thread") or routing.router.specs or routing.router.tools
        if has_tools and not body.get("functions"):
            return (
                Passage.in_shadow(routing, self.format, body, host)
                if routing.shadow
                else self.format(routing, body, host)
            )
        return Passage(routing, self.format, body) if routing.permissions.restricted else None


def endpoint_for(routing: Routing, method: str, path: str) -> Endpoint | None:
    """None for a request to send as it is. With permissions set, one that is not known to be safe is refused."""
    method, path, restricted = method.upper(), _normalised(path), routing.permissions.restricted
    kind = next((kind for ending, kind in FORMATS.items() if path.endswith(ending)), None)
    if method == "POST" and kind and not _MESSAGES_OF_OTHER_APIS.search(path):
        return Endpoint(kind, generates=True)
    if _UNREAD.search(path):
        safe = method == "DELETE"
    elif stored := _STORED.search(path):
        kind = FORMATS.get(f"/{stored[1]}", ResponsesExchange)
        respelled = not routing.shadow and routing.router.catalog.aliases
        return Endpoint(kind, generates=False) if restricted or respelled else None
    else:
        safe = method in ("GET", "HEAD", "OPTIONS", "DELETE") or bool(_WITHOUT_CALLS.search(path))
    if restricted and not safe:
        raise unenforceable(f"{method} {path[:200]!r}")
    return None


def unenforceable(what: str) -> SelectionError:
    return SelectionError(
        f"Refusing {what}: permissions are set, and toolsift cannot check the tool calls that it returns. "
        "Use Chat Completions, Responses or Messages over HTTP."
    )


def _normalised(path: str) -> str:
    """Servers take many spellings of one path."""
    segments = (segment.partition(";")[0] for segment in unquote(path.partition("?")[0]).lower().split("/"))
    return "".join(f"/{segment}" for segment in segments if segment not in ("", "."))
