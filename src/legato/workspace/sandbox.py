"""The command line of bubblewrap, which does all of the isolating."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from legato.errors import ConfigError

# The environment that bubblewrap is started with. Clearing it inside would not do: /proc/1/environ shows bubblewrap's.
SANDBOX_ENV = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}

# Programs and libraries, and only those parts of /etc that are needed to find them.
_SYSTEM_PATHS = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
)
_PROBE_SECONDS = 20
_ADVICE = 'Commands never run unisolated in its place. To have a person approve each command, use shell="approve".'


def sandbox_prefix(root: Path, *, read_only: bool, readable: Sequence[Path], env: Mapping[str, str]) -> list[str]:
    """The arguments that run a program in the sandbox. They are tried once, and refused if they do not work."""
    program = shutil.which("bwrap")
    if program is None:
        raise ConfigError(
            'shell="sandbox" needs bubblewrap, and no bwrap is on PATH. '
            f"On Linux, install it, as in `apt install bubblewrap`. {_ADVICE}"
        )
    # No --new-session: the caller starts a new session, and kills the sandbox through that process group.
    prefix = [os.path.abspath(program), "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    for system_path in _SYSTEM_PATHS:
        prefix += ["--ro-bind-try", system_path, system_path]
    prefix += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in readable:
        # What lies in the root is visible already, and a command could swap it for a link to anywhere.
        if not path.resolve().is_relative_to(root):
            prefix += ["--ro-bind", str(path.resolve()), str(path)]
    prefix += ["--ro-bind" if read_only else "--bind", str(root), str(root)]
    for name, value in env.items():
        # Set inside only, so that a variable such as LD_LIBRARY_PATH cannot change what bubblewrap itself loads.
        prefix += ["--setenv", name, value]
    prefix += ["--remount-ro", "/", "--chdir", str(root), "--"]
    _probe(prefix)
    return prefix


def _probe(prefix: Sequence[str]) -> None:
    try:
        probe = subprocess.run(
            [*prefix, "/bin/sh", "-c", "echo ready"],
            env=SANDBOX_ENV,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    else:
        if probe.returncode == 0 and probe.stdout == "ready\n":
            return
        cause = probe.stderr.strip() or f"exit code {probe.returncode}"
    raise ConfigError(
        f'shell="sandbox" needs a working bubblewrap, and {prefix[0]} failed here ({cause}). '
        f"The system or container must allow user namespaces. {_ADVICE}"
    )
