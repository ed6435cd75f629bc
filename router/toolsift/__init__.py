"""Bind only the few tools that an LLM needs for each turn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from toolsift.errors import ToolsiftError
from toolsift.selection.result import Hit, Selection

if TYPE_CHECKING:
    from toolsift.integrations.frameworks.langchain.agent import ToolRouterMiddleware as ToolRouterMiddleware
    from toolsift.router import ToolRouter

__all__ = ["Hit", "Selection", "ToolRouter", "ToolsiftError"]

# Imported on first use: the command starts at once, and LangChain stays optional.
_LAZY = {"ToolRouter": "toolsift.router", "ToolRouterMiddleware": "toolsift.integrations.frameworks.langchain.agent"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'toolsift' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
