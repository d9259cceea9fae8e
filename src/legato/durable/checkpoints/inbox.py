"""The messages that were sent to a durable run. A replay meets each at the place where the run first read it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from legato.loop.config.request import Admission
from legato.loop.parts.inbox import Inbox


class ReplayedInbox(Inbox):
    """Shows only the messages that the stored checkpoints have read, until the replay has passed the last of those."""

    __slots__ = ("_all", "_held", "_is_replaying")

    def __init__(self, accepted: Sequence[Admission]) -> None:
        super().__init__()
        self._all = list(accepted)
        self._held = list(accepted)
        self._is_replaying = True

    def put(self, admission: Admission) -> None:
        """See `Inbox`."""
        super().put(admission)
        self._all.append(admission)
        if self._is_replaying:
            self._held.append(self.unread.pop())

    @property
    def read_ids(self) -> list[str]:
        """The ids of the messages that the run has taken."""
        taken = [admission for admission in self._all if admission not in self._held and admission not in self.unread]
        return [message.id for admission in taken for message in admission.messages]

    def show(self, message_ids: Collection[str] | None) -> None:
        """Show the messages with these ids. None shows all, and ends the replay."""
        self._is_replaying = message_ids is not None
        for admission in list(self._held):
            if message_ids is None or any(message.id in message_ids for message in admission.messages):
                self._held.remove(admission)
                self.unread.append(admission)
