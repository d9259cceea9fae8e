"""The built-in sandbox. Bubblewrap does all of the isolating."""

from __future__ import annotations

import asyncio
import functools
import os
import shutil
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from legato._checks import as_list, check_number, check_type
from legato._tasks import wait_until_done
from legato.errors import ConfigError, ToolError
from legato.workspace.processes import run_program, shell_arguments
from legato.workspace.root import PathLike, parse_path
from legato.workspace.sandbox import SandboxSession

# The environment that bubblewrap is started with. Clearing it inside would not do: /proc/1/environ shows bubblewrap's.
_ENV = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}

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
# Name servers and public certificates. The folders above these hold private keys.
_NETWORK_PATHS = (
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ca-certificates",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
)
_OWN_PROCESSES = 2  # Bubblewrap keeps a process outside the sandbox, and one inside.
_PROBE_SECONDS = 20
_ADVICE = 'Commands never run unisolated in its place. To have a person approve each command, use shell="approve".'


class Bubblewrap:
    """A sandbox on this machine, which needs Linux and bubblewrap. `shell="sandbox"` stands for one with the defaults.

    Args:
        readable: Other files and folders that commands may read, such as a virtual environment.
        network: Let commands use the host's network, including the servers on the host's loopback address.
        max_memory_bytes: The most memory that a command may use, in all its processes and in `/tmp`. None for no limit.
        max_processes: The most processes that a command may have at once. None for no limit.
    """

    def __init__(
        self,
        *,
        readable: PathLike | Sequence[PathLike] = (),
        network: bool = False,
        max_memory_bytes: int | None = 4 * 1024**3,
        max_processes: int | None = 512,
    ) -> None:
        check_type("network", network, bool, "True or False")
        if max_memory_bytes is not None:
            check_number("max_memory_bytes", max_memory_bytes, 16 * 1024**2, 2**62, whole=True)
        if max_processes is not None:
            check_number("max_processes", max_processes, 1, whole=True)
        self.readable = [parse_path("The readable path", path) for path in as_list(readable)]
        self.network = network
        self.max_memory_bytes = max_memory_bytes
        self.max_processes = max_processes
        self._bwrap = _find_program("bwrap", package="bubblewrap")
        _probe(self._bwrap)
        self._nsenter = _find_program("nsenter", package="util-linux")

    @asynccontextmanager
    async def open(self, root: Path, *, env: Mapping[str, str], read_only: bool) -> AsyncIterator[SandboxSession]:
        """See `Sandbox`. Each command has a sandbox of its own, but a session's commands share a loopback address."""
        options = self._options(root, env, read_only)
        if self.network:
            yield _BubblewrapSession(self, root, [self._bwrap], options)
            return
        async with _private_network(self._bwrap) as pid:
            enter = [self._nsenter, "--target", pid, "--user", "--net", "--preserve-credentials", "--"]
            yield _BubblewrapSession(self, root, [*enter, self._bwrap], options)

    def _options(self, root: Path, env: Mapping[str, str], read_only: bool) -> list[str]:
        options = [*_isolation(), "--share-net"]
        for network_path in _NETWORK_PATHS if self.network else ():
            options += ["--ro-bind-try", network_path, network_path]
        for path in self.readable:
            # What lies in the root is visible already, and a command could swap it for a link to anywhere.
            if not path.resolve().is_relative_to(root):
                options += ["--ro-bind", str(path.resolve()), str(path)]
        options += ["--ro-bind" if read_only else "--bind", str(root), str(root)]
        for name, value in env.items():
            # Set inside only, so that a variable such as LD_LIBRARY_PATH cannot change what bubblewrap itself loads.
            options += ["--setenv", name, value]
        return [*options, "--remount-ro", "/", "--chdir", str(root)]


@dataclass(frozen=True, repr=False)
class _BubblewrapSession:
    sandbox: Bubblewrap
    root: Path
    program: Sequence[str]
    options: Sequence[str]

    async def run(self, command: str, on_output: Callable[[bytes], None]) -> int:
        with ExitStack() as stack:
            descriptors: list[int] = []

            def in_memory_file(content: str) -> str:
                file = stack.enter_context(open(os.memfd_create("legato"), "wb", buffering=0))
                file.write(os.fsencode(content))
                file.seek(0)
                descriptors.append(file.fileno())
                return str(file.fileno())

            arguments = list(self.program)
            for path, content in _generated_files().items():
                arguments += ["--ro-bind-data", in_memory_file(content), path]
            # In a file, because anyone on the host can read a process's arguments, and these hold the variables.
            arguments += ["--args", in_memory_file("".join(f"{option}\0" for option in self.options))]
            max_processes = self.sandbox.max_processes
            return await run_program(
                [*arguments, "--", *shell_arguments(command)],
                on_output,
                cwd=self.root,
                env=_ENV,
                pass_fds=descriptors,
                max_memory_bytes=self.sandbox.max_memory_bytes,
                max_processes=max_processes and max_processes + _OWN_PROCESSES,
            )


def _isolation() -> list[str]:
    # No --new-session: the keeper has started one already.
    options = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--hostname", "sandbox"]
    for system_path in _SYSTEM_PATHS:
        options += ["--ro-bind-try", system_path, system_path]
    return [*options, "--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]


def _generated_files() -> dict[str, str]:
    """Many programs look up `localhost` or the user's name. The host's own files would tell more than that."""
    return {
        "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
        "/etc/passwd": f"sandbox:x:{os.getuid()}:{os.getgid()}::/tmp:/bin/sh\n",
        "/etc/group": f"sandbox:x:{os.getgid()}:\n",
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }


@asynccontextmanager
async def _private_network(bwrap: str) -> AsyncIterator[str]:
    """The id of a process that holds open a network which has only a loopback address."""
    arguments = [bwrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "--"]
    arguments += shell_arguments("echo $$; exec sleep infinity")
    printed: asyncio.Queue[bytes] = asyncio.Queue()
    holder = asyncio.create_task(run_program(arguments, printed.put_nowait, cwd=Path("/"), env=_ENV))
    holder.add_done_callback(lambda _: printed.put_nowait(b""))
    try:
        answer = (await printed.get()).decode(errors="replace").strip()
        if not answer.isdigit():
            raise ToolError(f"The sandbox could not be started. {answer}".rstrip())
        yield answer
    finally:
        holder.cancel()
        await wait_until_done(holder)


def _find_program(name: str, *, package: str) -> str:
    program = shutil.which(name)
    if program is None:
        raise ConfigError(
            f'shell="sandbox" needs {package}, and no {name} is on PATH. '
            f"On Linux, install it, as in `apt install {package}`. {_ADVICE}"
        )
    return os.path.abspath(program)


@functools.cache  # An application may make a workspace for each run.
def _probe(bwrap: str) -> None:
    """Refuse a bubblewrap that does not work here."""
    try:
        probe = subprocess.run(
            [bwrap, "--unshare-user", *_isolation(), "--", "/bin/sh", "-c", "echo ready"],
            env=_ENV,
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
        f'shell="sandbox" needs a working bubblewrap, and {bwrap} failed here ({cause}). '
        f"The system or container must allow user namespaces. {_ADVICE}"
    )
