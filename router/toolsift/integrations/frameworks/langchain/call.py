"""One call to a wrapped LangChain chat model, from its first request to the reply that the caller sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from inspect import Parameter, signature
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableBinding

from toolsift.errors import SelectionError, ToolsiftError
from toolsift.integrations.frameworks.agent_loop import FrameworkRouting
from toolsift.integrations.frameworks.langchain.messages import (
    CallEditor,
    awaits_caller,
    is_answer,
    joined,
    joined_extras,
)
from toolsift.integrations.frameworks.langchain.request import make_request
from toolsift.integrations.frameworks.langchain.tools import TOOL_KEYS, bind_tools
from toolsift.integrations.providers.definitions import CALL_KINDS
from toolsift.integrations.recovery import Recovery
from toolsift.integrations.values import Call, add_usage, without
from toolsift.tools.builtins import builtin_name, is_hosted

_USAGE_KEYS = ("token_usage", "usage")


@dataclass
class ModelRouting(FrameworkRouting):
    tools: Sequence[Any] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """With `tools`, what `bind_tools` was given."""


class ModelCall:
    """While `prepare()`, send `request.messages` and `kwargs` to `model` inside `request.attempt()`; `take` the reply.

    Nothing here talks to the provider, so sync and async callers share it. Building one and `prepare` block.
    """

    model: BaseChatModel
    kwargs: dict[str, Any]

    def __init__(
        self, model: BaseChatModel, routing: ModelRouting, messages: list[BaseMessage], kwargs: Mapping[str, Any]
    ) -> None:
        self._unbound, self._kwargs = model, dict(kwargs)
        given = list(self._kwargs.pop("tools", None) or routing.tools)
        self._options = {**routing.options, **{key: self._kwargs.pop(key) for key in TOOL_KEYS if key in self._kwargs}}
        routing = routing.narrowed(self._kwargs.pop("allow", None))
        self._restricted = routing.permissions.restricted
        if self._restricted and "functions" in (*kwargs, *self._options, *getattr(model, "model_kwargs", ())):
            raise SelectionError("`allow` cannot be enforced on `functions`. Give them to bind_tools instead.")
        stored = "conversation" in kwargs
        self.request = make_request(routing, model, messages, given, self._options.get("tool_choice"), stored=stored)
        binding = self._binding = self.request.binding
        self._recovery = Recovery(binding)
        # LangChain reports a call to a member of a namespace by the member's name alone.
        sent = [*binding.selection.tools, *self.request.unrouted.values()]
        members = _members(sent)
        self._forbidden_members = _members(self.request.known) - members - {*self.request.offered}
        self._offered = {*self.request.offered, *filter(None, map(CALL_KINDS.get, self.request.offered))}
        self._offered -= {builtin_name(tool) for tool in sent if _is_never_called(tool)}
        self._offered |= {name for name in members if not binding.forbids(name)}
        self._shown_name = cache(self._judge)  # asked first by `prepare`, from where an async `allow` can be awaited
        self._result: ChatResult | None = None
        self.earlier: list[AIMessage] = []
        """The replies that were answered here, less their hidden calls."""
        self._hid_calls = False
        self.usage: Any = None
        self._raw_usage: dict[str, Any] = {}

    def prepare(self) -> bool:
        """Whether there is a request to send."""
        if self._result:
            replies = [_as_reply(generation.message) for generation in self._result.generations]
            if not (results := self._hidden_results(replies)):
                return False
            self.request.add_hidden_round([replies[0], *results])
            self.earlier.append(self.editor()(replies[0]))
            self._result = None
            if self._unbound.rate_limiter:  # LangChain has counted the first request only
                self._unbound.rate_limiter.acquire()
        self._bind()
        return True

    def take(self, result: ChatResult) -> None:
        self._result = result
        self.usage = add_usage(self.usage, _as_reply(result.generations[0].message).usage_metadata)
        output = result.llm_output or {}
        self._raw_usage = add_usage(self._raw_usage, {key: output[key] for key in _USAGE_KEYS if key in output})

    def editor(self) -> CallEditor:
        """Turns a reply, or its chunks, into what the caller sees."""
        return CallEditor(self._shown_name, drops_raw_calls=self._restricted)

    def result(self) -> ChatResult:
        assert self._result
        # Reasoning that led only to a search stays hidden with it: providers reject it replayed by itself.
        earlier = [reply for reply in self.earlier if is_answer(reply)]
        generations = []
        for generation in self._result.generations:
            message = self.editor()(generation.message)
            update = {
                "content": joined([*earlier, message]),
                "additional_kwargs": joined_extras([*earlier, message]),
                "usage_metadata": self.usage,
                "response_metadata": self._metadata(message.response_metadata),
            }
            generations.append(
                ChatGeneration(message=message.model_copy(update=update), generation_info=generation.generation_info)
            )
        output = self._result.llm_output
        return ChatResult(generations=generations, llm_output=output and output | self._raw_usage)

    def _judge(self, alias: str) -> str | None:
        binding = self._binding
        name: str = binding.aliases.inward(alias)
        if name in self._forbidden_members or (binding.recover and name == binding.search_name):
            return None
        return name if name in self._offered or binding.permits(name) else None

    def _hidden_results(self, replies: list[AIMessage]) -> list[BaseMessage]:
        """None if the reply, less its hidden calls, is the caller's."""
        calls = [call for reply in replies for call in _calls(reply)]
        shown = [name for call in calls if (name := self._shown_name(call.name))]
        self._hid_calls = len(shown) < len(calls)
        if shown or not (hidden := _calls(replies[0])) or awaits_caller(replies[0]):
            self.request.conclude(shown)
            return []
        return [ToolMessage(text, tool_call_id=call.id) for call, text in self._recovery.results(hidden)]

    def _metadata(self, metadata: dict[str, Any]) -> dict[str, Any]:
        for reply in reversed(self.earlier):  # such as the container in which Claude ran code
            metadata = metadata | {key: old for key, old in reply.response_metadata.items() if not metadata.get(key)}
        # A stored response with an unanswered call cannot be continued, so its id is not offered.
        unusable = self._hid_calls and getattr(self._unbound, "use_previous_response_id", False)
        return without(metadata, "id") if unusable else metadata

    def _bind(self) -> None:
        tools, options = self.request.tools(self._binding.search_tool), dict(self._options)
        if "tool_choice" in options:
            options["tool_choice"] = self._binding.aliases.outward(options["tool_choice"])
        try:
            model: Any = bind_tools(self.request.model(), tools, **options)
        except NotImplementedError as error:
            raise ToolsiftError(f"Cannot route {type(self._unbound).__name__}: it has no bind_tools.") from error
        kwargs: dict[str, Any] = {}
        while isinstance(model, RunnableBinding):
            model, kwargs = model.bound, {**model.kwargs, **kwargs}
        if not isinstance(model, BaseChatModel):
            raise ToolsiftError(f"Cannot route {type(self._unbound).__name__}: its bind_tools gives no chat model.")
        if getattr(signature(model._generate).parameters.get("run_manager"), "default", None) is Parameter.empty:
            kwargs["run_manager"] = None  # callbacks must not see a round
        self.model, self.kwargs = model, kwargs | self._kwargs


def _is_never_called(tool: Any) -> bool:
    """Whether the caller never runs it under its name, so that offering it permits no function of that name."""
    if not builtin_name(tool):
        return False
    return tool.get("type") == "namespace" or (is_hosted(tool) and tool.get("execution") != "client")


def _members(tools: Sequence[Any]) -> set[str]:
    namespaces = [tool for tool in tools if isinstance(tool, dict) and tool.get("type") == "namespace"]
    return {member.get("name") for namespace in namespaces for member in namespace.get("tools", ())}


def _as_reply(message: BaseMessage) -> AIMessage:
    return message if isinstance(message, AIMessage) else AIMessage(message.content)


def _calls(reply: AIMessage) -> list[Call]:
    made: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
    return [Call(call["id"] or "", call["name"] or "", call["args"]) for call in made]
