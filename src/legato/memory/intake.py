"""What a run's input means for its thread: which of it is new, and which paused calls it answers or abandons."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from legato.errors import MessageError
from legato.memory import calls, history
from legato.memory.stores import Session
from legato.messages import Message, ToolResult
from legato.run.pause import Decisions, Pause, check_answers

_ABANDONED = "Not run: the user sent a new message instead of answering this call."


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
    continues = not turns.keys().isdisjoint(given)
    new: list[Message] = []
    answers: list[Message] = []
    made: set[str] = set()
    for message in {message.id: message for message in messages}.values():
        results = message.tool_results
        if own := [result for result in results if result.tool_call_id in turns]:
            answers.append(message.with_parts(own))
        if message.role == "tool":
            for result in results:
                if result.tool_call_id not in made and not calls.is_known(db, thread, result.tool_call_id):
                    raise MessageError(f"The result for {result.tool_call_id!r} answers no call of this thread.")
            if ours := [result for result in results if result.tool_call_id in made]:
                new.append(message.with_parts(ours))
        elif not _is_known(db, thread, message, continues):
            new.append(message)
            made.update(call.tool_call_id for call in message.tool_calls)
    decided = [turn for turn, pause in waiting if pause.is_decided(decisions)]
    answered = [turns[result.tool_call_id] for message in answers for result in message.tool_results]
    starts_a_turn = any(message.role == "user" for message in new)
    return Intake(new, answers, waiting, None if starts_a_turn else max(decided + answered, default=None))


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
