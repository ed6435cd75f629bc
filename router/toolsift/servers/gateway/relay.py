"""Carry one request to a server and its outcome back, between any two versions of the protocol."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from anyio.abc import TaskGroup
from cachetools import TTLCache
from mcp import Client, types

from toolsift.servers.gateway.questions import ABILITY_FOR, Context, abilities_of, ask_in_session, is_stateless, refusal
from toolsift.servers.gateway.upstream import ON_BEHALF, Upstream, UpstreamError

Params = types.CallToolRequestParams | types.GetPromptRequestParams | types.ReadResourceRequestParams
Send = Callable[[Client, "RelayedCall", dict[str, Any]], Awaitable[Any]]
"""Sends the request, passing the dict on as keywords."""

MAX_ROUNDS = 10
_MAX_PARKED = 1000
_PARKED = "toolsift:"  # starts a request state of the gateway's own
_QUESTION = "question"


class RelayedCall:
    """A request under way. It outlives the client's, if a stateless client must come back with an answer."""

    def __init__(self, context: Context, client: object, upstream: Upstream, timeout: float) -> None:
        self.context = context
        self.scope = anyio.CancelScope()
        self.events: asyncio.Queue[Any] = asyncio.Queue()
        """Questions for a stateless client, and last the result or an exception."""
        self.answers: asyncio.Queue[Any] = asyncio.Queue()
        self._client, self._upstream, self._timeout = client, upstream, timeout
        self._asking = asyncio.Lock()

    async def run(self, send: Send, params: Params) -> None:
        self._extend()
        with self.scope, self._upstream.questions.going_to(self._client, self._ask):
            try:
                self.events.put_nowait(await self._outcome(send, params))
            except Exception as error:
                self.events.put_nowait(error)
        if self.scope.cancelled_caught:
            silence = f"MCP server {self._upstream.name!r} was silent for {self._timeout:g} seconds"
            self.events.put_nowait(UpstreamError(f"{silence}, and the call was cancelled. It may or may not have run."))

    async def progressed(self, progress: float, total: float | None, message: str | None) -> None:
        self._extend()
        await self.context.session.report_progress(progress, total, message)

    def _extend(self) -> None:
        self.scope.deadline = anyio.current_time() + self._timeout

    async def _outcome(self, send: Send, params: Params) -> Any:
        options: dict[str, Any] = {"input_responses": params.input_responses, "request_state": params.request_state}
        options |= {"meta": {ON_BEHALF: abilities_of(self.context)}, "allow_input_required": True}
        for _ in range(MAX_ROUNDS):
            result = await self._upstream.request(lambda client: send(client, self, options))
            if is_stateless(self.context) or not isinstance(result, types.InputRequiredResult):
                return result
            answers = {key: await self._ask(question) for key, question in (result.input_requests or {}).items()}
            for answer in answers.values():
                if isinstance(answer, types.ErrorData):
                    raise UpstreamError(answer.message)
            options.update(input_responses=answers or None, request_state=result.request_state)
        raise UpstreamError(f"MCP server {self._upstream.name!r} still wanted input after {MAX_ROUNDS} rounds.")

    async def _ask(self, question: types.InputRequest) -> Any:
        if ABILITY_FOR[question.method] not in abilities_of(self.context):
            return refusal(self._upstream.name, question, "this client does not offer it")
        async with self._asking:
            self._extend()
            if is_stateless(self.context):
                self.events.put_nowait(question)
                answer = await self.answers.get()
            else:
                answer = await ask_in_session(self.context, question)
            self._extend()
            return answer


class Relay:
    def __init__(self, tasks: TaskGroup, timeout: float, *, shared: bool) -> None:
        """With `shared`, there may be many clients."""
        self._tasks, self._timeout, self._shared = tasks, timeout, shared
        self._parked: TTLCache[str, RelayedCall] = TTLCache(_MAX_PARKED, timeout)

    async def forward(self, context: Context, params: Params, upstream: Upstream, send: Send) -> Any:
        if params.request_state and params.request_state.startswith(_PARKED):
            call = self._resume(context, params.request_state, params.input_responses or {})
        else:
            call = RelayedCall(context, self._client_of(context), upstream, self._timeout)
            self._tasks.start_soon(call.run, send, params)
        try:
            event = await call.events.get()
        except anyio.get_cancelled_exc_class():
            call.scope.cancel()
            raise
        if isinstance(event, Exception):
            raise event
        if isinstance(event, types.Result):
            event.meta = {key: value for key, value in (event.meta or {}).items() if key != types.SERVER_INFO_META_KEY}
            return event.model_copy(update={"meta": event.meta or None})
        self._parked[state := _PARKED + secrets.token_urlsafe()] = call
        return types.InputRequiredResult(input_requests={_QUESTION: event}, request_state=state)

    def _resume(self, context: Context, state: str, answers: types.InputResponses) -> RelayedCall:
        if (call := self._parked.pop(state, None)) is None:
            raise UpstreamError("The answer came too late, and the call was cancelled. It may or may not have run.")
        unanswered = types.ErrorData(code=types.INVALID_REQUEST, message="The client gave no answer.")
        call.context = context
        call.answers.put_nowait(answers.get(_QUESTION, unanswered))
        return call

    def _client_of(self, context: Context) -> object:
        """The same object for two requests only if they are surely one client's."""
        if not self._shared:
            return self
        return context if is_stateless(context) else context.session.client_params
