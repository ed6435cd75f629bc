"""Frameworks and SDKs. An integration only translates: `Binding` decides."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from toolsift.errors import ToolsiftError
from toolsift.rules import Allow

if TYPE_CHECKING:
    from toolsift.router import ToolRouter


def wrap(router: "ToolRouter", target: Any, *, allow: Allow, recover: bool, learn: bool) -> Any:
    packages = {kind.__module__.partition(".")[0] for kind in type(target).__mro__}
    if "langchain_core" in packages:
        from toolsift.integrations.langchain_model import wrap_model

        return wrap_model(router, target, allow=allow, recover=recover, learn=learn)
    if packages & {"openai", "anthropic"}:
        from toolsift.integrations.sdk import wrap_client

        return wrap_client(router, target, allow=allow, recover=recover, learn=learn)
    for package, module in (("pydantic_ai", "pydantic_ai"), ("agents", "openai_agents")):
        if package in packages:
            routed_model = import_module(f"{__name__}.{module}").RoutedModel
            return routed_model(router, target, allow=allow, recover=recover, learn=learn)
    raise ToolsiftError(
        f"Cannot wrap a {type(target).__name__}: give an OpenAI or Anthropic client, "
        "or a model of LangChain, pydantic-ai or the OpenAI Agents SDK."
    )
