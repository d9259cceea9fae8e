"""The tools that run commands. Each tool's docstring is what the model reads about that tool."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from legato._tasks import run_to_completion
from legato.errors import ToolError
from legato.loop.steps.call import current_call
from legato.loop.steps.cleanup import at_end
from legato.workspace.commands import Command, RunCommands
from legato.workspace.outputs import Outputs
from legato.workspace.root import Root
from legato.workspace.sandbox import Sandbox
from legato.workspace.turns import wait_for_turn

_FIRST_OUTPUT_SECONDS = 0.5  # Long enough for most commands that fail at once.


class Shell:
    """Runs commands in the root, through a sandbox."""

    def __init__(
        self, root: Root, outputs: Outputs, sandbox: Sandbox, *, env: Mapping[str, str], read_only: bool, timeout: float
    ) -> None:
        self._root = root
        self._outputs = outputs
        self._open_session = partial(sandbox.open, root.folder, env=env, read_only=read_only)
        self._timeout = timeout
        self._by_run: dict[object, RunCommands] = {}

    async def execute_command(self, command: str, timeout: float | None = None, background: bool = False) -> str:
        """Run a shell command in the root folder, and get its output and exit code.

        Each command starts a new shell with no input. Processes that it leaves behind are killed when it ends.

        Args:
            command: The command line.
            timeout: Seconds to allow, if fewer than the workspace's limit.
            background: For a command that keeps running, such as a server. You get its id at once, and it runs
                until you stop it, end your turn or wait for a person. Do not add `&`.
        """
        if not command.strip():
            raise ToolError("The command is empty.")
        if timeout is not None and not timeout > 0:
            raise ToolError(f"timeout must be above 0, not {timeout:g}.")
        await wait_for_turn(self._root.folder)
        if background:
            command_id = await self._commands_of_run().start_in_background(command, timeout)
            return await self.read_command(command_id, _FIRST_OUTPUT_SECONDS)
        async with self._commands() as commands:
            started = await commands.start(command, min(timeout or self._timeout, self._timeout))
            try:
                await started.wait()
            finally:
                await started.stop()
        return self._report_end(started)

    async def read_command(self, id: str, wait: float = 0) -> str:
        """Get what a background command has printed since you last read it, and whether it still runs.

        Args:
            id: The command's id.
            wait: Seconds to wait first. The wait ends early if the command ends.
        """
        commands = self._commands_of_run()
        command = commands.find(id)
        await command.wait(min(wait, self._timeout))
        if command.is_running:
            return f'{self._new_output(command)}[Still running, with id="{id}"]'
        commands.find(id)  # Another call of this step may have stopped it meanwhile.
        commands.forget(id)
        return self._report_end(command)

    async def stop_command(self, id: str) -> str:
        """Stop a background command, and get the rest of its output.

        Args:
            id: The command's id.
        """
        commands = self._commands_of_run()
        command = commands.find(id)
        commands.forget(id)
        if not command.is_running:
            return self._report_end(command)
        await command.stop()
        return f"{self._new_output(command)}[Stopped]"

    def _report_end(self, command: Command) -> str:
        exit_code = command.exit_code()
        output = self._new_output(command)
        if exit_code is None:
            raise ToolError(
                f"The command timed out: it was killed at its time limit of {command.seconds:g} s. "
                f"Its output so far:\n{output or 'none'}"
            )
        return f"{output}[Exit code {exit_code}]"

    def _new_output(self, command: Command) -> str:
        output = self._outputs.shorten(command.output.take())
        return output if not output or output.endswith("\n") else f"{output}\n"

    @asynccontextmanager
    async def _commands(self) -> AsyncIterator[RunCommands]:
        """The commands of the calling run. A call from outside any run has a session of its own."""
        call = current_call.get()
        if call and not call.is_finished:
            yield self._commands_of_run()
            return
        commands = RunCommands(self._open_session, self._root.max_file_bytes)
        try:
            yield commands
        finally:
            await run_to_completion(commands.close)

    def _commands_of_run(self) -> RunCommands:
        call = current_call.get()
        if call is None or call.is_finished:
            raise ToolError("A background command belongs to an agent's run, and this call is outside any run.")
        run = call.run
        if run not in self._by_run:
            commands = self._by_run[run] = RunCommands(self._open_session, self._root.max_file_bytes)

            async def close() -> None:
                self._by_run.pop(run, None)
                await commands.close()

            at_end(run, close)
        return self._by_run[run]
