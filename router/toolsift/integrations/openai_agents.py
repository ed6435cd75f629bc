"""An OpenAI Agents SDK model that is sent only the tools that a turn needs. The agent can still run all of its own."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from agents import CustomTool, FunctionTool, ItemHelpers, ModelResponse, ModelSettings, Tool, Usage
from agents.items import TResponseStreamEvent
from agents.models.interface import Model
from agents.models.openai_responses import OpenAIResponsesModel
from openai import omit
from openai.types.responses import ResponseUsage

from toolsift.integrations.recovery import Gate, Recovery, unavailable
from toolsift.integrations.routing import Routing
from toolsift.integrations.threads import Thread
from toolsift.integrations.values import Call, add_usage
from toolsift.integrations.wire.responses_splicer import CALLS, called
from toolsift.router import ToolRouter

_PARAMETERS = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")


def wrap(model: Model, router: ToolRouter, **options: Any) -> Model:
    return RoutedModel(model, Routing(router, **options))


class RoutedModel(Model):
    """Routes the agent's function tools, those of its MCP servers too. The router gives the settings."""

    def __init__(self, model: Model, routing: Routing) -> None:
        self.wrapped, self.routing = model, routing

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        call = await asyncio.to_thread(_ModelCall, self, dict(zip(_PARAMETERS, args, strict=False)) | kwargs)
        usage = Usage()
        while True:
            response = await self.wrapped.get_response(**call.request())
            usage.add(response.usage)
            response.output = call.binding.aliases.inward(response.output)
            if not await asyncio.to_thread(call.goes_on, response.output, response.response_id):
                response.output, response.usage = call.shown(response.output), usage
                return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        call = await asyncio.to_thread(_ModelCall, self, dict(zip(_PARAMETERS, args, strict=False)) | kwargs)
        stream, more = _Stream(call), True
        while more:
            events: Any = self.wrapped.stream_response(**call.request())
            async with aclosing(events):
                async for event in events:
                    for shown in stream.feed(call.binding.aliases.inward(event)):
                        yield shown
            more = await stream.goes_on()
        for shown in stream.finish():
            yield shown

    def get_default_model_settings(self) -> ModelSettings | None:
        return self.wrapped.get_default_model_settings()

    def _get_request_settings(self, settings: ModelSettings, **options: Any) -> ModelSettings:
        return self.wrapped._get_request_settings(settings, **options)

    def get_retry_advice(self, request: Any) -> Any:
        return self.wrapped.get_retry_advice(request)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self.wrapped._cleanup_on_run_end(owner)

    async def close(self) -> None:
        await self.wrapped.close()


class _ModelCall:
    def __init__(self, model: RoutedModel, arguments: dict[str, Any]) -> None:
        self._model, self._arguments, routing = model, arguments, model.routing
        self._conversation_id = arguments.get("conversation_id")
        key = self._conversation_id or arguments.get("previous_response_id") or ""
        thread = routing.threads.get(key) or Thread([], key, ())
        items = ItemHelpers.input_to_new_input_list(arguments["input"])
        self._input = [*(_result(call, unavailable(call.name)) for call in thread.unanswered), *items]
        self._said = [*thread.messages, *items]
        # Deferred and namespaced tools are left to the provider's own search.
        routed = {
            tool.name: {"name": tool.name, "description": tool.description, "parameters": tool.params_json_schema}
            for tool in arguments["tools"]
            if isinstance(tool, FunctionTool) and not tool.defer_loading and tool.qualified_name == tool.name
        }
        choice, instructions = arguments["model_settings"].tool_choice, arguments["system_instructions"]
        ours = choice in ("none", *routed) or (choice == "required" and any(map(routing.permits, routed)))
        self.binding = routing.narrowed(routed).bind(
            [{"role": "system", "content": instructions or ""}, *self._said],
            routed.values(),
            tool_choice=choice if ours else None,
        )
        unrouted = {name for tool in arguments["tools"] if (name := _name(tool)) and name not in routed}
        self.recovery = Recovery(routing, self.binding, unrouted)

    def request(self) -> dict[str, Any]:
        outward = self.binding.aliases.outward
        tools = [tool for tool in self._arguments["tools"] if not _name(tool) or self.recovery.sends(_name(tool))]
        if search := self.binding.search_tool:
            tools.append(FunctionTool(search["name"], search["description"], search["parameters"], _never_run))
        settings = self._arguments["model_settings"]
        settings = replace(settings, tool_choice=outward(settings.tool_choice))
        if not tools and not self._arguments["handoffs"]:
            settings = replace(settings, tool_choice=None, parallel_tool_calls=None)
            if isinstance(self._model.wrapped, OpenAIResponsesModel):  # which would send `tools: []`
                settings = replace(settings, extra_body={"tools": omit, **(settings.extra_body or {})})
        return self._arguments | {"input": outward(self._input), "tools": outward(tools), "model_settings": settings}

    def goes_on(self, output: Sequence[Any], response_id: str | None) -> bool:
        """This blocks."""
        items = ModelResponse(list(output), Usage(), None).to_input_items()
        made = [item for item in output if item.type in CALLS]
        calls = [Call(item.call_id, called(item), getattr(item, "arguments", None)) for item in made]
        if answers := self.recovery.answer(calls):
            results = [_result(call, text) for call, text in answers]
            self._input = results if self._conversation_id else [*self._input, *items, *results]
        elif key := self._conversation_id or response_id:
            hidden = [call for call in calls if self.recovery.hides(call.name)]
            self._model.routing.threads.put(key, [*self._said, *items], key, hidden)
        return bool(answers)

    def hides(self, item: Any) -> bool:
        return item.type in CALLS and self.recovery.hides(called(item))

    def shown(self, output: Sequence[Any]) -> list[Any]:
        return [item for item in output if not self.hides(item)]


class _Stream:
    """The events of a call's rounds, as those of one response."""

    def __init__(self, call: _ModelCall) -> None:
        self._call = call
        self._earlier: list[Any] = []
        self._opened = False
        self._usage: Any = None
        self._rounds = self._sent = 0
        self._begin_round()

    def _begin_round(self) -> None:
        self._gate: Gate[Any] = Gate(self._call.binding)
        self._places: dict[int, int] = {}
        self._hidden: set[int] = set()
        self._done: list[Any] = []
        self._completed: Any = None
        self._rounds += 1

    def feed(self, event: Any) -> list[Any]:
        if event.type == "response.completed":
            self._completed = event
            return []
        if (index := getattr(event, "output_index", None)) is None:
            opening = event.type in ("response.created", "response.in_progress", "response.queued")
            if opening and self._opened:
                return []
            return self._numbered(self._gate.admit(event, answers=not opening))
        item = getattr(event, "item", None)
        if event.type == "response.output_item.done":
            self._done.append(item)
        if item and self._call.hides(item):
            self._hidden.add(index)
        if index in self._hidden:
            return []
        place = self._places.setdefault(index, len(self._earlier) + len(self._places))
        moved = event.model_copy(update={"output_index": place})
        return self._numbered(self._gate.admit(moved, answers="reasoning" not in (item or event).type))

    async def goes_on(self) -> bool:
        if not self._completed:
            return False
        response = self._completed.response
        self._output = response.output or self._done
        self._usage = add_usage(self._usage, response.usage and response.usage.model_dump())
        if not await asyncio.to_thread(self._call.goes_on, self._output, response.id):
            return False
        if self._gate.open:
            self._earlier, self._opened = [*self._earlier, *self._call.shown(self._output)], True
        self._begin_round()
        return True

    def finish(self) -> list[Any]:
        if not self._completed:  # the runner reports the failure
            return self._numbered(self._gate.release())
        update: dict[str, Any] = {"output": [*self._earlier, *self._call.shown(self._output)]}
        if self._rounds > 1 and self._usage:
            update["usage"] = ResponseUsage.model_construct(**self._usage)
            object.__setattr__(update["usage"], "_agents_sdk_request_count", self._rounds)
        completed = self._completed.model_copy(update={"response": self._completed.response.model_copy(update=update)})
        return self._numbered([*self._gate.release(), completed])

    def _numbered(self, events: list[Any]) -> list[Any]:
        first, self._sent = self._sent, self._sent + len(events)
        return [self._without_search(e).model_copy(update={"sequence_number": n}) for n, e in enumerate(events, first)]

    def _without_search(self, event: Any) -> Any:
        """A response repeats the tools of its request."""
        if not (response := getattr(event, "response", None)) or not response.tools:
            return event
        tools = [tool for tool in response.tools if not self._call.recovery.hides(getattr(tool, "name", ""))]
        return event.model_copy(update={"response": response.model_copy(update={"tools": tools})})


def _name(tool: Tool) -> str:
    """Empty for a hosted tool."""
    if isinstance(tool, FunctionTool):
        return tool.qualified_name
    return tool.name if isinstance(tool, CustomTool) else ""


def _result(call: Call, text: str) -> Any:
    kind = "custom_tool_call_output" if call.arguments is None else "function_call_output"
    return {"type": kind, "call_id": call.id, "output": text}


async def _never_run(context: Any, arguments: str) -> None:
    """The runner does not know the search tool: its calls are answered here, before the runner sees the reply."""
