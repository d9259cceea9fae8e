"""A program that runs one command, and leaves none of that command's processes behind.

It is started as `keeper.py PROGRAM ARGUMENT...`, with its settings as JSON in the variable `LEGATO_KEEPER`. The
command is killed when it passes a limit, and when the keeper's input has data or closes, as it does if Legato's own
process dies. The keeper imports nothing from Legato, so that it starts quickly.
"""

from __future__ import annotations

import ctypes
import json
import os
import resource
import select
import signal
import sys
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_CHECK_SECONDS = 0.1
_KILLED = 128 + signal.SIGKILL
_SANDBOX_MEMORY_FOLDERS = ("/tmp", "/dev")


def main() -> int:
    """Run the command, and give its exit code as a shell would."""
    settings = json.loads(os.environ["LEGATO_KEEPER"])
    if sys.platform == "linux":  # A process whose parent ends becomes the keeper's child, so not even a daemon is lost.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    command = os.fork()
    if command == 0:
        _become_command(settings["env"], settings["max_memory_bytes"])
    try:
        return _watch(command, settings["max_memory_bytes"], settings["max_processes"])
    finally:
        _kill_everything(command)


def _become_command(env: dict[str, str], max_memory: int | None) -> None:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        if max_memory:
            with suppress(ValueError):  # The system's own limit is lower.
                resource.setrlimit(resource.RLIMIT_DATA, (max_memory, max_memory))
        os.execve(sys.argv[1], sys.argv[1:], env)
    except OSError as error:
        print(f"{sys.argv[1]}: {error.strerror}", flush=True)
    finally:
        os._exit(127)


def _watch(command: int, max_memory: int | None, max_processes: int | None) -> int:
    """Wait until the command ends, passes a limit, or is to be stopped."""
    child_ended, wake_up = os.pipe()
    os.set_blocking(wake_up, False)
    signal.set_wakeup_fd(wake_up)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(_KILLED))
    interval = _CHECK_SECONDS if max_memory or max_processes else None
    while (exit_code := _collect_ended(command)) is None:
        ready, _, _ = select.select([sys.stdin, child_ended], [], [], interval)
        if sys.stdin in ready:
            return _KILLED
        if child_ended in ready:
            os.read(child_ended, 4096)
        if interval and (limit := _passed_limit(max_memory, max_processes)):
            print(f"\n[The command was killed: it passed its limit of {limit}.]", flush=True)
            return _KILLED
    return exit_code


def _collect_ended(command: int) -> int | None:
    """Collect the children that have ended. If the command is among them, give its exit code."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == command:
            exit_code = os.waitstatus_to_exitcode(status)
            return exit_code if exit_code >= 0 else 128 - exit_code


def _kill_everything(command: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies.
        os.killpg(command, signal.SIGKILL)
    while killed := [pid for pid in _descendants() if _kill(pid)]:
        collected = [pid for pid in killed if _collect(pid)]
        if not collected:  # The rest are children of a process that may not be killed, such as one under sudo.
            return


def _kill(pid: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)
        return True
    return False


def _collect(pid: int) -> bool:
    with suppress(ChildProcessError):
        os.waitpid(pid, 0)
        return True
    return False


def _descendants() -> dict[int, int]:
    """The processes below the keeper, parents first, each with the bytes that it has in memory."""
    if sys.platform != "linux":
        return {}
    children: dict[int, list[tuple[int, int]]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            fields = file.read(2048).rpartition(b")")[2].split()  # See proc_pid_stat(5).
            parent, pages = int(fields[1]), int(fields[21])
            children.setdefault(parent, []).append((int(name), pages * resource.getpagesize()))
    found = children.pop(os.getpid(), [])
    for pid, _ in found:  # The list grows while it is read.
        found.extend(children.pop(pid, []))
    return dict(found)


def _passed_limit(max_memory: int | None, max_processes: int | None) -> str | None:
    processes = _descendants()
    if max_processes and len(processes) > max_processes:
        return "processes"
    if not max_memory or not processes:
        return None
    room = max_memory - _bytes_in_memory_folders(next(reversed(processes)))
    # The first sum is cheap, but it counts a page once for each process that shares the page.
    if sum(processes.values()) > room and sum(map(_share_of_memory, processes)) > room:
        return "memory"
    return None


def _share_of_memory(pid: int) -> int:
    with suppress(OSError), open(f"/proc/{pid}/smaps_rollup") as file:
        return sum(int(line.split()[1]) * 1024 for line in file if line.startswith("Pss:"))
    return 0


def _bytes_in_memory_folders(pid: int) -> int:
    """The files in a sandbox's own /tmp and /dev take memory too."""
    total = 0
    for folder in _SANDBOX_MEMORY_FOLDERS:
        with suppress(OSError):
            inside = os.open(f"/proc/{pid}/root{folder}", os.O_RDONLY)
            if os.stat(inside).st_dev != os.stat(folder).st_dev:
                usage = os.statvfs(inside)
                total += (usage.f_blocks - usage.f_bfree) * usage.f_frsize
            os.close(inside)
    return total


if __name__ == "__main__":
    sys.exit(main())
