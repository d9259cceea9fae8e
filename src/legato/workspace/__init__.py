"""A folder that an agent works in, with file tools and an optional shell."""

from legato.workspace.workspace import Workspace

__all__ = ["Workspace"]
