"""`Workspace`: its options, and the tools and rules that follow from them."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from legato._checks import as_list, check_number, check_type, parse_choice
from legato.errors import ConfigError
from legato.tools import Tool
from legato.workspace.content import MAX_FILE_BYTES, MAX_OUTPUT_CHARS
from legato.workspace.files import Files
from legato.workspace.outputs import Outputs
from legato.workspace.root import SKIPPED_FOLDERS, PathLike, Root, parse_path
from legato.workspace.sandbox import SANDBOX_ENV, sandbox_prefix
from legato.workspace.shell import Shell

_MAX_TIMEOUT_SECONDS = 7 * 24 * 3600


class Workspace:
    """A folder whose files an agent may read and change. No file tool reaches outside the folder.

    Args:
        root: The folder, which must exist.
        read_only: Leave out the tools that write. A sandbox then cannot write to the root either.
        shell: False for no commands; "approve" for commands that run unisolated once a person approves each;
            or "sandbox" for commands that run inside bubblewrap.
        env: Environment variables to add for commands.
        readable: Other files and folders that the sandbox may read, such as a virtual environment.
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
        shell: Literal[False, "approve", "sandbox"] = False,
        env: Mapping[str, str] | None = None,
        readable: PathLike | Sequence[PathLike] = (),
        command_timeout: float = 120,
        grep_timeout: float = 10,
        max_output_chars: int = MAX_OUTPUT_CHARS,
        max_file_bytes: int = MAX_FILE_BYTES,
    ) -> None:
        check_type("read_only", read_only, bool, "True or False")
        check_number("command_timeout", command_timeout, 0.001, _MAX_TIMEOUT_SECONDS)
        check_number("grep_timeout", grep_timeout, 0.001, _MAX_TIMEOUT_SECONDS)
        check_number("max_output_chars", max_output_chars, 100, whole=True)
        check_number("max_file_bytes", max_file_bytes, 1, whole=True)
        mode = _parse_shell(shell, read_only=read_only)
        variables = _parse_env(env)
        readable_paths = [parse_path("The readable path", path) for path in as_list(readable)]
        if variables and mode is None:
            raise ConfigError('env is for commands, so it needs shell="sandbox" or shell="approve".')
        if readable_paths and mode != "sandbox":
            raise ConfigError('readable is for the sandbox, so it needs shell="sandbox".')

        confined = Root(parse_path("The workspace's root", root), max_file_bytes=max_file_bytes)
        self.root = confined.folder
        outputs = Outputs(max_output_chars)
        files = Files(confined, outputs, max_chars=max_output_chars, grep_timeout=grep_timeout)
        tools = [Tool(execute=method, idempotent=True) for method in (files.list_files, files.read_file, files.grep)]
        if not read_only:
            tools += [Tool(execute=method) for method in (files.write_file, files.edit_file, files.delete_file)]
        if mode == "sandbox":
            prefix = sandbox_prefix(self.root, read_only=read_only, readable=readable_paths, env=variables)
            isolated = Shell(confined, outputs, prefix=prefix, env=SANDBOX_ENV, timeout=command_timeout)
            tools.append(Tool(execute=isolated.execute_command, idempotent=read_only))
        elif mode == "approve":
            host = Shell(confined, outputs, prefix=(), env=ChainMap(variables, os.environ), timeout=command_timeout)
            tools.append(Tool(execute=host.execute_command, requires_approval=True))

        rules = _describe_rules(self.root, read_only=read_only, mode=mode, command_timeout=command_timeout)
        for tool in tools:
            tool.instructions = rules
        self.tools = tuple(tools)

    def __repr__(self) -> str:
        return f"Workspace({str(self.root)!r})"


def _parse_shell(shell: object, *, read_only: bool) -> str | None:
    if shell is False or shell is None:
        return None
    if shell is True:
        raise ConfigError(
            'shell=True does not say what keeps commands safe. Use shell="sandbox" to isolate them with bubblewrap, '
            'or shell="approve" to have a person approve each.'
        )
    mode = parse_choice("shell", shell, ("approve", "sandbox"))
    if read_only and mode == "approve":
        raise ConfigError('read_only cannot hold with shell="approve", whose commands may write. Use shell="sandbox".')
    return mode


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


def _describe_rules(root: Path, *, read_only: bool, mode: str | None, command_timeout: float) -> str:
    """What the system prompt says about the workspace."""
    rules = [
        f"You have a workspace, whose root is the folder {root}.",
        "Give paths relative to the root. The file tools cannot reach anything outside it.",
        f"Listing and searching enter these folders only when you name them: {', '.join(SKIPPED_FOLDERS)}.",
    ]
    if read_only:
        rules.append("The workspace is read-only.")
    else:
        rules.append("Read a file before you change it, and prefer edit_file to writing the whole file again.")
    if mode == "approve":
        rules.append("Each command waits for a person's approval, so use the file tools where they are enough.")
    if mode == "sandbox":
        rules.append("Commands run in a sandbox with no network. Nothing written outside the root is kept.")
    if mode is not None:
        rules.append(f"A command is killed after {command_timeout:g} seconds.")
    return " ".join(rules)
