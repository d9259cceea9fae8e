"""Tools: what a model may call."""

from legato.tools.tool import Example, ProviderTool, Tool, ToolContext, ToolsLike, tool

__all__ = ["Example", "ProviderTool", "Tool", "ToolContext", "ToolsLike", "tool"]
