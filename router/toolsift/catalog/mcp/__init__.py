"""toolsift as a client of MCP servers: their configs, and connections to them."""

from importlib import import_module

from toolsift.errors import missing_extra

try:
    for _package in ("mcp", "json5", "dotenv"):
        import_module(_package)
except ImportError as error:
    raise missing_extra("mcp") from error
