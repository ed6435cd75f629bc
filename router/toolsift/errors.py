"""Every error that toolsift raises on purpose. The command line prints these without a traceback."""


class ToolsiftError(Exception):
    """The base of them all."""


class CatalogError(ToolsiftError, ValueError):
    """A tool, or a file of tools, is malformed."""


class ConversationError(ToolsiftError, ValueError):
    """A message is malformed."""


class SelectionError(ToolsiftError, ValueError):
    """The cap, pins, permissions or `tool_choice` cannot be honoured."""


class ModelError(ToolsiftError, RuntimeError):
    """The embedding model cannot be loaded, or gives no usable vector."""


class StorageError(ToolsiftError, RuntimeError):
    """A stored index cannot be reached, read or written."""


class MissingExtraError(ToolsiftError, ImportError):
    """An optional integration is not installed."""


def missing_extra(extra: str) -> MissingExtraError:
    return MissingExtraError(
        f'This needs toolsift\'s {extra!r} extra. In a clone of toolsift, run: pip install ".[{extra}]"'
    )
