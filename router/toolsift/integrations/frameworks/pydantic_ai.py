"""`router.wrap(agent)` for pydantic-ai: the model is sent only the tools that a step needs, and the agent runs all."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, cast
from urllib.parse import urlsplit

from anyio.to_thread import run_sync
from pydantic_ai import FunctionToolset, RunContext, Tool, ToolDefinition, ToolsetTool, WrapperToolset
from pydantic_ai import messages as m
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, ToolSearch
from pydantic_ai.exceptions import RetryModelRequest
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.settings import ToolOrOutput
from pydantic_ai.toolsets import AbstractToolset

from toolsift.errors import ToolsiftError
from toolsift.integrations.binding import Binding
from toolsift.integrations.frameworks.agent_loop import FrameworkRouting, bind_permitted, permitted_names
from toolsift.integrations.frameworks.inline_client import InlineTools, ProviderModel
from toolsift.integrations.frameworks.shadow import ShadowCount
from toolsift.integrations.providers.definitions import LABELS
from toolsift.integrations.providers.thinking import STALE_THINKING
from toolsift.integrations.routing import Routing
from toolsift.integrations.values import Json
from toolsift.router import ToolRouter
from toolsift.tools.patterns import Spelling

_SEARCH_TOOLSET = "toolsift"
_INLINE_APIS = {"AnthropicModel": "messages", "OpenAIResponsesModel": "responses"}
_SETTINGS_AGAINST = ("previous_response_id", "conversation_id", "context_management", "websocket")


def wrap(agent: Any, router: ToolRouter, **options: Any) -> Any:
    if not isinstance(agent, AbstractAgent):
        raise ToolsiftError("In pydantic-ai, wrap the agent and not its model: router.wrap(Agent(model, tools=tools)).")
    routing: Routing = FrameworkRouting(router, **options)
    if isinstance(agent, RoutedPydanticAgent):
        agent, routing = agent.wrapped, routing.narrowed(agent.routing.permissions)
    return RoutedPydanticAgent(agent, routing)


class RoutedPydanticAgent(WrapperAgent[Any, Any]):
    def __init__(self, agent: AbstractAgent[Any, Any], routing: Routing) -> None:
        super().__init__(agent)
        self.routing = routing

    def iter(self, *args: Any, capabilities: Any = None, **kwargs: Any) -> Any:
        """Every way to run an agent goes through this."""
        return super().iter(*args, capabilities=[*(capabilities or ()), _RoutedRun(self.routing)], **kwargs)

    def __getattr__(self, name: str) -> Any:
        """For decorators such as `agent.tool`."""
        return getattr(super().__getattribute__("wrapped"), name)


@dataclass
class _RoutedRun(AbstractCapability[Any]):
    routing: Routing
    _binding: Binding | None = None
    _shadow: ShadowCount | None = None
    _inline: InlineTools | None = None
    _refused_inline: bool = False
    _drops_thinking: bool = False

    def get_ordering(self) -> CapabilityOrdering:
        """Outside pydantic-ai's own search, so as to see which tools it defers and which names it takes."""
        return CapabilityOrdering(position="outermost", wraps=[ToolSearch])

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        """This comes before any wrapper toolset, so none can find or run a forbidden tool."""
        permitted = await permitted_names(self.routing, map(_spelling, tool_defs))
        return [tool for tool in tool_defs if tool.name in permitted]

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _SearchableToolset(toolset, self.routing)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """What changes here goes only to the model: the history keeps no trace, and a tool left out can still run."""
        parameters, settings = request_context.model_request_parameters, request_context.model_settings or {}
        own = [tool for tool in parameters.function_tools if tool.toolset_id != _SEARCH_TOOLSET]
        conversation = [{"role": "system", "content": part.content} for part in parameters.instruction_parts or ()]
        conversation += _conversation(request_context.messages)
        choice = settings.get("tool_choice")
        provider = None if self._refused_inline else _provider_model(request_context.model, settings)
        inline = provider is not None and self.routing.goes_inline(*provider)
        bind = partial(_bind, self.routing, conversation, own, choice, inline=inline)
        if self.routing.shadow:
            self._shadow = await run_sync(ShadowCount, self.routing, conversation, bind, inline)
            return request_context
        binding = self._binding = await run_sync(bind)
        names, self._inline = await run_sync(lambda: binding.selection.names), None
        if provider and inline:
            by_model = [message["role"] == "assistant" for message in conversation]
            self._inline = InlineTools(self.routing, provider, binding, by_model)
            names = [*names, *self._inline.names]

        tools = [tool for tool in own if not _is_routed(tool) or tool.name in names]
        if search := binding.search_tool:
            tools.append(ToolDefinition(parameters_json_schema=search.pop("parameters"), **search))
        outward, messages = binding.aliases.outward, request_context.messages
        if isinstance(choice, list):
            settings = {**settings, "tool_choice": [*map(outward, choice)]}
        elif isinstance(choice, ToolOrOutput):
            settings = {**settings, "tool_choice": ToolOrOutput([*map(outward, choice.function_tools)])}
        return replace(
            request_context,
            messages=outward([*map(_without_thinking, messages)] if self._drops_thinking else messages),
            model_settings=settings or None,
            model_request_parameters=replace(parameters, function_tools=outward(tools)),
        )

    def get_wrapper_model(self, model: Any) -> Model | None:
        if not (self._inline and hasattr(model, "client")):
            return None
        rewriting: Any = copy(model)
        rewriting.__class__ = _with_own_client(model.__class__)
        rewriting.client = self._inline.rewriting(model.client)
        return cast(Model, rewriting)

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> m.ModelResponse:
        """A request refused for stale thinking, or for inline changes, goes again without them."""
        if self._binding and not self._drops_thinking and STALE_THINKING in str(error):
            self._drops_thinking = True
        elif self._inline and self._inline.repair(error):
            self._refused_inline = True
        else:
            raise error
        raise RetryModelRequest from error

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: m.ModelResponse
    ) -> m.ModelResponse:
        self._drops_thinking = self._refused_inline = False
        if self._shadow:
            await run_sync(self._shadow.end, [call.tool_name for call in response.tool_calls])
        if not self._binding:
            return response
        response = replace(response, parts=self._binding.aliases.inward(response.parts))
        if self.routing.learn:
            await run_sync(self._binding.learn, [call.tool_name for call in response.tool_calls])
        return response


@dataclass
class _SearchableToolset(WrapperToolset[Any]):
    routing: Routing

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        # Judged again, for what wrapper toolsets added. A tool with a kind is pydantic-ai's own, such as its search.
        tools = await super().get_tools(ctx)
        permitted = await permitted_names(self.routing, (_spelling(tool.tool_def) for tool in tools.values()))
        tools = {name: tool for name, tool in tools.items() if name in permitted or tool.tool_def.tool_kind}
        if self.routing.shadow or not self.routing.recover:
            return tools
        binding = await run_sync(_bind, self.routing, (), [tool.tool_def for tool in tools.values()])
        search = Tool.from_schema(lambda **query: binding.search(query), binding.search_name, None, {"type": "object"})
        [found] = (await FunctionToolset([search], id=_SEARCH_TOOLSET).get_tools(ctx)).values()
        return tools | {search.name: replace(found, tool_def=replace(found.tool_def, toolset_id=_SEARCH_TOOLSET))}

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        owner = tool.toolset if tool.tool_def.toolset_id == _SEARCH_TOOLSET else self.wrapped
        return await owner.call_tool(name, tool_args, ctx, tool)


def _bind(
    routing: Routing, conversation: Any, tools: Collection[ToolDefinition], choice: Any = None, **options: Any
) -> Binding:
    routed = {tool.name: _definition(tool) for tool in tools if _is_routed(tool)}
    named = choice.function_tools if isinstance(choice, ToolOrOutput) else choice
    if isinstance(named, list):
        choice = {"tools": [name for name in named if name in routed]}
    unrouted = {tool.name for tool in tools} - routed.keys()
    return bind_permitted(
        routing, conversation, routed.values(), unrouted, tool_choice=choice if routed else None, **options
    )


def _provider_model(model: Model, settings: Mapping[str, Any]) -> ProviderModel | None:
    """None unless its API can change tools inline, and its requests hold the whole history."""
    api = next((_INLINE_APIS[kind.__name__] for kind in type(model).__mro__ if kind.__name__ in _INLINE_APIS), None)
    if not api or any(value and any(word in key for word in _SETTINGS_AGAINST) for key, value in settings.items()):
        return None
    return ProviderModel(api, urlsplit(model.base_url or "").hostname or "", model.model_name)


@cache
def _with_own_client(kind: Any) -> type:
    """For a copy that serves one request. The provider's connections are not the copy's to open or close."""

    async def stay(self: Any, *leaving: Any) -> Any:
        return None if leaving else self

    return type(kind.__name__, (kind,), {"client": None, "__aenter__": stay, "__aexit__": stay})


def _is_routed(tool: ToolDefinition) -> bool:
    """pydantic-ai decides itself when its own tools, and deferred ones, are shown."""
    return not (tool.tool_kind or tool.defer_loading)


def _spelling(tool: ToolDefinition) -> Spelling:
    return Spelling(tool.name, (tool.metadata or {}).get("original_name") or tool.name)


def _definition(tool: ToolDefinition) -> Json:
    labels = {key: (tool.metadata or {}).get(key) for key in LABELS}
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema, **labels}


def _without_thinking(message: m.ModelMessage) -> m.ModelMessage:
    if isinstance(message, m.ModelRequest):
        return message
    return replace(message, parts=[part for part in message.parts if not isinstance(part, m.ThinkingPart)])


def _conversation(messages: list[m.ModelMessage]) -> Iterator[Json]:
    """As OpenAI chat messages."""
    for message in messages:
        if isinstance(message, m.ModelResponse):
            yield {"role": "assistant", "content": message.text, "tool_calls": [*map(_call, message.tool_calls)]}
            continue
        for part in message.parts:
            if isinstance(part, m.SystemPromptPart):
                yield {"role": "system", "content": part.content}
            elif isinstance(part, m.ToolReturnPart):
                yield {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response_str()}
            elif isinstance(part, m.UserPromptPart):
                items = [part.content] if isinstance(part.content, str) else part.content
                yield {"role": "user", "content": [_block(item) for item in items]}


def _call(part: m.ToolCallPart) -> Json:
    function = {"name": part.tool_name, "arguments": part.args_as_json_str()}
    return {"id": part.tool_call_id, "type": "function", "function": function}


def _block(item: Any) -> Any:
    if isinstance(item, str | m.TextContent):
        return item if isinstance(item, str) else item.content
    return {"type": item.media_type if isinstance(item, m.BinaryContent) else item.kind}
