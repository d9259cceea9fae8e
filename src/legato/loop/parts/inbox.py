"""The user's messages that are sent to a run while it is under way."""

from __future__ import annotations

import asyncio

from msgspec.structs import replace

from legato.errors import LimitError, MessageError, RunEndedError
from legato.loop.config.request import Admission
from legato.messages import Message, MessagesLike, parse_messages
from legato.messages.parts import new_id

MAX_SENT = 100


class Inbox:
    """A message is either accepted, and then in the run's next request, or refused with an error."""

    __slots__ = ("_count", "_is_closed", "_is_open", "_opened", "unread")

    def __init__(self) -> None:
        self.unread: list[Admission] = []
        """What has passed the input guards, and is not in the transcript yet."""
        self._count = 0
        self._is_open = False
        self._is_closed = False
        self._opened: asyncio.Event | None = None

    def open(self) -> None:
        """The run's own input has passed the guards, so they can check more."""
        self._is_open = True
        if self._opened:
            self._opened.set()

    def close(self) -> None:
        """The run will take no further step."""
        self._is_closed = True
        self.open()

    async def wait_until_open(self) -> None:
        """Raises `MessageError` if the run has ended."""
        if not self._is_open:
            self._opened = self._opened or asyncio.Event()
            await self._opened.wait()
        if self._is_closed:
            raise run_has_ended()

    def put(self, admission: Admission) -> None:
        """Accept what the input guards have made of a message, or raise why not."""
        check_admitted(admission)
        if self._is_closed:
            raise run_has_ended()
        if self._count >= MAX_SENT:
            raise LimitError(f"A run takes at most {MAX_SENT} messages between two pauses.")
        self._count += 1
        self.unread.append(admission)

    def take(self) -> list[Admission]:
        """All that is unread."""
        taken, self.unread = self.unread, []
        return taken


def parse_sent(given: MessagesLike) -> list[Message]:
    """Check the argument of `send`. Each message gets a new id, since a thread would skip one that it has already."""
    messages = parse_messages(given)
    if not messages or any(message.role != "user" for message in messages):
        raise MessageError("send() takes only the user's messages.")
    return [replace(message, id=new_id()) for message in messages]


def check_admitted(admission: Admission) -> None:
    """Refuse a message that an input guard has blocked."""
    if tripwire := admission.tripwire:
        raise MessageError(f"{tripwire.processor_id} refused the message: {tripwire.reason}")


def run_has_ended() -> MessageError:
    """The refusal of a message that comes too late."""
    return RunEndedError("The run has ended, or waits for an answer, so it takes no message. Start another run.")
