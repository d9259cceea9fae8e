"""Searching the files under a root, within a time limit."""

from __future__ import annotations

import asyncio
import fnmatch
import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from legato._tasks import in_thread, wait_until_done
from legato.errors import ToolError
from legato.workspace.content import decode_text, page_of_list
from legato.workspace.root import Root

_MAX_LINE_CHARS = 400


class Search:
    """One search. This process reads the files, and a child process, `matcher.py`, runs the pattern."""

    def __init__(self, root: Root, pattern: str, *, glob: str | None, ignore_case: bool, timeout: float) -> None:
        self._root = root
        self._pattern = pattern
        self._glob = glob
        self._ignore_case = ignore_case
        self._timeout = timeout
        self._skipped = 0
        self._files_wanted = 0
        self._cut_short = False

    async def run(self, path: str, *, offset: int, max_chars: int) -> str:
        """A page of the matching lines under `path`, with a note on whatever was not searched."""
        matcher = _Matcher()
        work = in_thread(
            lambda: page_of_list(self._find(matcher, path), offset=offset, max_chars=max_chars, via="grep")
        )
        try:
            await asyncio.wait([work])
        finally:
            matcher.kill()
            try:
                await wait_until_done(work)
            finally:
                matcher.close()
        page = work.result()
        if self._cut_short and not matcher.timed_out:
            raise ToolError("The process that matches the pattern ended unexpectedly. Try a simpler pattern.")
        if self._cut_short:
            raise ToolError(
                f"The search was stopped at its time limit of {self._timeout:g} s. "
                f"Use a simpler pattern, or a narrower path or glob. Matches so far:\n{page or 'none'}"
            )
        if self._glob and not self._files_wanted:
            return f"No file matches the glob {self._glob!r}. A glob may use *, ? and [abc], but not braces."
        page = page or "No matches."
        if self._skipped:
            page += f"\n[Not searched, because binary, too large or unreadable: {self._skipped}.]"
        return page

    def _find(self, matcher: _Matcher, path: str) -> Iterator[str]:
        start = self._root.resolve(path)
        try:
            problem = matcher.ask([self._pattern, self._ignore_case, self._timeout])
            if problem is not None:
                raise ToolError(f"The pattern is not a valid Python regular expression: {problem}.")
            for entry in self._root.walk(start):
                matcher.check_running()
                if entry.kind == "unreadable folder":
                    self._skipped += 1
                elif entry.kind == "file" and self._is_wanted(entry.path, start):
                    self._files_wanted += 1
                    yield from self._find_in_file(matcher, entry.path, named=entry.path == start)
        except (BrokenPipeError, EOFError):
            self._cut_short = True

    def _is_wanted(self, path: Path, start: Path) -> bool:
        if not self._glob:
            return True
        glob = self._glob.removeprefix("./").replace("**/", "*")  # for fnmatch, * also crosses folders
        spellings = (path.name, str(path), str(path.relative_to(start)))
        return any(fnmatch.fnmatchcase(spelling, glob) for spelling in spellings)

    def _find_in_file(self, matcher: _Matcher, path: Path, *, named: bool) -> Iterator[str]:
        try:
            text = decode_text(path, self._root.read(path))
        except ToolError:
            if named:
                raise
            self._skipped += 1
            return
        if not text:
            return
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n")
        matches = matcher.ask(text)
        lines = text.split("\n") if matches else []
        for number, index in matches:
            yield f"{path}:{number}:{_excerpt(lines[number - 1], index)}"


def _excerpt(line: str, index: int) -> str:
    """The line, or the part of a long line that lies around `index`."""
    if len(line) <= _MAX_LINE_CHARS:
        return line
    start = max(0, index - _MAX_LINE_CHARS // 4)
    end = min(len(line), start + _MAX_LINE_CHARS)
    return f"{line[start:end]} [Cut to columns {start + 1} to {end} of {len(line)}.]"


class _Matcher:
    """The child process. Once the child has ended, its methods raise `EOFError` or `BrokenPipeError`."""

    def __init__(self) -> None:
        program = Path(__file__).with_name("matcher.py")
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-W", "error::FutureWarning", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests = self._process.stdin
        self._answers = self._process.stdout

    @property
    def timed_out(self) -> bool:
        return self._process.returncode == -signal.SIGALRM

    def ask(self, request: object) -> Any:
        self._requests.write(json.dumps(request).encode() + b"\n")
        self._requests.flush()
        answer = self._answers.readline()
        if not answer.endswith(b"\n"):
            raise EOFError
        return json.loads(answer)

    def check_running(self) -> None:
        if self._process.poll() is not None:
            raise EOFError

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._requests.close()
        self._answers.close()
        self._process.wait()
