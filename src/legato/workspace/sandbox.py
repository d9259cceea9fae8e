"""What a workspace asks of the place where its commands run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol, runtime_checkable


class SandboxSession(Protocol):
    """Where the commands of one run are executed. Several commands may be under way at once."""

    async def run(self, command: str, on_output: Callable[[bytes], None]) -> int:
        """Run a shell command in the root, with no input, and give its exit code.

        `on_output` is called on the event loop with the standard output and error, as they come. When this method
        returns or is cancelled, none of the command's processes is left.
        """


@runtime_checkable
class Sandbox(Protocol):
    """An isolated place for commands, such as a container. `legato.testing.SandboxContract` tests an implementation."""

    def open(
        self, root: Path, *, env: Mapping[str, str], read_only: bool
    ) -> AbstractAsyncContextManager[SandboxSession]:
        """A session, which a run enters at its first command and leaves at its end, perhaps in another task.

        The commands see the files of `root` and, unless `read_only`, change them. They get the variables of `env`,
        and none of the application's own.
        """
