"""The two ways to ask for a run: with new messages, or with answers to the calls that a paused run left."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from legato.errors import ConfigError
from legato.loop.config.plan import Plan
from legato.loop.contracts.pause import Decisions, PausedState, check_answers, parse_decisions, parse_state
from legato.loop.contracts.result import Tripwire
from legato.messages import Message, MessagesLike, parse_messages
from legato.models.prices import Charge


class Admission(Struct, frozen=True):
    """What the checks at the start of a run made of its input.

    A durable run is admitted before it is stored, so that only guarded input reaches the database.
    """

    context: Sequence[Message]
    messages: Sequence[Message]
    agent_path: tuple[str, ...] = ()
    tripwire: Tripwire | None = None
    charges: Sequence[Charge] = ()
    warnings: Sequence[str] = ()


class NewRun(Struct, frozen=True):
    """A run that answers `messages`."""

    plan: Plan
    messages: Sequence[Message]
    admission: Admission | None = None
    """Set if the run was admitted earlier. The input guards then do not run again."""


class ResumedRun(Struct, frozen=True):
    """A run that goes on from a pause. `resumed_run` makes one."""

    plan: Plan
    messages: Sequence[Message]
    """Tool messages with the results of client tools."""
    decisions: Decisions
    state: PausedState | None
    """The pause, unless the plan's thread holds it."""
    admission: Admission | None = None


RunRequest = NewRun | ResumedRun


def resumed_run(plan: Plan, decisions: object, messages: MessagesLike | None, state: object = None) -> ResumedRun:
    """Check the arguments of `resume`. Answers to a pause in a thread are checked when the thread is read."""
    results = parse_messages(messages) if messages else []
    checked_decisions = parse_decisions(decisions)
    if plan.uses_thread == (state is not None):
        raise ConfigError(
            "resume() needs one of two: for a run that had a thread, memory={'thread': ..., 'resource': ...}; "
            "for any other, state=result.state."
        )
    has_answers = bool(results or checked_decisions)
    if not has_answers or any(message.role != "tool" for message in results):
        raise ConfigError(
            "resume() takes decisions and tool messages, at least one. Send other messages to generate()."
        )
    paused = None
    if state is not None:
        paused = parse_state(state)
        check_answers(paused.pauses, checked_decisions, result_ids(results))
    return ResumedRun(plan, results, checked_decisions, paused)


def result_ids(messages: Sequence[Message]) -> list[str]:
    """The ids of the calls that these messages answer."""
    return [result.tool_call_id for message in messages for result in message.tool_results]
