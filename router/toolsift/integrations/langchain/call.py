"""One routed call to a LangChain chat model, from its first request to the reply that the caller sees."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableBinding

from toolsift.errors import ToolsiftError
from toolsift.integrations.binding import Binding
from toolsift.integrations.langchain.messages import CallEditor, has_thinking, without_thinking
from toolsift.integrations.langchain.tools import (
    bindable,
    deferred,
    is_answer_format,
    name_of,
    respelled,
    with_cache_marker,
)
from toolsift.integrations.recovery import Recovery
from toolsift.integrations.routing import Routing
from toolsift.integrations.thinking import DROP_STALE, DROP_STALE_BETA, STALE_THINKING
from toolsift.integrations.values import Call, add_usage, without
from toolsift.tools.names import portable_name

_TOOL_KEYS = ("tools", "tool_choice", "parallel_tool_calls", "strict")
_USAGE_KEYS = ("token_usage", "usage")


@dataclass
class ModelRouting(Routing):
    tools: Sequence[Any] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """With `tools`, what `bind_tools` was given."""
    binding: Binding | None = None
    """Set by the middleware, which has routed already."""


class ModelCall:
    """While `prepare()`, send `messages` and `kwargs` to `model` inside `attempt()`, and `take` the reply.

    Nothing here talks to the provider, so sync and async callers share it. Building one and `prepare` block.
    """

    model: BaseChatModel
    messages: list[BaseMessage]
    kwargs: dict[str, Any]

    def __init__(
        self, model: BaseChatModel, routing: ModelRouting, messages: list[BaseMessage], kwargs: Mapping[str, Any]
    ) -> None:
        self._unbound, self._router, self._kwargs = model, routing.router, dict(kwargs)
        self._given = list(self._kwargs.pop("tools", None) or routing.tools)
        self._options = {**routing.options, **{key: self._kwargs.pop(key) for key in _TOOL_KEYS if key in self._kwargs}}
        routing = routing.narrowed(self._kwargs.pop("allow", None))
        formats, choice = [*filter(is_answer_format, self._given)], self._options.get("tool_choice")
        self.binding = routing.binding or routing.bind(
            messages,
            [tool for tool in self._given if not is_answer_format(tool)],
            # A structured answer satisfies a forced choice, so then no routed tool has to.
            tool_choice=None if formats and choice in ("any", *map(name_of, formats)) else choice,
            recover="conversation" not in kwargs,  # a conversation kept by the provider would keep the search too
        )
        # Later middleware may have dropped, changed or added tools: their word stands, in every round.
        selected = self.binding.selection.names
        self._overrides: dict[str, Any] = dict.fromkeys(selected if routing.binding else ())
        standing = self._given if routing.binding else [*formats, *deferred(self._given, self.binding)]
        self._overrides |= {name_of(tool): tool for tool in standing}
        self._unrouted = [name for name in self._overrides if name not in selected]
        self.binding.avoid_name_collision(self._unrouted)
        self._recovery, self._aliases = Recovery(routing, self.binding), self.binding.aliases
        # The history may call a tool that has since left the catalog, and so has no alias.
        self.messages = [CallEditor(lambda name: portable_name(self._aliases.outward(name)))(m) for m in messages]
        self._reply: AIMessage | None = None
        self._hid_calls = False
        self.usage: Any = None
        self._raw_usage: dict[str, Any] = {}

    def prepare(self) -> bool:
        """Whether there is a request to send."""
        if reply := self._reply:
            made: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
            calls = [Call(call["id"], self._aliases.inward(call["name"] or ""), call["args"]) for call in made]
            if not (answers := self._recovery.answer(calls)):
                self._hid_calls = any(self._recovery.hides(call.name) for call in calls)
                return False
            results = [ToolMessage(text, tool_call_id=call.id) for call, text in answers]
            self.messages, self._reply = [*self.messages, reply, *results], None
            if self._unbound.rate_limiter:  # LangChain has counted the first request only
                self._unbound.rate_limiter.acquire()
        self._bind()
        return True

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A request refused for thinking that was signed under other tools goes again without it."""
        try:
            yield
        except Exception as error:
            if STALE_THINKING not in str(error) or not any(map(has_thinking, self.messages)):
                raise
            self.messages = [without_thinking(message) for message in self.messages]

    def take(self, result: ChatResult) -> None:
        message = result.generations[0].message
        reply = message if isinstance(message, AIMessage) else AIMessage(message.content)
        self._result, self._reply = result, reply
        self.usage = add_usage(self.usage, reply.usage_metadata)
        output = result.llm_output or {}
        self._raw_usage = add_usage(self._raw_usage, {key: output[key] for key in _USAGE_KEYS if key in output})

    def editor(self) -> CallEditor:
        """Turns a reply, or its chunks, into what the caller sees."""
        return CallEditor(lambda alias: None if self._recovery.hides(name := self._aliases.inward(alias)) else name)

    def metadata(self, metadata: dict[str, Any]) -> dict[str, Any]:
        """A stored response with an unanswered call cannot be continued, so its id is not offered."""
        unusable = self._hid_calls and getattr(self._unbound, "use_previous_response_id", False)
        return without(metadata, "id") if unusable else metadata

    def result(self) -> ChatResult:
        generations = []
        for generation in self._result.generations:
            message = self.editor()(generation.message)
            update = {"usage_metadata": self.usage, "response_metadata": self.metadata(message.response_metadata)}
            generations.append(
                ChatGeneration(message=message.model_copy(update=update), generation_info=generation.generation_info)
            )
        output = self._result.llm_output
        return ChatResult(generations=generations, llm_output=output and output | self._raw_usage)

    def _tools(self) -> list[Any]:
        selection, search = self.binding.selection, self.binding.search_tool
        named = [(name, self._overrides.get(name, t)) for name, t in zip(selection.names, selection.tools, strict=True)]
        named += [(name, self._overrides[name]) for name in self._unrouted if name not in selection.names]
        named += [(search["name"], search)] if search else []
        return [respelled(bindable(tool), name, self._aliases) for name, tool in named if tool is not None]

    def _bind(self) -> None:
        tools, options = self._tools(), dict(self._options)
        if not tools:
            options = without(options, *_TOOL_KEYS)
        if "tool_choice" in options:
            options["tool_choice"] = self._aliases.outward(options["tool_choice"])
        # Options such as `response_format` are converted by `bind_tools`, even with no tools.
        try:
            model: Any = self._unbound.bind_tools(tools, **options) if tools or options else self._unbound
        except NotImplementedError as error:
            raise ToolsiftError(f"Cannot route {type(self._unbound).__name__}: it has no bind_tools.") from error
        kwargs: dict[str, Any] = {}
        while isinstance(model, RunnableBinding):
            model, kwargs = model.bound, {**model.kwargs, **kwargs}
        if not isinstance(model, BaseChatModel):
            raise ToolsiftError(f"Cannot route {type(self._unbound).__name__}: its bind_tools gives no chat model.")
        if sent := kwargs.pop("tools", None):
            kwargs["tools"] = with_cache_marker(sent, [*self._given, *self.binding.given, *self._router.tools])
        if getattr(signature(model._generate).parameters.get("run_manager"), "default", None) is Parameter.empty:
            kwargs["run_manager"] = None  # callbacks must not see a round
        self.kwargs = kwargs | self._kwargs
        self.model = _dropping_stale_thinking(model) if any(map(has_thinking, self.messages)) else model


def _dropping_stale_thinking(model: BaseChatModel) -> BaseChatModel:
    """Claude signs its thinking over the tools. Ask it to drop, not refuse, what another list signed."""
    thinking = getattr(model, "thinking", None) or {}
    if model._llm_type != "anthropic-chat" or thinking.get("type") != "adaptive" or "block_binding" in thinking:
        return model
    betas = dict.fromkeys([*(getattr(model, "betas", None) or ()), DROP_STALE_BETA])
    return model.model_copy(update={"thinking": thinking | DROP_STALE, "betas": list(betas)})
