"""Import the tools that `module:attribute` names."""

import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolsift.errors import CatalogError


def import_tools(module: str, attribute: str) -> list[Any]:
    """The attribute may be one tool, a list or tuple of tools, or a dict of tools by name."""
    source = f"{module}:{attribute}"
    folder = Path.cwd()  # a console script does not look here by itself
    if module.endswith(".py"):
        folder, module = Path(module).absolute().parent, Path(module).stem
    sys.path.insert(0, str(folder))
    try:
        value = pkgutil.resolve_name(f"{module}:{attribute}")
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise CatalogError(f"Cannot import {source}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(folder))
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping) and not any(isinstance(item, str) for item in value.values()):
        return list(value.values())
    return [value]
