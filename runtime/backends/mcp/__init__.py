"""Asks MCP servers for verdicts. Only `servers` loads without the `mcp` extra."""
