"""The three wire formats, each rewritten in one place for both the SDK wrapper and the proxy."""

from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json
from toolsift.integrations.wire.chat import ChatExchange
from toolsift.integrations.wire.exchange import Exchange
from toolsift.integrations.wire.messages import MessagesExchange
from toolsift.integrations.wire.responses import ResponsesExchange


def exchange_for(path: str) -> type[Exchange] | None:
    """The format of a POST to this path, if it is one to route."""
    path = path.partition("?")[0].rstrip("/")
    if path.endswith("/chat/completions"):
        return ChatExchange
    if path.endswith("/responses"):
        return ResponsesExchange
    if path.endswith("/messages") and "/threads/" not in path:  # OpenAI's Assistants API has messages too
        return MessagesExchange
    return None


def needs_routing(routing: Routing, body: Json) -> bool:
    """A request with nothing to route, or with Chat's legacy `functions`, is sent as it is."""
    return bool(body.get("tools") or routing.router.specs or routing.router.tools) and not body.get("functions")


__all__ = ["Exchange", "exchange_for", "needs_routing"]
