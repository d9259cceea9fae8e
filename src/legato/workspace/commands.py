"""The commands of one run, and the sandbox's session that they share."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from legato._tasks import wait_until_done
from legato.errors import ToolError
from legato.workspace.outputs import OutputBuffer
from legato.workspace.sandbox import SandboxSession

_MAX_IN_BACKGROUND = 8


class Command:
    """A command that has been started. It is killed after `seconds`, unless that is None."""

    def __init__(self, session: SandboxSession, line: str, *, seconds: float | None, max_bytes: int) -> None:
        self.seconds = seconds
        self.output = OutputBuffer(max_bytes)
        self._task = asyncio.create_task(self._run(session, line))

    async def _run(self, session: SandboxSession, line: str) -> int | None:
        limit = asyncio.timeout(self.seconds)
        try:
            async with limit:
                return await session.run(line, self.output.add)
        except (OSError, ValueError) as error:  # Such as a command that is too long, or has a null character.
            if limit.expired():
                return None
            if isinstance(error, TimeoutError | ConnectionError):
                message = "The sandbox stopped answering; the outcome of the command is unknown."
                raise ToolError(message, outcome_unknown=True) from error
            raise ToolError(f"The command could not be started: {error}.") from error

    @property
    def is_running(self) -> bool:
        """Whether the command has yet to end."""
        return not self._task.done()

    def exit_code(self) -> int | None:
        """For a command that has ended without `stop`: its exit code, or None if its time ran out."""
        return self._task.result()

    async def wait(self, seconds: float | None = None) -> None:
        """Wait until the command has ended, or for at most `seconds`."""
        await asyncio.wait([self._task], timeout=seconds)

    async def stop(self) -> None:
        """Kill the command, and wait until its processes are gone."""
        if not self._task.cancelling():
            self._task.cancel()
        await wait_until_done(self._task)


class RunCommands:
    """Opens a session at the first command, and keeps the commands that run in the background."""

    def __init__(self, open_session: Callable[[], AbstractAsyncContextManager[SandboxSession]], max_bytes: int) -> None:
        self._open_session = open_session
        self._max_bytes = max_bytes
        self._session: SandboxSession | None = None
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._background: dict[str, Command] = {}

    async def start(self, line: str, seconds: float | None) -> Command:
        """Start a command, which the caller has to stop."""
        return Command(await self._opened(), line, seconds=seconds, max_bytes=self._max_bytes)

    async def start_in_background(self, line: str, seconds: float | None) -> str:
        """Start a command that `close` stops, and give its id."""
        session = await self._opened()
        if len(self._background) >= _MAX_IN_BACKGROUND:
            ids = ", ".join(self._background)
            raise ToolError(f"At most {_MAX_IN_BACKGROUND} commands run in the background. Stop one of {ids} first.")
        command_id = uuid.uuid4().hex[:8]
        self._background[command_id] = Command(session, line, seconds=seconds, max_bytes=self._max_bytes)
        return command_id

    def find(self, command_id: str) -> Command:
        """The background command with this id."""
        if command_id not in self._background:
            raise ToolError(
                f"No command with the id {command_id!r} is running. A background command is stopped when you end "
                "your turn or wait for a person. Start it again if you need it."
            )
        return self._background[command_id]

    def forget(self, command_id: str) -> None:
        """Drop a background command that has ended."""
        self._background.pop(command_id, None)

    async def close(self) -> None:
        """Stop every command, and leave the session."""
        await asyncio.gather(*[command.stop() for command in self._background.values()])
        await self._stack.aclose()

    async def _opened(self) -> SandboxSession:
        async with self._opening:
            if self._session is None:
                self._session = await self._stack.enter_async_context(self._open_session())
            return self._session
