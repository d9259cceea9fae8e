"""What a run's input means for its thread: which of it is new, and which paused calls it answers or abandons."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from legato.errors import MessageError
from legato.memory import calls, history
from legato.memory.stores import Session
from legato.messages import File, Message, ToolResult
from legato.run.contracts.pause import Decisions, Pause, check_answers

_ABANDONED = "Not run: the user sent a new message instead of answering this call."
_LOOK_BACK = 200  # a client's transcript may lack our tool steps, so the thread's is longer


class Intake(NamedTuple):
    """`new` is not stored yet. `answers` are client tools' results. `turn` is the turn that the input continues."""

    new: list[Message]
    answers: list[Message]
    waiting: list[tuple[int, Pause]]
    turn: int | None


def read(db: Session, thread: str, messages: Sequence[Message], decisions: Decisions, owner: str) -> Intake:
    """Sort the input. Clients may send the whole transcript again, with or without the ids of our messages."""
    waiting = calls.waiting(db, thread, owner)
    turns = {pause.call.tool_call_id: turn for turn, pause in waiting}
    given = [result.tool_call_id for message in messages for result in message.tool_results]
    check_answers([pause for _, pause in waiting], decisions, given)
    messages = list({message.id: message for message in messages}.values())
    resent = _resent(db, thread, messages, continues=not turns.keys().isdisjoint(given))
    new: list[Message] = []
    answers: list[Message] = []
    made: set[str] = set()
    for message in messages:
        results = message.tool_results
        if own := [result for result in results if result.tool_call_id in turns]:
            answers.append(message.with_parts(own))
        if message.role == "tool":
            for result in results:
                if result.tool_call_id not in made and not calls.is_known(db, thread, result.tool_call_id):
                    raise MessageError(f"The result for {result.tool_call_id!r} answers no call of this thread.")
            if ours := [result for result in results if result.tool_call_id in made]:
                new.append(message.with_parts(ours))
        elif message.id not in resent:
            new.append(message)
            made.update(call.tool_call_id for call in message.tool_calls)
    decided = [turn for turn, pause in waiting if pause.is_decided(decisions)]
    answered = [turns[result.tool_call_id] for message in answers for result in message.tool_results]
    starts_a_turn = any(message.role == "user" for message in new)
    return Intake(new, answers, waiting, None if starts_a_turn else max(decided + answered, default=None))


def _resent(db: Session, thread: str, messages: Sequence[Message], *, continues: bool) -> set[str]:
    """The ids of the messages that the thread has already.

    One known message shows that this is a transcript. Up to the next user message, the others may then be known by
    what they say. From there on, the same words are said anew.
    """
    resent = {message.id for message in messages if _is_known(db, thread, message, continues)}
    if not resent:
        return resent
    end = max(index for index, message in enumerate(messages) if message.id in resent) + 1
    old = [*messages[:end], *itertools.takewhile(lambda message: message.role != "user", messages[end:])]
    if unsure := [message for message in old if message.id not in resent and message.role != "tool"]:
        stored = history.recent(db, thread, len(messages) + _LOOK_BACK, None, unobserved=False)
        said = Counter(_gist(message) for message in stored if message.id not in resent)
        for message in unsure:
            if said[gist := _gist(message)]:
                said[gist] -= 1
                resent.add(message.id)
    return resent


def _gist(message: Message) -> tuple[object, ...]:
    files = [part.data or part.url for part in message.parts if type(part) is File]
    return message.role, message.text, *files, *(call.tool_call_id for call in message.tool_calls)


def _is_known(db: Session, thread: str, message: Message, continues: bool) -> bool:
    if history.is_stored(db, thread, message.id):
        return True
    if message.role != "assistant":
        return False
    if (step := re.fullmatch(r"(.+)\.\d+", message.id)) and history.is_stored(db, thread, step[1]):
        return True  # a later step of a UI message
    return continues and any(calls.is_known(db, thread, call.tool_call_id) for call in message.tool_calls)


def apply(db: Session, thread: str, intake: Intake, decisions: Decisions, owner: str) -> list[Pause]:
    """Store the answers, claim the decided calls, and deny those that a new message abandons. Gives those left."""
    results = {result.tool_call_id: result for message in intake.answers for result in message.tool_results}
    abandons = any(message.role == "user" for message in intake.new)
    left = []
    for turn, pause in intake.waiting:
        call = pause.call
        if call.tool_call_id in results or abandons:
            result = results.get(call.tool_call_id) or ToolResult(call.tool_call_id, "", _ABANDONED, True)
            history.add(db, thread, [Message("tool", (replace(result, tool_name=call.tool_name),))], turn)
        elif pause.is_decided(decisions):
            calls.claim(db, thread, pause, owner)
            left.append(pause)
        elif intake.turn in (turn, None) and not intake.new:
            left.append(pause)
    return left
