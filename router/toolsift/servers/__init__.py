"""The HTTP proxy and the MCP gateway."""
