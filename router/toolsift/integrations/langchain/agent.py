"""`ToolRouterMiddleware`, for LangChain's `create_agent`."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool

from toolsift.catalog import load_catalog
from toolsift.errors import SelectionError, missing_extra
from toolsift.integrations.binding import Binding
from toolsift.integrations.definitions import LABELS
from toolsift.integrations.langchain.call import ModelRouting
from toolsift.integrations.langchain.model import routed
from toolsift.integrations.langchain.tools import bindable, deferred, name_of
from toolsift.integrations.recovery import unavailable
from toolsift.ranking.entries import parse_tools
from toolsift.router import ToolRouter, Tools
from toolsift.selection.permissions import Allow, Permissions

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
except ImportError as error:
    raise missing_extra("langchain") from error


class AgentRequest(NamedTuple):
    """What a policy sees: the same when tools are chosen as when one is about to run."""

    messages: list[AnyMessage]
    state: Any
    runtime: Any


class ToolRouterMiddleware(AgentMiddleware[Any, Any]):
    """Routes the agent's tools, with those of `tools`: a `ToolRouter`, or anything that one takes.

    `allow` holds the permitted names, or is a test of a name, or is a function of a parameter named `request`
    that returns either. `max_tools`, `always_include` and the other `options` are `ToolRouter`'s.
    """

    def __init__(
        self,
        tools: ToolRouter | Tools = (),
        *,
        allow: Allow | Callable[[AgentRequest], Allow] = None,
        recover: bool = True,
        learn: bool = False,
        **options: Any,
    ) -> None:
        self._allow = allow if allow is None or callable(allow) else Permissions(allow)
        self._recover, self._learn = recover, learn
        self._definitions: list[Any] = []
        if isinstance(tools, ToolRouter):
            if options:
                raise SelectionError(f"Give {', '.join(options)} to the ToolRouter, not to its middleware.")
            self.router = tools
            return
        if callable(tools) or isinstance(tools, Mapping | BaseTool):
            tools = [tools]
        listed = load_catalog(tools) if isinstance(tools, str | Path) else list(tools)
        parse_tools(listed)  # a malformed tool is reported now, not in the first run
        runnable = [_runnable(tool) for tool in listed]
        # Registered with the agent, so that `return_direct` and other middleware treat them as its own.
        self.tools = [tool for tool in runnable if tool]
        self._definitions = [tool for tool, run in zip(listed, runnable, strict=True) if not run]
        self.router = ToolRouter(**options)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._route(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await handler(await asyncio.to_thread(self._route, request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        permitted = self._permitted_call(request)
        return _discreet(request, handler(permitted)) if permitted else _refusal(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        permitted = await asyncio.to_thread(self._permitted_call, request)
        return _discreet(request, await handler(permitted)) if permitted else _refusal(request)

    def _route(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        allow = self._permissions(request.state, request.runtime)
        routing = ModelRouting(self.router, allow, self._recover, self._learn)
        given = [*self._definitions_besides(request.tools), *request.tools]
        messages = [request.system_message, *request.messages] if request.system_message else request.messages
        # The model recovers, not this hook: LangGraph streams whatever a call of `handler` produces.
        binding = routing.binding = routing.bind(messages, given, tool_choice=request.tool_choice)
        for pin in self.router.always_include:
            if pin not in binding.selection.names and binding.permitted_tool(pin) is None and not binding.forbids(pin):
                raise SelectionError(f"always_include names {pin!r}, which is not among the agent's tools.")
        tools = [*map(bindable, binding.selection.tools), *deferred(given, binding)]
        return request.override(model=routed(request.model, routing), tools=tools)

    def _definitions_besides(self, tools: Sequence[Any]) -> Iterator[Any]:
        taken = {name_of(tool) for tool in tools} if self._definitions else set()
        return (tool for tool in self._definitions if not taken or name_of(tool) not in taken)

    def _permitted_call(self, request: ToolCallRequest) -> ToolCallRequest | None:
        """Checked again here: a run may resume, after an interrupt, under other permissions."""
        name = request.tool_call["name"]
        if not Permissions(self._permissions(request.state, request.runtime)).permits(name):
            return None
        if request.tool is None:
            known = Binding(self.router, (), tool_choice="none").permitted_tool(name)
            if tool := _runnable(known):
                return request.override(tool=tool)
        return request

    def _permissions(self, state: Any, runtime: Any) -> Allow:
        policy: Any = self._allow
        if not callable(policy):
            return Permissions(policy)
        if inspect.isbuiltin(policy) or "request" not in inspect.signature(policy).parameters:
            return lambda name: _verdict(policy(name))
        allow = policy(AgentRequest(state["messages"], state, runtime))
        if not isinstance(allow, Iterable) and not callable(allow):
            raise SelectionError(f"allow(request) must return names or a test of a name, not {allow!r}.")
        return Permissions(allow)


def _verdict(answer: Any) -> bool:
    """A list of names is true, so taken for a verdict it would permit every tool."""
    if isinstance(answer, Collection) or callable(answer):
        raise SelectionError("allow(name) must return True or False. To return names, call its parameter `request`.")
    return bool(answer)


def _runnable(tool: Any) -> BaseTool | None:
    """None for a definition with no code behind it."""
    if isinstance(tool, BaseTool):
        return tool
    if not callable(tool) or isinstance(tool, type):
        return None
    made = make_tool(tool) if tool.__doc__ else make_tool(description="")(tool)
    made.metadata = {key: getattr(tool, key, None) for key in LABELS}
    return made


def _refusal(request: ToolCallRequest) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(unavailable(call["name"]), name=call["name"], tool_call_id=call["id"], status="error")


def _discreet(request: ToolCallRequest, result: Any) -> Any:
    """LangChain answers an unknown name with a list of every tool, forbidden ones included."""
    unknown = request.tool is None and isinstance(result, ToolMessage) and "is not a valid tool" in result.text
    return _refusal(request) if unknown else result
