"""File access that stays inside one folder.

A path is resolved first, and refused if it leads outside. The resolved path is then opened one name at a time
without following links, so a link that appears between the check and the use cannot lead outside either.
"""

from __future__ import annotations

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from legato._checks import check_type
from legato.errors import ConfigError, ToolError

PathLike = str | os.PathLike[str]

# A walk lists these folders, but enters one only when the walk starts there.
SKIPPED_FOLDERS = (".git", ".mypy_cache", ".venv", "__pycache__", "node_modules")
_MAX_PATH_CHARS = 4096


def parse_path(what: str, given: PathLike) -> Path:
    """The absolute form of a path that the application gave, which must exist."""
    check_type(what, given, (str, os.PathLike), "a path")
    if not os.fspath(given):
        raise ConfigError(f"{what} is an empty string. For the current folder, write '.'.")
    path = os.path.abspath(os.path.expanduser(given))
    if not os.path.exists(path):
        raise ConfigError(f"{what} {os.fspath(given)!r} does not exist (looked for {path}).")
    return Path(path)


@contextmanager
def explain_os_errors(path: str | Path) -> Iterator[None]:
    """Turn the operating system's refusal into an error that the model can read."""
    try:
        yield
    except FileNotFoundError as error:
        raise ToolError(f"{str(path)!r} does not exist.") from error
    except OSError as error:
        raise ToolError(f"Cannot use {str(path)!r}: {error.strerror}.") from error


@dataclass(frozen=True, slots=True)
class Entry:
    """Something that a walk found. `path` is relative to the root."""

    path: Path
    kind: Literal["file", "folder", "link", "unreadable folder"]

    def __str__(self) -> str:
        suffixes = {"file": "", "folder": "/", "link": " (link)", "unreadable folder": "/ (cannot be opened)"}
        return f"{self.path}{suffixes[self.kind]}"


class Root:
    """A folder. `resolve` checks a path from the model, and the other methods take what `resolve` returned."""

    def __init__(self, folder: Path, *, max_file_bytes: int) -> None:
        if os.open not in os.supports_dir_fd:
            raise ConfigError("Workspaces and skills need a POSIX system, such as Linux, macOS or WSL.")
        if not folder.is_dir():
            raise ConfigError(f"{folder} is not a folder.")
        self.folder = folder.resolve()
        self.max_file_bytes = max_file_bytes

    def resolve(self, path: str, *, follow_last_link: bool = True) -> Path:
        """Where `path` leads, relative to the root. A path that leads outside is refused."""
        if len(path) > _MAX_PATH_CHARS:
            raise ToolError(f"A path may have at most {_MAX_PATH_CHARS} characters.")
        joined = self.folder / path
        try:
            if follow_last_link or joined.name == "..":
                real = Path(os.path.realpath(joined))
            else:
                real = Path(os.path.realpath(joined.parent), joined.name)
        except (ValueError, OSError, RecursionError) as error:
            raise ToolError(f"{path!r} is not a usable path.") from error
        means_home = path.partition("/")[0] == "~"
        if means_home or not real.is_relative_to(self.folder):
            raise ToolError(f"{path!r} leads outside the root folder. Give a relative path that stays inside the root.")
        return real.relative_to(self.folder)

    def is_folder(self, path: Path) -> bool:
        """Whether `path`, which must exist, is a folder."""
        with explain_os_errors(path), self._open_folder(path.parent) as parent:
            return stat.S_ISDIR(os.lstat(path.name or ".", dir_fd=parent).st_mode)

    def read(self, path: Path) -> bytes:
        """The content of a regular file."""
        with explain_os_errors(path), self._open_folder(path.parent) as parent:

            def opener(name: str, flags: int) -> int:
                # Without O_NONBLOCK, opening a named pipe would wait for a writer.
                return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)

            with open(path.name or ".", "rb", opener=opener) as file:
                status = os.fstat(file.fileno())
                _check_regular(path, status)
                self._check_size(path, status.st_size)
                return file.read(status.st_size)

    def write(self, path: Path, content: bytes) -> None:
        """Create or replace a file in one step, so that a reader sees the old content or the new, never a part."""
        self._check_size(path, len(content))
        with explain_os_errors(path), self._open_folder(path.parent, create=True) as parent:
            old = _check_replaceable(path, parent)
            draft = f".legato-{uuid.uuid4().hex}.tmp"
            mode = 0o666 if old is None else 0o600
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)
            try:
                with open(descriptor, "wb") as file:
                    file.write(content)
                    file.flush()
                    if old is not None:
                        _copy_permissions(old, descriptor)
                    os.fsync(descriptor)
                os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)
            except BaseException:
                os.unlink(draft, dir_fd=parent)
                raise

    def delete(self, path: Path, *, recursive: bool) -> None:
        """Delete a file, a link or an empty folder. With `recursive`, the folder need not be empty."""
        if not path.name:
            raise ToolError("The root folder cannot be deleted.")
        with explain_os_errors(path), self._open_folder(path.parent) as parent:
            if not self.is_folder(path):
                os.unlink(path.name, dir_fd=parent)
            elif recursive:
                shutil.rmtree(path.name, dir_fd=parent)
            else:
                os.rmdir(path.name, dir_fd=parent)

    def walk(self, start: Path, *, depth: int | None = None) -> Iterator[Entry]:
        """What lies under `start`, in order of name, down to `depth` levels. Links are not followed."""
        if not self.is_folder(start):
            yield Entry(start, "file")
            return
        with explain_os_errors(start):
            pending = self._scan(start)[::-1]
        while pending:
            entry = pending.pop()
            at_limit = len(entry.path.parts) - len(start.parts) == depth
            if entry.kind == "folder" and not at_limit and entry.path.name not in SKIPPED_FOLDERS:
                try:
                    pending.extend(reversed(self._scan(entry.path)))
                except OSError:
                    entry = Entry(entry.path, "unreadable folder")
            yield entry

    def _scan(self, path: Path) -> list[Entry]:
        entries = []
        with self._open_folder(path) as folder, os.scandir(folder) as children:
            for child in sorted(children, key=lambda child: child.name):
                if child.is_symlink():
                    entries.append(Entry(path / child.name, "link"))
                elif child.is_dir(follow_symlinks=False):
                    entries.append(Entry(path / child.name, "folder"))
                else:
                    entries.append(Entry(path / child.name, "file"))
        return entries

    @contextmanager
    def _open_folder(self, path: Path, *, create: bool = False) -> Iterator[int]:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        descriptor = os.open(self.folder, flags)
        try:
            for name in path.parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                parent = descriptor
                descriptor = os.open(name, flags, dir_fd=parent)
                os.close(parent)
            yield descriptor
        finally:
            os.close(descriptor)

    def _check_size(self, path: Path, size: int) -> None:
        if size > self.max_file_bytes:
            raise ToolError(f"{str(path)!r} is too large: {size:,} bytes, and the limit is {self.max_file_bytes:,}.")


def _check_regular(path: Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{str(path)!r} is a folder. Give the path of a file.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{str(path)!r} is not a regular file.")


def _check_replaceable(path: Path, parent: int) -> os.stat_result | None:
    """The status of the file that a write will replace, or None if the file is new."""
    try:
        status = os.lstat(path.name or ".", dir_fd=parent)
    except FileNotFoundError:
        return None
    _check_regular(path, status)
    if not os.access(path.name, os.W_OK, dir_fd=parent):  # a rename would ignore the file's own permissions
        raise ToolError(f"{str(path)!r} is read-only.")
    return status


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    with suppress(OSError):  # only a privileged process may give a file away
        os.fchown(descriptor, old.st_uid, old.st_gid)
    # New content does not inherit the right to run as the file's owner or group.
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))
