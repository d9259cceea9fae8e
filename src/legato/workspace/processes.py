"""Running a program on this machine, so that none of its processes outlives the call."""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from legato._tasks import in_thread, run_to_completion

_KEEPER = Path(__file__).with_name("keeper.py")
_CHUNK_BYTES = 65_536
_DRAIN_SECONDS = 1  # A process that may not be killed can hold the pipe open for ever.


def shell_arguments(command: str) -> list[str]:
    """The arguments that run a command line."""
    return [shutil.which("bash", path="/bin:/usr/bin") or "/bin/sh", "-c", "--", command]


async def run_program(
    arguments: Sequence[str],
    on_output: Callable[[bytes], None],
    *,
    cwd: Path,
    env: Mapping[str, str],
    pass_fds: Sequence[int] = (),
    max_memory_bytes: int | None = None,
    max_processes: int | None = None,
) -> int:
    """Run a program with no input, and give its exit code. Its processes are killed at its end, or on cancellation."""
    loop = asyncio.get_running_loop()
    settings = {"env": dict(env), "max_memory_bytes": max_memory_bytes, "max_processes": max_processes}
    # Not asyncio's subprocess: cancelled while it starts, that would kill the keeper and leave the command.
    keeper = subprocess.Popen(  # noqa: ASYNC220
        [sys.executable, "-I", "-S", _KEEPER, *arguments],
        bufsize=0,
        cwd=cwd,
        env={**_variables_for_python(), "LEGATO_KEEPER": json.dumps(settings)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=pass_fds,
        start_new_session=True,
    )
    pipe = keeper.stdout
    assert pipe
    drained = loop.create_future()

    def read_chunk() -> None:
        if chunk := os.read(pipe.fileno(), _CHUNK_BYTES):
            on_output(chunk)
        else:
            loop.remove_reader(pipe)
            drained.set_result(None)

    async def clean_up() -> None:
        await asyncio.shield(exited)
        await asyncio.wait([drained], timeout=_DRAIN_SECONDS)
        loop.remove_reader(pipe)
        pipe.close()

    loop.add_reader(pipe, read_chunk)
    exited = in_thread(keeper.wait)
    try:
        return await asyncio.shield(exited)
    finally:
        assert keeper.stdin
        with suppress(BrokenPipeError), keeper.stdin:
            keeper.stdin.write(b"stop")  # Closing would not be enough if a forked child also holds the pipe.
        await run_to_completion(clean_up)


def _variables_for_python() -> dict[str, str]:
    """Some installations of Python find their libraries through these."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH") if name in os.environ}
