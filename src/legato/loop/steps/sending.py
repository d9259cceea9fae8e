"""The user's messages that come while a run is under way."""

from __future__ import annotations

from collections.abc import Sequence

from legato.loop.config.request import Admission
from legato.loop.contracts.events import MessageReceived
from legato.loop.contracts.processor import Trip
from legato.loop.guards.stages import NOTHING_LEFT, guard_input
from legato.loop.state import Run
from legato.messages import Message


async def admit_sent(run: Run, messages: Sequence[Message]) -> Admission:
    """What the active agent's input guards make of messages that are sent to the run."""
    path = run.agent.path
    try:
        guarded = await guard_input(run, run.pipeline.process_input, list(messages))
    except Trip as trip:
        return Admission((), (), path, trip.tripwire)
    return Admission((), guarded, path, None if _said_in(guarded) else NOTHING_LEFT)


async def read_inbox(run: Run) -> None:
    """Add what was sent to the conversation. An agent that has taken over since it was checked checks it too."""
    while run.inbox.unread:
        admission = run.inbox.unread[0]
        messages = list(admission.messages)
        if admission.agent_path != run.agent.path:
            guards = [guard for guard in run.pipeline.process_input if guard not in run.plan.pipeline.process_input]
            try:
                messages = await guard_input(run, guards, messages)
            except Trip:
                del run.inbox.unread[0]
                raise
        del run.inbox.unread[0]
        _receive(run, admission, messages)


def close_inbox(run: Run) -> None:
    """Take no more messages. Those that were accepted are stored with the run, for whichever request comes next."""
    run.inbox.close()
    if run.transcript.is_open:
        for admission in run.inbox.take():
            _receive(run, admission, admission.messages)


def _receive(run: Run, admission: Admission, messages: Sequence[Message]) -> None:
    run.take_over(admission)
    for message in _said_in(messages):
        run.transcript.add_sent(message)
        run.exits.emit(MessageReceived(message))


def _said_in(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if message.role == "user" and message.parts]
