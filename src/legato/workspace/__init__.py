"""A folder that an agent works in, with file tools and an optional shell."""

from legato.workspace.bubblewrap import Bubblewrap
from legato.workspace.sandbox import Sandbox, SandboxSession
from legato.workspace.workspace import Workspace

__all__ = ["Bubblewrap", "Sandbox", "SandboxSession", "Workspace"]
