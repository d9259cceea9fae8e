"""Running a program in a process group of its own, which never outlives the call."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from legato._tasks import in_thread, uninterrupted
from legato.workspace.outputs import OutputBuffer

_CHUNK_BYTES = 65_536
_DRAIN_SECONDS = 1  # a process that left the group may hold the pipe open for ever


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a program ended. `exit_code` is None if its time ran out, and negative if a signal ended it."""

    exit_code: int | None
    output: str


async def run_program(
    arguments: Sequence[str], *, cwd: Path, env: Mapping[str, str], timeout: float, max_bytes: int
) -> Outcome:
    """Run a program with no input. Its group is killed when it exits, when its time runs out, or on cancellation."""
    loop = asyncio.get_running_loop()
    # Not asyncio's subprocess: cancelled while it starts, that kills only the first process of the group.
    process = subprocess.Popen(  # noqa: ASYNC220
        arguments,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    pipe = process.stdout
    assert pipe
    output = OutputBuffer(max_bytes)
    drained = loop.create_future()

    def read_chunk() -> None:
        chunk = os.read(pipe.fileno(), _CHUNK_BYTES)
        output.add(chunk)
        if not chunk:
            loop.remove_reader(pipe)
            drained.set_result(None)

    async def clean_up() -> None:
        await exited
        await asyncio.wait([drained], timeout=_DRAIN_SECONDS)
        loop.remove_reader(pipe)
        pipe.close()

    loop.add_reader(pipe, read_chunk)
    exited = in_thread(process.wait)
    try:
        await asyncio.wait([exited], timeout=timeout)
        exit_code = process.returncode
    finally:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
            os.killpg(process.pid, signal.SIGKILL)
        await uninterrupted(clean_up())
    return Outcome(exit_code=exit_code, output=output.text())
