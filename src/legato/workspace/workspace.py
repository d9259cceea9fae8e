"""`Workspace`: its options, and the tools and rules that follow from them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from legato._checks import as_list, check_number, check_type, parse_choice
from legato.errors import ConfigError, OptionError
from legato.tools import Tool
from legato.workspace.bubblewrap import Bubblewrap
from legato.workspace.content import MAX_FILE_BYTES, MAX_OUTPUT_CHARS
from legato.workspace.files import Files
from legato.workspace.host import Host
from legato.workspace.outputs import Outputs
from legato.workspace.root import SKIPPED_FOLDERS, PathLike, Root, parse_path
from legato.workspace.sandbox import Sandbox
from legato.workspace.shell import Shell

_MAX_TIMEOUT_SECONDS = 7 * 24 * 3600


class Workspace:
    """A folder whose files an agent may read and change. No file tool reaches outside the folder.

    Args:
        root: The folder, which must exist.
        read_only: Leave out the tools that write. A sandbox then cannot write to the root either.
        approve_writes: Pause for a person's approval before each change, and before each command that could make one.
        shell: False for no commands; "approve" for commands that run unisolated once a person approves each;
            "sandbox" for commands that run inside bubblewrap; or any `Sandbox`.
        env: Environment variables for commands, which get only a few others, such as `PATH`.
        readable: With `shell="sandbox"`: other files and folders that commands may read, such as a virtual environment.
        command_timeout: Seconds after which a command is killed.
        grep_timeout: Seconds after which a search is stopped.
        max_output_chars: The length at which a tool's result is cut, with a note on how to read on.
        max_file_bytes: The largest file that the tools read or write, and the most that is kept of a command's output.
    """

    root: Path
    """The folder, as an absolute path without links."""
    tools: Sequence[Tool]
    """The tools. `Agent(workspace=)` offers them all; pass some as `tools=` to offer fewer."""

    def __init__(
        self,
        root: PathLike,
        *,
        read_only: bool = False,
        approve_writes: bool = False,
        shell: Literal[False, "approve", "sandbox"] | Sandbox = False,
        env: Mapping[str, str] | None = None,
        readable: PathLike | Sequence[PathLike] = (),
        command_timeout: float = 120,
        grep_timeout: float = 10,
        max_output_chars: int = MAX_OUTPUT_CHARS,
        max_file_bytes: int = MAX_FILE_BYTES,
    ) -> None:
        check_type("read_only", read_only, bool, "True or False")
        check_type("approve_writes", approve_writes, bool, "True or False")
        check_number("command_timeout", command_timeout, 0.001, _MAX_TIMEOUT_SECONDS)
        check_number("grep_timeout", grep_timeout, 0.001, _MAX_TIMEOUT_SECONDS)
        check_number("max_output_chars", max_output_chars, 100, whole=True)
        check_number("max_file_bytes", max_file_bytes, 1, whole=True)
        variables = _parse_env(env)
        sandbox = _parse_shell(shell, read_only=read_only, readable=as_list(readable))
        if variables and sandbox is None:
            raise ConfigError('env is for commands, so it needs shell="sandbox" or shell="approve".')

        confined = Root(parse_path("The workspace's root", root), max_file_bytes=max_file_bytes)
        self.root = confined.folder
        outputs = Outputs(max_output_chars)
        files = Files(confined, outputs, max_chars=max_output_chars, grep_timeout=grep_timeout)
        tools = [Tool(execute=method, idempotent=True) for method in (files.list_files, files.read_file, files.grep)]
        if not read_only:
            changes = (files.write_file, files.edit_file, files.delete_file)
            tools += [Tool(execute=method, requires_approval=approve_writes) for method in changes]
        rules = _file_rules(self.root, read_only=read_only, approve_writes=approve_writes)

        if sandbox is not None:
            commands = Shell(confined, outputs, sandbox, env=variables, read_only=read_only, timeout=command_timeout)
            approve_commands = isinstance(sandbox, Host) or (approve_writes and not read_only)
            repeatable = read_only and isinstance(sandbox, Bubblewrap) and not sandbox.network
            tools.append(
                Tool(execute=commands.execute_command, requires_approval=approve_commands, idempotent=repeatable)
            )
            tools += [
                Tool(execute=method, idempotent=True) for method in (commands.read_command, commands.stop_command)
            ]
            rules += _command_rules(sandbox, approve_commands=approve_commands, timeout=command_timeout)

        for tool in tools:
            tool.instructions = " ".join(rules)
        self.tools = tuple(tools)

    def __repr__(self) -> str:
        return f"Workspace({str(self.root)!r})"


def _parse_shell(shell: object, *, read_only: bool, readable: Sequence[PathLike]) -> Sandbox | None:
    if shell is True:
        raise ConfigError(
            'shell=True does not say what keeps commands safe. Use shell="sandbox" to isolate them with bubblewrap, '
            'or shell="approve" to have a person approve each.'
        )
    mode = parse_choice("shell", shell, ("approve", "sandbox")) if isinstance(shell, str) else None
    if mode == "sandbox":
        return Bubblewrap(readable=readable)
    if readable:
        raise ConfigError('readable is for the sandbox, so it needs shell="sandbox". Bubblewrap() also takes it.')
    if mode == "approve" and read_only:
        raise ConfigError('read_only cannot hold with shell="approve", whose commands may write. Use shell="sandbox".')
    if mode == "approve":
        return Host()
    if shell is False or shell is None:
        return None
    if isinstance(shell, type | os.PathLike) or not isinstance(shell, Sandbox):
        raise OptionError(f'shell must be "approve", "sandbox" or a Sandbox, such as Bubblewrap(), not {shell!r}.')
    return shell


def _parse_env(env: Mapping[str, str] | None) -> dict[str, str]:
    if env is None:
        return {}
    check_type("env", env, Mapping, "a dict of strings")
    for name, value in env.items():
        check_type("A name in env", name, str, "a string")
        check_type(f"env[{name!r}]", value, str, "a string")
        if not name or "=" in name or "\0" in name + value:
            raise ConfigError(f"env[{name!r}] cannot be set: a name is needed, without '=', and no null character.")
    return dict(env)


def _file_rules(root: Path, *, read_only: bool, approve_writes: bool) -> list[str]:
    """What the system prompt says about the files."""
    rules = [
        f"You have a workspace, whose root is the folder {root}.",
        "Give paths relative to the root. The file tools cannot reach anything outside it.",
        f"Listing and searching enter these folders only when you name them: {', '.join(SKIPPED_FOLDERS)}.",
    ]
    if read_only:
        return [*rules, "The workspace is read-only."]
    rules.append("Read a file before you change it, and prefer edit_file to writing the whole file again.")
    if approve_writes:
        rules.append("Each change waits for a person's approval.")
    return rules


def _command_rules(sandbox: Sandbox, *, approve_commands: bool, timeout: float) -> list[str]:
    """What the system prompt says about commands."""
    rules = []
    if approve_commands:
        rules.append("Each command waits for a person's approval, so use the file tools where they are enough.")
    if isinstance(sandbox, Bubblewrap):
        network = "the network" if sandbox.network else "no network"
        rules.append(f"Commands run in a sandbox with {network}. Nothing written outside the root is kept.")
    return [*rules, f"A command is killed after {timeout:g} seconds."]
