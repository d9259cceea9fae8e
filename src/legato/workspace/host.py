"""Commands that run on the host, with no isolation."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from legato.workspace.processes import run_program, shell_arguments
from legato.workspace.sandbox import SandboxSession

# What programs need in order to work as they do in the user's terminal. Any other variable may hold a secret.
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE", "VIRTUAL_ENV")


class Host:
    """Stands in for a sandbox where a person approves each command."""

    def open(
        self, root: Path, *, env: Mapping[str, str], read_only: bool
    ) -> AbstractAsyncContextManager[SandboxSession]:
        """See `Sandbox`. Nothing here can enforce `read_only`, so a workspace refuses that combination."""
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return nullcontext(_HostSession(root, {**inherited, **env}))


@dataclass(frozen=True, repr=False)
class _HostSession:
    root: Path
    env: Mapping[str, str]

    async def run(self, command: str, on_output: Callable[[bytes], None]) -> int:
        return await run_program(shell_arguments(command), on_output, cwd=self.root, env=self.env)
