"""Tools in every shape, read into one."""

from pathlib import Path

from toolsift.catalog.load import load_catalog
from toolsift.tools.spec import ToolSpec, parse_tool

BUNDLED = Path(__file__).parent.parent / "data" / "catalog.json"

__all__ = ["BUNDLED", "ToolSpec", "load_catalog", "parse_tool"]
