"""Frameworks and SDKs. An integration only translates: `Binding` decides."""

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
    raise ToolsiftError(
        f"Cannot wrap a {type(target).__name__}: give a LangChain chat model, or an OpenAI or Anthropic client."
    )
