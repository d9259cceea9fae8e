"""Tools: what a model may call."""

from legato.tools.context import ToolContext
from legato.tools.tool import Example, ProviderTool, Tool, ToolsLike, tool

__all__ = ["Example", "ProviderTool", "Tool", "ToolContext", "ToolsLike", "tool"]
