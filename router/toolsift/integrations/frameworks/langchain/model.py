"""`router.wrap(chat_model)`: the same model, with its tools chosen for each call."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar
from uuid import uuid4

from anyio.to_thread import run_sync
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks, ensure_config
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from pydantic import ConfigDict

from toolsift.errors import SelectionError, ToolsiftError
from toolsift.integrations.frameworks.langchain.call import ModelCall, ModelRouting
from toolsift.integrations.frameworks.langchain.stream import ChunkStream
from toolsift.router import ToolRouter
from toolsift.runtime.cache import digest
from toolsift.selection.permissions import Allow
from toolsift.tools.builtins import builtin_name
from toolsift.tools.spec import parse_tool


def wrap(model: Any, router: ToolRouter, **options: Any) -> Any:
    return routed(model, ModelRouting(router, **options))


def routed(model: Any, routing: ModelRouting) -> Any:
    if isinstance(model, BaseChatModel):
        view = object.__new__(_routed_class(type(model)))
        state = model.__getstate__()
        private = {**(state["__pydantic_private__"] or {}), "_original": model, "_routing": routing}
        view.__setstate__(state | {"__pydantic_private__": private})
        return view
    if isinstance(model, RunnableBindingBase):
        # Tools bound earlier move inside, where a later `bind_tools` replaces them, as it would have.
        kwargs = dict(model.kwargs)
        if "tools" in kwargs:
            choice: dict[str, Any] = {
                key: kwargs.pop(key) for key in ("tool_choice", "parallel_tool_calls") if key in kwargs
            }
            tools = kwargs.pop("tools")
            routing = routing if routing.tools else replace(routing, tools=tools, options=choice)
        return model.model_copy(update={"bound": routed(model.bound, routing), "kwargs": kwargs})
    if isinstance(model, RunnableWithFallbacks):
        fallbacks = [routed(fallback, routing) for fallback in model.fallbacks]
        return model.model_copy(update={"runnable": routed(model.runnable, routing), "fallbacks": fallbacks})
    if isinstance(model, DynamicRunnable) or type(model).__name__ == "_ConfigurableModel":  # from `init_chat_model`
        return RoutedConfigurableModel(default=model, routing=routing)
    raise ToolsiftError(f"Cannot wrap a {type(model).__name__}: wrap the chat model itself, then build on the result.")


@cache
def _routed_class(kind: type[BaseChatModel]) -> type["RoutedChatModel"]:
    """A subclass, since agents and middleware choose what to do by `isinstance(model, ChatAnthropic)` and the like."""
    if issubclass(kind, RoutedChatModel):
        return kind
    return type(kind.__name__, (RoutedChatModel, kind), {"__module__": kind.__module__})


class _BindsTools:
    def _rerouted(self, allow: Allow, **changes: Any) -> Any:
        raise NotImplementedError

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Any:
        """These tools are routed along with the router's own."""
        return self._rerouted(options.pop("allow", None), tools=list(tools), options=options)

    def bind(self, **kwargs: Any) -> Any:
        """A binding's arguments are lost by a later `bind_tools`, and permissions must not be."""
        model = self._rerouted(kwargs.pop("allow", None))
        return super(_BindsTools, model).bind(**kwargs)  # type: ignore[misc]


class RoutedConfigurableModel(_BindsTools, DynamicRunnable[Any, Any]):
    """Routes whichever model a call's configuration chooses."""

    default: Any
    routing: Any

    def _rerouted(self, allow: Allow, **changes: Any) -> Any:
        return self.model_copy(update={"routing": replace(self.routing.narrowed(allow), **changes)})

    def _prepare(self, config: RunnableConfig | None = None) -> tuple[Any, RunnableConfig]:
        if isinstance(self.default, DynamicRunnable):
            model, config = self.default.prepare(config)
        else:
            model = self.default._model(config)
        return routed(model, self.routing), ensure_config(config)


class RoutedChatModel(_BindsTools, BaseChatModel):
    """Shares the original's fields. Its rounds run below LangChain's callbacks, which see one call and one reply."""

    model_config = ConfigDict(defer_build=True)

    _original: BaseChatModel
    _routing: ModelRouting
    # A model's own event stream would go around the routing. Without it, LangChain builds one from `_stream`.
    _stream_chat_model_events: ClassVar[None] = None
    _astream_chat_model_events: ClassVar[None] = None

    @property
    def _unrouted(self) -> BaseChatModel:
        own, original = vars(self), vars(self._original)
        if own is original:
            return self._original
        return self._original.model_copy(update={k: v for k, v in own.items() if v is not original.get(k)})

    def _rerouted(self, allow: Allow, **changes: Any) -> Any:
        return routed(self._unrouted, replace(self._routing.narrowed(allow), **changes))

    def with_structured_output(self, *args: Any, **kwargs: Any) -> Any:
        """Not routed: the parser could do nothing with a call to a catalog tool."""
        if kwargs.get("tools") and self._routing.permissions.restricted:
            raise SelectionError("`allow` cannot be enforced on with_structured_output's tools. Use bind_tools.")
        return self._unrouted.with_structured_output(*args, **kwargs)

    def configurable_fields(self, **fields: Any) -> Any:
        return routed(self._unrouted.configurable_fields(**fields), self._routing)

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        call = ModelCall(self._unrouted, self._routing, messages, {"stop": stop, **kwargs})
        while call.prepare():
            with call.request.attempt():
                call.take(call.model._generate(call.request.messages, **call.kwargs))
        return call.result()

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        call = await run_sync(ModelCall, self._unrouted, self._routing, messages, {"stop": stop, **kwargs})
        while await run_sync(call.prepare):
            with call.request.attempt():
                call.take(await call.model._agenerate(call.request.messages, **call.kwargs))
        return call.result()

    def _stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        call = ModelCall(self._unrouted, self._routing, messages, {"stop": stop, **kwargs})
        stream = ChunkStream(call)
        while call.prepare():
            with stream.round() as earlier:
                yield from earlier
                for chunk in call.model._stream(call.request.messages, **call.kwargs):
                    yield from stream.feed(chunk)
        yield from stream.finish()

    async def _astream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        call = await run_sync(ModelCall, self._unrouted, self._routing, messages, {"stop": stop, **kwargs})
        stream = ChunkStream(call)
        while await run_sync(call.prepare):
            with stream.round() as earlier:
                for shown in earlier:
                    yield shown
                async for chunk in call.model._astream(call.request.messages, **call.kwargs):
                    for shown in stream.feed(chunk):
                        yield shown
        for shown in stream.finish():
            yield shown

    def _should_stream(self, **kwargs: Any) -> bool:
        return self._unrouted._should_stream(**{**kwargs, "tools": True})

    def _should_use_protocol_streaming(self, **kwargs: Any) -> bool:
        return self._should_stream(**{**kwargs, "stream": True}) and super()._should_use_protocol_streaming(**kwargs)

    def _get_invocation_params(self, stop: list[str] | None = None, **kwargs: Any) -> dict[str, Any]:
        kwargs.pop("allow", None)
        return self._unrouted._get_invocation_params(stop=stop, **kwargs)

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        """The key in LangChain's response cache. A reply must not reach a caller with other tools or permissions."""
        routing = self._routing.narrowed(kwargs.pop("allow", None))
        given, permissions = [*routing.tools, *(kwargs.get("tools") or ())], routing.permissions
        specs = [*routing.router.specs, *(parse_tool(tool) for tool in given if not builtin_name(tool))]
        try:
            permitted = [spec for spec in specs if permissions.permits(spec.name, spec.own_name)]
            builtins = [permissions.permitted_builtin(tool) for tool in given if builtin_name(tool)]
        except SelectionError:  # LangChain asks on the event loop, which cannot wait for an async `allow`
            return str(uuid4())
        offered = permitted, builtins, permissions.restricted, routing.options
        return self._unrouted._get_llm_string(stop=stop, **kwargs) + digest(repr(offered))
