"""What is sent to a LangChain chat model. The wrapper and the middleware share it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage

from toolsift.errors import CatalogError
from toolsift.integrations.frameworks.inline_client import InlineTools, ProviderModel
from toolsift.integrations.frameworks.langchain.messages import CallEditor, has_thinking, without_thinking
from toolsift.integrations.frameworks.langchain.tools import (
    bindable,
    extra,
    is_answer_format,
    name_of,
    own_name_of,
    respelled,
    steers_agent,
    with_cache_marker,
)
from toolsift.integrations.frameworks.shadow import ShadowCount
from toolsift.integrations.providers.thinking import DROP_STALE, DROP_STALE_BETA, STALE_THINKING
from toolsift.integrations.routing import Routing
from toolsift.selection.permissions import Permissions
from toolsift.tools.builtins import builtin_name
from toolsift.tools.names import portable_name


class RoutedRequest:
    """Send `tools()` and `messages` to `model()`, inside `attempt()`. Building one blocks.

    Tools that steer the framework, those in `control_names` too, are sent whatever the ranking says.
    A conversation that is `stored` by the provider would keep a hidden search too, so it gets none.
    """

    _inline: InlineTools | None = None

    def __init__(
        self,
        routing: Routing,
        model: Any,
        messages: Sequence[BaseMessage],
        tools: Sequence[Any],
        tool_choice: Any,
        *,
        control_names: Collection[str] = (),
        stored: bool = False,
    ) -> None:
        self._model, self.known, self._learns = model, [*tools, *routing.router.tools], routing.learn
        routed, control = [], {}
        for tool in tools:
            if not (getattr(tool, "name", None) in control_names or is_answer_format(tool) or steers_agent(tool)):
                routed.append(tool)
            elif _if_permitted(tool, routing.permissions):
                control[name_of(tool)] = tool
        if control and tool_choice in ("any", "required", *control):
            tool_choice = None  # no routed tool has to satisfy it
        inline = None if stored else _inline_model(routing, model)
        binding = routing.bind(messages, routed, tool_choice=tool_choice, recover=not stored, inline=bool(inline))
        self.binding = binding
        binding.avoid_name_collision(control)
        if inline:
            self._inline = InlineTools(routing, inline, binding, [isinstance(m, AIMessage) for m in messages])
        # Tools left to the provider's own search cost nothing, and the history may refer to them.
        deferred = {name_of(tool): tool for tool in tools if extra(tool, "defer_loading")}
        self.unrouted = control | {name: tool for name, tool in deferred.items() if binding.permits(name)}
        # The history may call a tool that has since left the catalog, and so has no alias.
        respell = CallEditor(lambda name: portable_name(binding.aliases.outward(name)))
        self.messages = [*map(respell, messages)]

    @property
    def offered(self) -> list[str]:
        return [*self.binding.selection.names, *self.unrouted]

    def conclude(self, called: Sequence[str]) -> None:
        """With the calls in the reply that the caller gets. This blocks."""
        if self._learns:
            self.binding.learn(called)

    def tools(self, search_tool: Any) -> list[Any]:
        selection = self.binding.selection
        named = {name: self.binding.permitted_tool(name) for name in (self._inline.names if self._inline else ())}
        named |= dict(zip(selection.names, selection.tools, strict=True)) | self.unrouted
        sent = [respelled(bindable(tool), name, self.binding.aliases) for name, tool in named.items()]
        return with_cache_marker([*sent, search_tool] if search_tool else sent, self.known)

    def add_hidden_round(self, messages: Sequence[BaseMessage]) -> None:
        self.messages += messages
        if self._inline:
            self._inline.add_hidden_round()

    def model(self) -> Any:
        model, update = self._model, {}
        if self._inline:
            clients = ("_client", "_async_client") if _is_claude(model) else ("root_client", "root_async_client")
            update = {name: self._inline.rewriting(client) for name in clients if (client := getattr(model, name))}
        thinking = model.thinking if _is_claude(model) and any(map(has_thinking, self.messages)) else None
        if thinking and thinking.get("type") == "adaptive" and "block_binding" not in thinking:
            # Claude signs its thinking over the tools. Ask it to drop, not refuse, what another list signed.
            update |= {
                "thinking": thinking | DROP_STALE,
                "betas": [*dict.fromkeys([*(model.betas or ()), DROP_STALE_BETA])],
            }
        return model.model_copy(update=update) if update else model

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Swallows a refusal of stale thinking or of inline changes, so that the request goes again without them."""
        try:
            yield
        except Exception as error:
            if STALE_THINKING in str(error) and any(map(has_thinking, self.messages)):
                self.messages = [without_thinking(message) for message in self.messages]
            elif not (self._inline and self._inline.repair(error)):
                raise


class ShadowRequest(RoutedRequest):
    """Goes as it came, less the forbidden tools. Its binding only judges calls."""

    def __init__(
        self,
        routing: Routing,
        model: Any,
        messages: Sequence[BaseMessage],
        tools: Sequence[Any],
        tool_choice: Any,
        **options: Any,
    ) -> None:
        permissions = routing.permissions
        judged = [tool for tool in tools if permissions.restricted and not is_answer_format(tool)]
        self.binding = routing.bind((), judged, tool_choice="none", recover=False, respell_tools=False)
        self._model, self.known, self.messages = model, list(tools), list(messages)
        self._sent = [kept for tool in tools if (kept := _if_permitted(tool, permissions)) is not None]
        self.unrouted = {}
        with suppress(CatalogError):  # a tool with no readable name is the provider's to refuse
            self.unrouted = {name_of(tool): tool for tool in self._sent}
        self._count = ShadowCount(
            routing,
            messages,
            lambda: RoutedRequest(routing, model, messages, tools, tool_choice, **options).binding,
            bool(_inline_model(routing, model)),
        )

    def conclude(self, called: Sequence[str]) -> None:
        self._count.end(called)

    def tools(self, search_tool: Any) -> list[Any]:
        return self._sent

    def model(self) -> Any:
        return self._model

    @contextmanager
    def attempt(self) -> Iterator[None]:
        yield


def make_request(routing: Routing, *request: Any, **options: Any) -> RoutedRequest:
    return (ShadowRequest if routing.shadow else RoutedRequest)(routing, *request, **options)


def _if_permitted(tool: Any, permissions: Permissions) -> Any:
    if not permissions.restricted or is_answer_format(tool):
        return tool
    if builtin_name(tool):
        return permissions.permitted_builtin(tool)
    return tool if permissions.permits(name_of(tool), own_name_of(tool)) else None


def _is_claude(model: Any) -> bool:
    return hasattr(type(model), "_async_client") and model._llm_type == "anthropic-chat"


def _inline_model(routing: Routing, model: Any) -> ProviderModel | None:
    provider = _provider_model(model)
    return provider if provider and routing.goes_inline(*provider) else None


def _provider_model(model: Any) -> ProviderModel | None:
    """None unless its API can change tools inline, and its requests hold the whole history."""
    if not isinstance(model, BaseChatModel) or hasattr(model, "_routing") or getattr(model, "context_management", None):
        return None
    chat: Any = model
    if _is_claude(model):
        return ProviderModel("messages", chat._async_client.base_url.host, chat.model)
    client = getattr(model, "root_async_client", None)
    if not client or not hasattr(model, "_use_responses_api") or chat.use_previous_response_id:
        return None
    return ProviderModel("responses", client.base_url.host, chat.model_name) if chat._use_responses_api({}) else None
