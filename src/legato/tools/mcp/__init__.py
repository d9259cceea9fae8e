"""An MCP server's tools, resources and prompts, through the official SDK."""

from legato._checks import needs_extra

with needs_extra("mcp"):
    from legato.tools.mcp.toolset import MCPToolset

__all__ = ["MCPToolset"]
