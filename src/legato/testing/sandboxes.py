"""The tests that every `Sandbox` has to pass."""

from __future__ import annotations

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from legato._tasks import run_sync, wait_until_done

if TYPE_CHECKING:
    from legato.workspace import Sandbox, SandboxSession

_PATIENCE_SECONDS = 60
# A process that leaves its group and its session, and writes for as long as it lives.
_DAEMON = "setsid sh -c 'while :; do echo >> beats; sleep 0.02; done' >/dev/null 2>&1 & "
_DAEMON += "until [ -s beats ]; do sleep 0.02; done"


def _in_new_root(check: Callable[[Any, Sandbox, Path], Awaitable[None]]) -> Callable[[Any], None]:
    """Make a plain test method of `check`, so that the test runner needs no plugin and no fixture."""

    async def checked(contract: SandboxContract, root: Path) -> None:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await check(contract, contract.make_sandbox(), root)

    def test(self: SandboxContract) -> None:
        with tempfile.TemporaryDirectory() as folder:
            run_sync(checked(self, Path(folder).resolve()))

    # Not `functools.wraps`, through which pytest would take the parameters of `check` for fixtures.
    test.__name__, test.__doc__ = check.__name__, check.__doc__
    return test


class SandboxContract:
    """Subclass this in a test file, under a name that starts with `Test`, and define `make_sandbox`.

    The tests need `sh`, `cat`, `sleep`, `wc` and `setsid` in the sandbox. They check what a workspace relies on, and do
    not show that the isolation withstands an attack.
    """

    def make_sandbox(self) -> Sandbox:
        """The sandbox to test."""
        raise NotImplementedError(f"{type(self).__name__} has to define make_sandbox().")

    @_in_new_root
    async def test_it_gives_both_outputs_as_bytes_and_the_exit_code(self, sandbox: Sandbox, root: Path) -> None:
        """The command also finds its input closed."""
        async with sandbox.open(root, env={}, read_only=False) as session:
            exit_code, output = await _run(session, r"cat; printf 'a \377\n'; echo b >&2; exit 3")
        _expect("The exit code", exit_code, 3)
        _expect("The output", sorted(output.splitlines()), [b"a \xff", b"b"])

    @_in_new_root
    async def test_long_output_arrives_whole(self, sandbox: Sandbox, root: Path) -> None:
        """The output is longer than a pipe's buffer."""
        (root / "long").write_bytes(b"0123456789" * 100_000)
        async with sandbox.open(root, env={}, read_only=False) as session:
            _, output = await _run(session, "cat long")
        _expect("The length of the output", len(output), 1_000_000)

    @_in_new_root
    async def test_commands_and_file_tools_see_the_same_files(self, sandbox: Sandbox, root: Path) -> None:
        """A change on either side shows on the other side, also in the middle of a session."""
        async with sandbox.open(root, env={}, read_only=False) as session:
            for text in ("first", "second"):
                (root / "a b").write_text(text)
                await _run(session, "cat 'a b' > copy; rm 'a b'")
                _expect("The root", _files_in(root), {"copy": text})

    @_in_new_root
    async def test_a_read_only_root_stays_as_it_is(self, sandbox: Sandbox, root: Path) -> None:
        """The command may fail, or write to a copy."""
        (root / "kept").write_text("old")
        async with sandbox.open(root, env={}, read_only=True) as session:
            _expect("Reading a file", await _run(session, "cat kept"), (0, b"old"))
            await _run(session, "echo new > kept; echo new > made")
        _expect("The root", _files_in(root), {"kept": "old"})

    @_in_new_root
    async def test_commands_get_env_and_not_the_applications_variables(self, sandbox: Sandbox, root: Path) -> None:
        """A value stays text, whatever it holds."""
        value = 'it\'s $HOME; `a` "b"'
        os.environ["LEGATO_CONTRACT_SECRET"] = "secret"
        try:
            async with sandbox.open(root, env={"GIVEN": value}, read_only=False) as session:
                _, output = await _run(session, 'printf %s "$GIVEN$LEGATO_CONTRACT_SECRET"')
        finally:
            del os.environ["LEGATO_CONTRACT_SECRET"]
        _expect("The variables", output.decode(), value)

    @_in_new_root
    async def test_no_process_outlives_its_command(self, sandbox: Sandbox, root: Path) -> None:
        """Not even a daemon does."""
        async with sandbox.open(root, env={}, read_only=False) as session:
            await _run(session, _DAEMON)
            await _expect_no_beats(session)

    @_in_new_root
    async def test_a_running_command_gives_output_and_can_be_cancelled(self, sandbox: Sandbox, root: Path) -> None:
        """Other commands work beside it, and after it."""
        async with sandbox.open(root, env={}, read_only=False) as session:
            has_printed = asyncio.Event()
            running = asyncio.create_task(session.run(f"{_DAEMON}; echo up; sleep 600", lambda _: has_printed.set()))
            try:
                await has_printed.wait()
                _expect("A command beside it", await _run(session, "echo beside"), (0, b"beside\n"))
            finally:
                running.cancel()
                await wait_until_done(running)
            _expect("Whether run() raised CancelledError", running.cancelled(), True)
            await _expect_no_beats(session)


async def _run(session: SandboxSession, command: str) -> tuple[int, bytes]:
    chunks: list[bytes] = []
    exit_code = await session.run(command, chunks.append)
    return exit_code, b"".join(chunks)


async def _expect_no_beats(session: SandboxSession) -> None:
    _, output = await _run(session, "wc -c < beats; sleep 0.3; wc -c < beats")
    before, after = output.split()
    _expect("The size of a file that the command's daemon writes to", after, before)


def _files_in(root: Path) -> dict[str, str]:
    return {path.name: path.read_text() for path in root.iterdir()}


def _expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"{what}: expected {expected!r}, but found {found!r}.")
