"""The program of a reading process: it answers requests until its input ends."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from legato.knowledge.content import Content
from legato.knowledge.reading.job import Job, UnreadableError
from legato.knowledge.reading.kinds import read_file
from legato.knowledge.reading.limits import limited
from legato.knowledge.reading.protocol import MissingModule, Read, Refused, Reply, Request, receive, send

_DEEPEST_RECURSION = 10_000  # Old pages leave a thousand tags open.


def _answer(request: Request) -> Read | Refused | MissingModule:
    settings = request.settings
    try:
        with limited(settings.read_timeout, settings.read_memory) as limits:
            job = Job(settings, limits)
            content = read_file(request.extension, request.data, job)
    except UnreadableError as error:
        return Refused(str(error))
    except ModuleNotFoundError as error:
        return MissingModule(error.name)
    except MemoryError:
        return Refused(f"needs too much memory to read: read_memory is {settings.read_memory:,}.")
    if len(content.text) > settings.max_bytes:
        return Refused(f"is too large: its text is longer than max_bytes, {settings.max_bytes:,}.")
    if not content.text.strip():
        job.warn("has no text, so no search will find it.")
    text = content.text.encode(errors="replace").decode()  # Half of a surrogate pair cannot be sent.
    return Read(Content(text, content.sections), job.warnings, job.scans.has_unread)


def serve() -> None:
    """Read the files that come in on standard input, and answer on standard output."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get among the replies.
    sys.setrecursionlimit(_DEEPEST_RECURSION)
    with suppress(EOFError):
        while True:
            send(replies, Reply(_answer(receive(sys.stdin.buffer, Request))))
