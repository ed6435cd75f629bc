"""The MCP gateway behind `toolsift mcp`."""
