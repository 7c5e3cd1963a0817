"""Tools: typed functions, MCP servers and the workspace."""
