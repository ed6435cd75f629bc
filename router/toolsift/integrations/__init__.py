"""Frameworks and SDKs. An integration only translates: `Binding` decides."""

from importlib import import_module
from typing import Any

from toolsift.errors import ToolsiftError
from toolsift.integrations.routing import Routing
from toolsift.router import ToolRouter
from toolsift.rules import Allow

_AGENT_MODELS = {"pydantic_ai.models.Model": "pydantic_ai", "agents.models.interface.Model": "openai_agents"}


def wrap(router: ToolRouter, target: Any, *, allow: Allow, recover: bool, learn: bool) -> Any:
    """Told apart by the names of its classes, so that no other framework is imported."""
    kinds = {f"{kind.__module__}.{kind.__name__}" for kind in type(target).__mro__}
    packages = {kind.partition(".")[0] for kind in kinds}
    if "langchain_core" in packages:
        from toolsift.integrations.langchain.call import ModelRouting
        from toolsift.integrations.langchain.model import routed

        return routed(target, ModelRouting(router, allow, recover, learn))
    if packages & {"openai", "anthropic"}:
        from toolsift.integrations.sdk import wrap_client

        return wrap_client(target, Routing(router, allow, recover, learn))
    for kind in kinds & _AGENT_MODELS.keys():
        module = import_module(f"{__name__}.{_AGENT_MODELS[kind]}")
        return module.RoutedModel(target, Routing(router, allow, recover, learn))
    raise ToolsiftError(
        f"Cannot wrap a {type(target).__name__}: give an OpenAI or Anthropic client, "
        "or a model of LangChain, pydantic-ai or the OpenAI Agents SDK."
    )
