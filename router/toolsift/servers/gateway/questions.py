"""A server's questions (elicitation, sampling, roots) go to the client whose call raised them."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from mcp import types
from mcp.server import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

logger = logging.getLogger("toolsift")

Context = ServerRequestContext[Any, Any]
Ask = Callable[[types.InputRequest], Awaitable[Any]]
"""Gives the answer, or `ErrorData`."""

ABILITY_FOR = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
_ANSWER_TYPES: dict[str, Any] = {
    "elicitation/create": types.ElicitResult,
    "sampling/createMessage": types.CreateMessageResultWithTools,
    "roots/list": types.ListRootsResult,
}


class _Asker(NamedTuple):
    client: object
    ask: Ask


class Questions:
    """For a server that speaks a protocol before 2026-07-28, where a question does not say which call it is for."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._running: list[_Asker] = []

    @contextmanager
    def going_to(self, client: object, ask: Ask) -> Iterator[None]:
        self._running.append(asker := _Asker(client, ask))
        try:
            yield
        finally:
            self._running.remove(asker)

    async def sample(self, _: object, params: types.CreateMessageRequestParams) -> Any:
        return await self._ask(types.CreateMessageRequest(params=params))

    async def elicit(self, _: object, params: types.ElicitRequestParams) -> Any:
        return await self._ask(types.ElicitRequest(params=params))

    async def _ask(self, question: types.InputRequest) -> Any:
        if len({id(asker.client) for asker in self._running}) != 1:  # one user must never get another's question
            return refusal(self._server, question, "the gateway cannot tell which of its clients it is for")
        return await self._running[-1].ask(question)


def is_stateless(context: Context) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


def abilities_of(context: Context) -> dict[str, Any]:
    """The client's capabilities that let it answer questions."""
    capabilities = context.session.client_capabilities
    declared = capabilities.model_dump(by_alias=True, exclude_none=True) if capabilities else {}
    if context.method == "initialize" and isinstance(given := (context.params or {}).get("capabilities"), dict):
        declared = given
    return {name: declared[name] for name in ABILITY_FOR.values() if isinstance(declared.get(name), dict)}


async def ask_in_session(context: Context, question: types.InputRequest) -> Any:
    related = ServerMessageMetadata(related_request_id=context.request_id)
    try:
        return await context.session.send_request(question, _ANSWER_TYPES[question.method], metadata=related)
    except MCPError as error:
        return error.error


def refusal(server: str, question: types.InputRequest, reason: str) -> types.ErrorData:
    message = f"MCP server {server!r} asked for {ABILITY_FOR[question.method]}, but {reason}."
    logger.warning("%s", message)
    return types.ErrorData(code=types.INVALID_REQUEST, message=message)
