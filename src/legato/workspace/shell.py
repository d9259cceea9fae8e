"""The tool that runs commands."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence

from legato.errors import ToolError
from legato.workspace.outputs import Outputs
from legato.workspace.processes import run_program
from legato.workspace.root import Root
from legato.workspace.turns import wait_for_turn


class Shell:
    """Runs commands in the root. `prefix` is put before the shell's arguments, and `env` is the whole environment."""

    def __init__(
        self, root: Root, outputs: Outputs, *, prefix: Sequence[str], env: Mapping[str, str], timeout: float
    ) -> None:
        self._root = root
        self._outputs = outputs
        self._prefix = prefix
        self._env = env
        self._timeout = timeout
        self._program = shutil.which("bash", path="/bin:/usr/bin") or "/bin/sh"

    async def execute_command(self, command: str, timeout: float | None = None) -> str:
        """Run a shell command in the root folder, and get its output and exit code.

        Each command starts a new shell with no input. Processes left in the background are killed when it ends.

        Args:
            command: The command line.
            timeout: Seconds to allow, if fewer than the workspace's limit.
        """
        if not command.strip():
            raise ToolError("The command is empty.")
        if timeout is not None and not timeout > 0:
            raise ToolError(f"timeout must be above 0, not {timeout:g}.")
        seconds = min(timeout or self._timeout, self._timeout)
        await wait_for_turn(self._root.folder)
        try:
            outcome = await run_program(
                [*self._prefix, self._program, "-c", "--", command],
                cwd=self._root.folder,
                env=self._env,
                timeout=seconds,
                max_bytes=self._root.max_file_bytes,
            )
        except (OSError, ValueError) as error:  # such as a command that is too long, or has a null character
            raise ToolError(f"The command could not be started: {error}.") from error
        output = self._outputs.shorten(outcome.output)
        if outcome.exit_code is None:
            raise ToolError(
                f"The command timed out: it was killed at its time limit of {seconds:g} s. "
                f"Its output so far:\n{output or 'none'}"
            )
        if output and not output.endswith("\n"):
            output += "\n"
        if outcome.exit_code < 0:
            return f"{output}[Killed by signal {-outcome.exit_code}]"
        return f"{output}[Exit code {outcome.exit_code}]"
