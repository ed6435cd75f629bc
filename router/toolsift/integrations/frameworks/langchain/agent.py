"""`ToolRouterMiddleware`, for LangChain's `create_agent`."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from anyio.to_thread import run_sync
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import tool as make_tool

from toolsift.catalog import load_catalog
from toolsift.errors import SelectionError, missing_extra
from toolsift.integrations.frameworks.langchain.messages import CallEditor
from toolsift.integrations.frameworks.langchain.request import RoutedRequest, make_request
from toolsift.integrations.frameworks.langchain.tools import bind_tools, name_of, own_name_of
from toolsift.integrations.providers.definitions import LABELS
from toolsift.integrations.providers.inline import ToolChanges
from toolsift.integrations.recovery import unavailable
from toolsift.integrations.routing import Routing
from toolsift.router import ToolRouter, Tools
from toolsift.selection.permissions import Allow, Permissions, resolved
from toolsift.tools.patterns import Spelling, ToolNames, name_list

try:
    from langchain.agents import create_agent
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
except ImportError as error:
    raise missing_extra("langchain") from error

_NOTES = "toolsift"
"""In a reply's metadata, by call id: what the tool step needs of the model step, which may run in another process."""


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
        allow: Allow | Callable[[AgentRequest], Allow | Awaitable[Allow]] = None,
        recover: bool = True,
        learn: bool = False,
        tool_changes: ToolChanges = "auto",
        shadow: bool = False,
        **options: Any,
    ) -> None:
        self._registered: list[BaseTool] = []
        self._control_names: set[str] = set()
        if not isinstance(tools, ToolRouter):
            self.router = self._build_router(tools, **options)
        elif options:
            raise SelectionError(f"Give {', '.join(options)} to the ToolRouter, not to its middleware.")
        else:
            self.router = tools
        self._policy: Any = allow if _takes_request(allow) else None
        fixed: Any = None if self._policy else allow
        self._routing = Routing(
            self.router, allow=fixed, recover=recover, learn=learn, tool_changes=tool_changes, shadow=shadow
        )

    def _build_router(self, tools: Any, always_include: Iterable[str] = (), **options: Any) -> ToolRouter:
        if callable(tools) or isinstance(tools, Mapping | BaseTool):
            tools = [tools]
        listed = load_catalog(tools) if isinstance(tools, str | Path) else tools
        router = ToolRouter([_runnable(tool) or tool for tool in listed], **options)
        # Registered with the agent, so that `return_direct` and other middleware treat them as its own.
        self._registered = [tool for tool in router.tools if isinstance(tool, BaseTool)]
        # Set apart from the catalog, since a pin may name one of the agent's own tools.
        router.always_include = tuple(name_list(always_include))
        return router

    @property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        """`create_agent` reads this. No hook tells which tools other middleware brought, so its argument is read."""
        frame = inspect.currentframe()
        while frame and frame.f_code is not inspect.unwrap(create_agent).__code__:
            frame = frame.f_back
        for other in frame.f_locals["middleware"] if frame else ():
            if not isinstance(other, ToolRouterMiddleware):
                self._control_names |= set(name_list(getattr(other, "tools", ())))
        return self._registered

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        routed = self._route(request)
        while True:
            with routed.attempt():
                return self._answer(routed, handler(_overridden(request, routed)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        routed = await run_sync(self._route, request)
        while True:
            with routed.attempt():
                return await run_sync(self._answer, routed, await handler(_overridden(request, routed)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        permitted = self._permitted_call(request)
        return _discreet(request, handler(permitted)) if permitted else _refusal(request.tool_call)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        permitted = await run_sync(self._permitted_call, request)
        return _discreet(request, await handler(permitted)) if permitted else _refusal(request.tool_call)

    def _route(self, request: ModelRequest[Any]) -> RoutedRequest:
        routing = self._routing_for(request)
        present = {tool.name for tool in request.tools if isinstance(tool, BaseTool)}
        if filtered_out := {tool.name for tool in self._registered} - present:  # by earlier middleware
            routing = routing.narrowed(lambda name: name not in filtered_out)
        messages = [request.system_message, *request.messages] if request.system_message else request.messages
        routed = make_request(
            routing, request.model, messages, request.tools, request.tool_choice, control_names=self._control_names
        )
        if not routing.shadow:
            self._check_pins(routed.offered, request.tools)
        return routed

    def _check_pins(self, selected: Sequence[str], tools: Sequence[Any]) -> None:
        if pins := [pin for pin in self.router.always_include if pin not in selected]:
            own = (Spelling(name_of(tool), own_name_of(tool)) for tool in tools)
            known = ToolNames([*self.router.catalog.tool_names.spellings, *own])
            known.check_matched(pins, "always_include")

    def _answer(self, routed: RoutedRequest, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """A forbidden call is answered here, so that no middleware's `wrap_tool_call` can run it."""
        binding = routed.binding
        result = [*map(CallEditor(binding.aliases.inward), response.result)]
        answered = {message.tool_call_id for message in result if isinstance(message, ToolMessage)}
        for reply in [message for message in result if isinstance(message, AIMessage)]:
            notes = {}
            for call in (call for call in reply.tool_calls if call["id"] not in answered):
                if call["name"] == binding.search_name and binding.recover:
                    notes[call["id"]] = {"search_result": binding.search(call["args"])}
                elif not binding.permits(call["name"]):
                    result.append(_refusal(call))
                elif (tool := binding.permitted_tool(call["name"])) and own_name_of(tool) != call["name"]:
                    notes[call["id"]] = {"own_name": own_name_of(tool)}
            if notes:
                reply.response_metadata = {**reply.response_metadata, _NOTES: notes}
            routed.conclude([call["name"] for call in reply.tool_calls])
        return replace(response, result=result)

    def _permitted_call(self, request: ToolCallRequest) -> ToolCallRequest | None:
        """Checked again here: a run may resume, after an interrupt, under other permissions."""
        name = request.tool_call["name"]
        replies = (message for message in reversed(request.state["messages"]) if isinstance(message, AIMessage))
        note = next(replies, AIMessage("")).response_metadata.get(_NOTES, {}).get(request.tool_call["id"], {})
        if "search_result" in note:
            return request.override(tool=_search_tool(name, result=note["search_result"]))
        routing = self._routing_for(request)
        if not routing.permissions.permits(name, note.get("own_name")):
            return None
        if request.tool:
            return request
        catalog = routing.bind((), ())
        if tool := _runnable(catalog.permitted_tool(name)):
            return request.override(tool=tool)
        return None if catalog.forbids(name) else request

    def _routing_for(self, request: ModelRequest[Any] | ToolCallRequest) -> Routing:
        if not self._policy:
            return self._routing
        [allow] = resolved([self._policy(AgentRequest(request.state["messages"], request.state, request.runtime))])
        if not isinstance(allow, Iterable | Permissions) and not callable(allow):
            raise SelectionError(f"allow(request) must return names or a test of a name, not {allow!r}.")
        return self._routing.narrowed(allow)


def _takes_request(allow: Any) -> bool:
    return callable(allow) and not inspect.isbuiltin(allow) and "request" in inspect.signature(allow).parameters


def _overridden(request: ModelRequest[Any], routed: RoutedRequest) -> ModelRequest[Any]:
    search = routed.binding.search_tool
    tools, model = routed.tools(search and _search_tool(**search)), routed.model()
    if request.response_format and not tools and isinstance(model, BaseChatModel):  # the agent would bind an empty list
        model = model.model_copy(update={"bind_tools": partial(bind_tools, model)})
    messages: Any = routed.messages[isinstance(request.system_message, SystemMessage) :]
    tool_choice = routed.binding.aliases.outward(request.tool_choice)
    return request.override(model=model, messages=messages, tools=tools, tool_choice=tool_choice)


def _search_tool(name: str, description: str = "", parameters: Any = None, result: str = "") -> BaseTool:
    return StructuredTool(name=name, description=description, args_schema=parameters or {}, func=lambda **_: result)


def _runnable(tool: Any) -> BaseTool | None:
    """None for a definition with no code behind it."""
    if isinstance(tool, BaseTool):
        return tool
    if not callable(tool) or isinstance(tool, type):
        return None
    made = make_tool(tool) if tool.__doc__ else make_tool(description="")(tool)
    made.metadata = {key: getattr(tool, key, None) for key in LABELS}
    return made


def _refusal(call: ToolCall) -> ToolMessage:
    return ToolMessage(unavailable(call["name"]), name=call["name"], tool_call_id=call["id"], status="error")


def _discreet(request: ToolCallRequest, result: Any) -> Any:
    """LangChain answers an unknown name with a list of every tool, forbidden ones included."""
    unknown = request.tool is None and isinstance(result, ToolMessage) and "is not a valid tool" in result.text
    return _refusal(request.tool_call) if unknown else result
