"""`router.wrap(agent)` for the OpenAI Agents SDK: the model is sent only the tools that a step needs.

The agent enforces the permissions and owns the search tool. Its model chooses what is sent, since `is_enabled` sees
neither this run's calls and results nor the tools of MCP servers.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import agents
from agents import Agent, FunctionTool, ItemHelpers, Model, ModelResponse, RunContextWrapper, Tool, Usage
from anyio.to_thread import run_sync
from openai import omit

from toolsift.errors import ToolsiftError
from toolsift.integrations.binding import Binding
from toolsift.integrations.frameworks.agent_loop import FrameworkRouting, bind_permitted, permitted_names
from toolsift.integrations.frameworks.shadow import ShadowCount
from toolsift.integrations.providers.aliases import Aliases
from toolsift.integrations.recovery import unavailable
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json, parse_object
from toolsift.router import ToolRouter
from toolsift.tools.patterns import Spelling

_PARAMETERS = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")
_RUN_LOCALLY = (
    FunctionTool, agents.CustomTool, agents.ShellTool, agents.LocalShellTool, agents.ApplyPatchTool, agents.ComputerTool
)  # fmt: skip


def wrap(agent: Any, router: ToolRouter, **options: Any) -> Any:
    if not isinstance(agent, Agent):
        raise ToolsiftError(
            "In the Agents SDK, wrap the agent and not its model: router.wrap(Agent(name, model=model, tools=tools))."
        )
    routing: Routing = FrameworkRouting(router, **options)
    if isinstance(agent, _RoutedAgent):
        routing = routing.narrowed(agent.routing.permissions)
    routed = copy(agent)
    routed.__class__ = _subclass(agent, _RoutedAgent, routing=routing)
    routed.model, routed.tool_use_behavior = agent.model, agent.tool_use_behavior
    return routed


def _subclass(original: object, mixin: type, **attributes: Any) -> Any:
    """The SDK chooses what to do by the class of an agent or a model, and `clone` keeps only an agent's fields."""
    kind = type(original)
    return type(kind.__name__, (kind,) if isinstance(original, mixin) else (mixin, kind), attributes)


class _RouterTool(FunctionTool):
    """The search, or what answers for a forbidden tool: a call to a tool that the agent lacks would end the run."""


class _RoutedAgent(Agent[Any]):
    routing: ClassVar[Routing]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "model":
            value = _routed_model(value, self.routing)
        elif name == "tool_use_behavior" and value != "run_llm_again":
            value = _ignoring_router_tools(value)
        super().__setattr__(name, value)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools = await super().get_all_tools(run_context)
        local = [tool for tool in tools if isinstance(tool, _RUN_LOCALLY)]
        permitted = await permitted_names(self.routing, (Spelling(_name(tool), tool.name) for tool in local))
        tools = [tool for tool in tools if not isinstance(tool, _RUN_LOCALLY) or _name(tool) in permitted]
        refusals = [_refusal(tool.name) for tool in local if _is_routed(tool) and tool.name not in permitted]
        if self.routing.shadow or not self.routing.recover:
            return [*tools, *refusals]
        return [*tools, *refusals, _search(await run_sync(_bind, self.routing, (), tools))]


def _routed_model(model: Any, routing: Routing) -> Model:
    if not isinstance(model, Model):  # only the run knows which provider a name is for
        raise ToolsiftError(
            f"A wrapped agent needs a model object, not {model!r}: give it model=OpenAIProvider().get_model(name)."
        )
    original = model.unrouted if isinstance(model, _RoutedModel) else model
    routed: Model = object.__new__(_subclass(original, _RoutedModel, unrouted=original, routing=routing))
    routed.__dict__ = original.__dict__
    return routed


class _RoutedModel(Model):
    unrouted: ClassVar[Model]
    routing: ClassVar[Routing]

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        request = _ModelRequest(self, dict(zip(_PARAMETERS, args, strict=False)) | kwargs)
        response = await self.unrouted.get_response(**await request.routed())
        response.output = request.aliases.inward(response.output)
        await request.record(response.output, response.response_id)
        return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        request = _ModelRequest(self, dict(zip(_PARAMETERS, args, strict=False)) | kwargs)
        events: Any = self.unrouted.stream_response(**await request.routed())
        async with aclosing(events):
            async for sent in events:
                event = request.aliases.inward(sent)
                if event.type == "response.completed":
                    await request.record(event.response.output, event.response.id)
                yield event


class _ModelRequest:
    aliases = Aliases({})
    _conclude: Callable[[Sequence[str]], None] | None = None

    def __init__(self, model: _RoutedModel, arguments: Json) -> None:
        self._model, self._routing, self._arguments = model, model.routing, arguments
        self._conversation_id = arguments.get("conversation_id")
        thread = self._routing.threads.get(self._conversation_id or arguments.get("previous_response_id") or "")
        self._history = [*(thread.messages if thread else ()), *ItemHelpers.input_to_new_input_list(arguments["input"])]

    async def routed(self) -> Json:
        arguments, settings = self._arguments, self._arguments["model_settings"]
        tools, outward = await run_sync(self._choose_tools), self.aliases.outward
        settings = replace(settings, tool_choice=outward(settings.tool_choice))
        if arguments["tools"] and not tools and not arguments["handoffs"]:
            settings = replace(settings, tool_choice=None, parallel_tool_calls=None)
            if isinstance(self._model, agents.OpenAIResponsesModel):  # which would send `tools: []`
                settings = replace(settings, extra_body={"tools": omit, **(settings.extra_body or {})})
        items = arguments["input"]
        items = items if isinstance(items, str) else outward(items)
        return arguments | {"input": items, "tools": outward(tools), "model_settings": settings}

    def _choose_tools(self) -> list[Tool]:
        own = [tool for tool in self._arguments["tools"] if not isinstance(tool, _RouterTool)]
        conversation = [{"role": "system", "content": self._arguments["system_instructions"] or ""}, *self._history]
        bind = partial(_bind, self._routing, conversation, own, self._arguments["model_settings"].tool_choice)
        if self._routing.shadow:
            self._conclude = ShadowCount(self._routing, conversation, bind).end
            return own
        binding = bind()
        self.aliases, self._conclude = binding.aliases, binding.learn if self._routing.learn else None
        tools = [tool for tool in own if not _is_routed(tool) or tool.name in binding.selection.names]
        search = binding.search_tool
        return [*tools, _search(binding, search["description"], search["parameters"])] if search else tools

    async def record(self, output: Sequence[Any], response_id: str | None) -> None:
        if key := self._conversation_id or response_id:
            items = ModelResponse(list(output), Usage(), None).to_input_items()
            self._routing.threads.remember(key, [*self._history, *items], key)
        if self._conclude:
            await run_sync(self._conclude, [item.name for item in output if item.type == "function_call"])


def _bind(routing: Routing, conversation: Any, tools: Sequence[Any], choice: Any = None) -> Binding:
    routed = {
        tool.name: {"name": tool.name, "description": tool.description, "parameters": tool.params_json_schema}
        for tool in filter(_is_routed, tools)
    }
    concerns_routed = routed and choice in ("none", "required", *routed)
    unrouted = {_name(tool) for tool in tools} - routed.keys()
    return bind_permitted(
        routing, conversation, routed.values(), unrouted, tool_choice=choice if concerns_routed else None
    )


def _name(tool: Tool) -> str:
    return tool.qualified_name if isinstance(tool, FunctionTool) else tool.name


def _is_routed(tool: Tool) -> bool:
    """Deferred and namespaced tools are left to the provider's own search."""
    return isinstance(tool, FunctionTool) and not tool.defer_loading and tool.qualified_name == tool.name


def _search(binding: Binding, description: str = "", parameters: Json | None = None) -> Tool:
    async def search(_: Any, arguments: str) -> str:
        return await run_sync(binding.search, parse_object(arguments))

    return _RouterTool(binding.search_name, description, parameters or {}, search, strict_json_schema=False)


def _refusal(name: str) -> Tool:
    async def refuse(*_: Any) -> str:
        return unavailable(name)

    return _RouterTool(name, unavailable(name), {}, refuse)


def _ignoring_router_tools(behavior: Any) -> Any:
    """An agent that stops at a tool's result must not stop at a search or a refusal."""

    async def decide(context: RunContextWrapper[Any], results: list[agents.FunctionToolResult]) -> Any:
        results = [result for result in results if not isinstance(result.tool, _RouterTool)]
        if isinstance(behavior, dict):
            names = set(behavior.get("stop_at_tool_names", ()))
            results = [result for result in results if names & {result.tool.name, _name(result.tool)}]
        if results and callable(behavior):
            decision = behavior(context, results)
            return await decision if inspect.isawaitable(decision) else decision
        return agents.ToolsToFinalOutputResult(bool(results), results[0].output if results else None)

    return decide
