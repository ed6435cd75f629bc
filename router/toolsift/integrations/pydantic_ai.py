"""A pydantic-ai model that is sent only the tools that a turn needs. The agent can still run all of its own."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

from pydantic_ai import ModelHTTPError, RunContext, ToolDefinition
from pydantic_ai import messages as m
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings, ToolOrOutput
from pydantic_ai.usage import RequestUsage

from toolsift.integrations.definitions import LABELS
from toolsift.integrations.recovery import Gate, Recovery
from toolsift.integrations.routing import Routing
from toolsift.integrations.thinking import STALE_THINKING
from toolsift.integrations.values import Call
from toolsift.router import ToolRouter

T = TypeVar("T")


def wrap(model: Model, router: ToolRouter, **options: Any) -> Model:
    return RoutedPydanticModel(model, Routing(router, **options))


class RoutedPydanticModel(WrapperModel):
    """Routes the agent's function tools. The router gives the settings and what was learned."""

    def __init__(self, model: Model, routing: Routing) -> None:
        super().__init__(model)
        self._routing = routing

    async def request(
        self,
        messages: list[m.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> m.ModelResponse:
        call = await asyncio.to_thread(_PydanticCall, self._routing, messages, model_settings, model_request_parameters)
        while True:
            response = await call.send(self.wrapped.request)
            if not await call.goes_on(response):
                return call.shown(response)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[m.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        call = await asyncio.to_thread(_PydanticCall, self._routing, messages, model_settings, model_request_parameters)
        start: Callable[..., AbstractAsyncContextManager[StreamedResponse]] = self.wrapped.request_stream
        async with AsyncExitStack() as streams:

            async def open_stream(*request: Any) -> StreamedResponse:
                return await streams.enter_async_context(start(*request, run_context))

            yield _PydanticStream(call, await call.send(open_stream), open_stream)

    async def count_tokens(
        self,
        messages: list[m.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> RequestUsage:
        call = await asyncio.to_thread(_PydanticCall, self._routing, messages, model_settings, model_request_parameters)
        return await call.send(self.wrapped.count_tokens)


class _PydanticCall:
    def __init__(
        self,
        routing: Routing,
        messages: list[m.ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> None:
        self._messages, self._settings, self._parameters = messages, settings, parameters
        tools = parameters.function_tools
        # pydantic-ai decides itself when its own tools, and deferred ones, are shown.
        self._routed = {tool.name for tool in tools if not (tool.tool_kind or tool.defer_loading)}
        self.binding = routing.narrowed(self._routed).bind(
            [*_instructions(parameters), *_conversation(messages)],
            [_definition(tool) for tool in tools if tool.name in self._routed],
            tool_choice=self._routed_choice() if any(map(routing.permits, self._routed)) else None,
            # A conversation kept by the provider would keep the search too.
            recover="openai_conversation_id" not in (settings or {}),
        )
        self.recovery = Recovery(routing, self.binding, {tool.name for tool in tools} - self._routed)
        self._spent: list[RequestUsage] = []

    def _routed_choice(self) -> Any:
        choice = (self._settings or {}).get("tool_choice")
        names = choice.function_tools if isinstance(choice, ToolOrOutput) else choice
        return {"tools": [name for name in names if name in self._routed]} if isinstance(names, list) else choice

    async def send(self, send: Callable[..., Awaitable[T]]) -> T:
        """A request refused for thinking that was signed under other tools goes again without it."""
        try:
            return await send(*self._request())
        except ModelHTTPError as error:
            if STALE_THINKING not in str(error):
                raise
        self._messages = [_without_thinking(message) for message in self._messages]
        return await send(*self._request())

    def _request(self) -> tuple[list[m.ModelMessage], ModelSettings | None, ModelRequestParameters]:
        tools = [tool for tool in self._parameters.function_tools if self.recovery.sends(tool.name)]
        if search := self.binding.search_tool:
            tools.append(ToolDefinition(parameters_json_schema=search.pop("parameters"), **search))
        outward, settings = self.binding.aliases.outward, self._settings
        if settings and isinstance(choice := settings.get("tool_choice"), list):
            settings = {**settings, "tool_choice": [*map(outward, choice)]}
        elif settings and isinstance(choice, ToolOrOutput):
            settings = {**settings, "tool_choice": ToolOrOutput([*map(outward, choice.function_tools)])}
        return outward(self._messages), settings, replace(self._parameters, function_tools=outward(tools))

    async def goes_on(self, response: m.ModelResponse) -> bool:
        response = self.binding.aliases.inward(response)
        calls = [Call(part.tool_call_id, part.tool_name, part.args) for part in response.tool_calls]
        if answers := await asyncio.to_thread(self.recovery.answer, calls):
            results = [m.ToolReturnPart(call.name, text, call.id) for call, text in answers]
            self._messages = [*self._messages, response, m.ModelRequest(results)]
            self._spent.append(response.usage)
        return bool(answers)

    def hides(self, part: m.ModelResponsePart) -> bool:
        return isinstance(part, m.ToolCallPart) and self.recovery.hides(self.binding.aliases.inward(part.tool_name))

    def usage(self, last: RequestUsage) -> RequestUsage:
        return sum(self._spent, last)

    def shown(self, response: m.ModelResponse, before: Sequence[m.ModelResponsePart] = ()) -> m.ModelResponse:
        parts = [part for part in response.parts if not self.hides(part)]
        # A stored response with an unanswered call cannot be continued, so its id is not offered.
        response_id = response.provider_response_id if len(parts) == len(response.parts) else None
        parts = self.binding.aliases.inward([*before, *parts])
        return replace(response, parts=parts, usage=self.usage(response.usage), provider_response_id=response_id)


class _PydanticStream(StreamedResponse):
    """The rounds of a call as one response."""

    def __init__(
        self, call: _PydanticCall, first: StreamedResponse, send: Callable[..., Awaitable[StreamedResponse]]
    ) -> None:
        super().__init__(first.model_request_parameters)
        self._call, self._round, self._send = call, first, send
        self._earlier: list[m.ModelResponsePart] = []

    def __aiter__(self) -> AsyncIterator[m.ModelResponseStreamEvent]:
        self._event_iterator = self._event_iterator or self._get_event_iterator()
        return self._event_iterator

    async def _get_event_iterator(self) -> AsyncIterator[m.ModelResponseStreamEvent]:
        while True:
            gate: Gate[m.ModelResponseStreamEvent] = Gate(self._call.binding)
            places: dict[int, int] = {}
            async for event in self._round:
                for shown in self._admit(self._call.binding.aliases.inward(event), gate, places):
                    yield shown
            response = self._round.get()
            if self.cancelled or not await self._call.goes_on(response):
                break
            self._round = await self._call.send(self._send)
            self._earlier += [part for part in response.parts if gate.open and not self._call.hides(part)]
        for event in gate.release():
            yield event

    def _admit(
        self, event: m.ModelResponseStreamEvent, gate: Gate[m.ModelResponseStreamEvent], places: dict[int, int]
    ) -> list[m.ModelResponseStreamEvent]:
        if isinstance(event, m.FinalResultEvent):
            if self.final_result_event:
                return []
            self.final_result_event = event
            return gate.admit(event, answers=True)
        part = event.part if isinstance(event, m.PartStartEvent) else None
        if part and not self._call.hides(part):
            places.setdefault(event.index, len(self._earlier) + len(places))
        if event.index not in places:
            return []
        answers = part is not None and not isinstance(part, m.ThinkingPart)
        return gate.admit(replace(event, index=places[event.index]), answers=answers)

    def get(self) -> m.ModelResponse:
        return self._call.shown(self._round.get(), self._earlier)

    async def close_stream(self) -> None:
        await self._round.cancel()

    @property
    def usage(self) -> RequestUsage:
        return self._call.usage(self._round.usage)

    @property
    def model_name(self) -> str:
        return self._round.model_name

    @property
    def provider_name(self) -> str | None:
        return self._round.provider_name

    @property
    def provider_url(self) -> str | None:
        return self._round.provider_url

    @property
    def timestamp(self) -> datetime:
        return self._round.timestamp


def _without_thinking(message: m.ModelMessage) -> m.ModelMessage:
    if isinstance(message, m.ModelRequest):
        return message
    return replace(message, parts=[part for part in message.parts if not isinstance(part, m.ThinkingPart)])


def _definition(tool: ToolDefinition) -> dict[str, Any]:
    labels = {key: (tool.metadata or {}).get(key) for key in LABELS}
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema, **labels}


def _instructions(parameters: ModelRequestParameters) -> list[dict[str, Any]]:
    return [{"role": "system", "content": part.content} for part in parameters.instruction_parts or ()]


def _conversation(messages: list[m.ModelMessage]) -> Iterator[dict[str, Any]]:
    for message in messages:
        if isinstance(message, m.ModelResponse):
            calls = [{"name": part.tool_name} for part in message.tool_calls]
            yield {"role": "assistant", "content": message.text, "tool_calls": calls}
            continue
        for part in message.parts:
            if isinstance(part, m.SystemPromptPart):
                yield {"role": "system", "content": part.content}
            elif isinstance(part, m.UserPromptPart):
                items = [part.content] if isinstance(part.content, str) else part.content
                yield {"role": "user", "content": [_block(item) for item in items]}


def _block(item: Any) -> Any:
    if isinstance(item, str | m.TextContent):
        return item if isinstance(item, str) else item.content
    return {"type": item.media_type if isinstance(item, m.BinaryContent) else item.kind}
