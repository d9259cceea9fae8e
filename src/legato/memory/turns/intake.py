"""What a run's input means for its thread: which of it is new, and which paused calls it answers or abandons."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from legato.errors import MessageError
from legato.loop.contracts.pause import Decisions, Pause, check_answers
from legato.memory.tables import calls, claims, history, writing
from legato.memory.tables.calls import WaitingCall
from legato.memory.tables.store import Session
from legato.messages import File, Message

_ABANDONED = "the user sent a new message instead of answering this call."
_WITHDRAWN = "the run ended while this call was waiting."
_EXTRA_LOOK_BACK = 200  # a client's transcript may lack the tool steps, so the stored thread is longer
_UI_STEP_ID = re.compile(r"(.+)\.\d+")  # a later step of a UI message has the message's id and a number


class Intake(NamedTuple):
    """A run's input, sorted."""

    new: list[Message]
    """The messages that are not stored yet."""
    answers: list[Message]
    """The results that a client sends for waiting calls."""
    waiting: list[WaitingCall]
    turn: int | None
    """The turn that the input continues, if it does not start a turn."""


def sort_input(db: Session, thread: str, messages: Sequence[Message], decisions: Decisions, owner: str) -> Intake:
    """Sort the input. A client may send its whole transcript again, with or without the stored messages' ids."""
    waiting = calls.waiting(db, thread, owner)
    waiting_ids = {pause.call.tool_call_id for _, pause in waiting}
    result_ids = [result.tool_call_id for message in messages for result in message.tool_results]
    check_answers([pause for _, pause in waiting], decisions, result_ids)
    answered_ids = waiting_ids.intersection(result_ids)

    unique = list({message.id: message for message in messages}.values())
    new = _new_messages(db, thread, unique, answers_a_call=bool(answered_ids))
    answers = [answer for message in unique if (answer := _with_results_for(message, waiting_ids))]
    if _has_user_message(new):
        return Intake(new, answers, waiting, turn=None)
    continued_turns = [
        turn for turn, pause in waiting if pause.is_decided(decisions) or pause.call.tool_call_id in answered_ids
    ]
    return Intake(new, answers, waiting, turn=max(continued_turns, default=None))


def apply_to_pauses(db: Session, thread: str, intake: Intake, decisions: Decisions, owner: str) -> list[Pause]:
    """Store the answers, claim the decided calls, and deny the calls that a new message abandons. Staff's calls stay.

    Returns the pauses that the run has to deal with.
    """
    results = {result.tool_call_id: result for message in intake.answers for result in message.tool_results}
    is_abandoning = _has_user_message(intake.new)
    remaining = []
    for turn, pause in intake.waiting:
        call = pause.call
        result = results.get(call.tool_call_id)
        if result is None and is_abandoning and not pause.waits_for_staff:
            result = pause.unanswered(_ABANDONED, "denied")
        if result is not None:
            writing.add(db, thread, [Message("tool", (replace(result, tool_name=call.tool_name),))], turn)
        elif pause.is_decided(decisions):
            claims.claim(db, thread, pause, owner)
            remaining.append(pause)
        elif not intake.new and turn == (intake.turn or _turn_of_repeat(db, thread, pause, turn)):
            remaining.append(pause)
    return remaining


def _turn_of_repeat(db: Session, thread: str, pause: Pause, turn: int) -> int | None:
    """An input that was sent before meets a pause again, unless the conversation has gone on past that pause."""
    return history.last_turn(db, thread) if pause.waits_for_staff else turn


def withdraw(db: Session, thread: str, call_ids: Collection[str]) -> None:
    """Answer those of these calls that still wait, because their run has ended."""
    for turn, pause in calls.waiting(db, thread):
        if pause.is_decided(call_ids):
            writing.add(db, thread, [Message("tool", (pause.unanswered(_WITHDRAWN, "not-run"),))], turn)


def turn_to_answer_again(db: Session, thread: str, messages: Sequence[Message]) -> int | None:
    """The turn that an input belongs to, when all of the input was sent before."""
    turn = history.turn_of(db, thread, reversed(messages)) or history.last_turn(db, thread)
    if messages and messages[-1].tool_results:
        call_id = messages[-1].tool_results[-1].tool_call_id
        if calls.turn_paused_in(db, thread, call_id) not in (None, turn):
            raise MessageError(f"The call {call_id!r} is not pending: the thread has moved on.")
    return turn


def _has_user_message(messages: Sequence[Message]) -> bool:
    return any(message.role == "user" for message in messages)


def _with_results_for(message: Message, call_ids: set[str]) -> Message | None:
    """The message with only its results for these calls, or None if it has no such result."""
    results = [result for result in message.tool_results if result.tool_call_id in call_ids]
    return message.with_parts(results) if results else None


def _new_messages(db: Session, thread: str, messages: Sequence[Message], *, answers_a_call: bool) -> list[Message]:
    resent_ids = _resent_ids(db, thread, messages, answers_a_call=answers_a_call)
    new = []
    new_call_ids: set[str] = set()
    for message in messages:
        if message.role == "tool":
            for result in message.tool_results:
                if result.tool_call_id not in new_call_ids and not calls.is_known(db, thread, result.tool_call_id):
                    raise MessageError(f"The result for {result.tool_call_id!r} answers no call of this thread.")
            if new_results := _with_results_for(message, new_call_ids):
                new.append(new_results)
        elif message.id not in resent_ids:
            new.append(message)
            new_call_ids.update(call.tool_call_id for call in message.tool_calls)
    return new


def _resent_ids(db: Session, thread: str, messages: Sequence[Message], *, answers_a_call: bool) -> set[str]:
    """The ids of the messages that the thread has already.

    One known message shows that the input is a transcript. Up to the next user message, the other messages may then be
    recognised by their content. From there on, the same words are said anew.
    """
    resent_ids = set(history.seqs_by_id(db, thread, [message.id for message in messages]))
    for message in messages:
        if message.id not in resent_ids and _is_known_reply(db, thread, message, answers_a_call=answers_a_call):
            resent_ids.add(message.id)
    if not resent_ids:
        return resent_ids

    end = max(index for index, message in enumerate(messages) if message.id in resent_ids) + 1
    while end < len(messages) and messages[end].role != "user":
        end += 1
    unsure = [message for message in messages[:end] if message.id not in resent_ids and message.role != "tool"]
    if not unsure:
        return resent_ids

    stored = history.messages_of(history.latest(db, thread, len(messages) + _EXTRA_LOOK_BACK))
    unmatched = Counter(_content(message) for message in stored if message.id not in resent_ids)
    for message in unsure:
        content = _content(message)
        if unmatched[content] > 0:
            unmatched[content] -= 1
            resent_ids.add(message.id)
    return resent_ids


def _is_known_reply(db: Session, thread: str, message: Message, *, answers_a_call: bool) -> bool:
    """Whether an assistant message is stored, though under another id."""
    if message.role != "assistant":
        return False
    step = _UI_STEP_ID.fullmatch(message.id)
    if step and history.seqs_by_id(db, thread, [step[1]]):
        return True
    return answers_a_call and any(calls.is_known(db, thread, call.tool_call_id) for call in message.tool_calls)


def _content(message: Message) -> tuple[object, ...]:
    files = [part.data or part.url for part in message.parts if isinstance(part, File)]
    call_ids = [call.tool_call_id for call in message.tool_calls]
    return (message.role, message.text, *files, *call_ids)
