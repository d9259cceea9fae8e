"""Answering `useChat`, which posts its whole transcript, with any approvals and client results in the last message."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Unpack

from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.responses import Response

from legato.agent import Agent, runner_of
from legato.errors import LegatoError, MessageError
from legato.memory import Memory
from legato.memory.serving import ServedMemory
from legato.messages import Message, parse_messages
from legato.run.config.options import Options
from legato.run.config.plan import Plan
from legato.run.config.request import NewRun, RunRequest, resumed_run
from legato.run.contracts.pause import Approve, Deny, PendingCall
from legato.server import approvals
from legato.server.replies import failure
from legato.server.running import RunResponse
from legato.server.ui_stream import UiStream


async def chat_response(
    agent: Agent,
    messages: Sequence[Mapping[str, Any]],
    *,
    trigger: str | None = None,
    message_id: str | None = None,
    **options: Unpack[Options],
) -> Response:
    """The UI message stream that answers `useChat`'s `messages`, to return from a route of your own.

    It takes `generate`'s options. With `memory`, only the last message is read: the thread has the others. Pass
    on the body's `trigger` and `messageId`, so that editing a message or regenerating a reply changes the thread too.
    """
    plan = runner_of(agent).plan_call("chat_response", options)
    try:
        return await answer_chat(agent, messages, await rewind(plan, messages, trigger, message_id))
    except (LegatoError, HTTPException) as error:
        return failure(error)


async def rewind(
    plan: Plan, transcript: Sequence[Mapping[str, Any]], trigger: str | None, message_id: str | None
) -> Plan:
    """On an edit or a regeneration `useChat` drops what follows the user's message, so the run supersedes that too."""
    if not (regenerates := trigger == "regenerate-message") and not message_id:
        return plan
    last, memory, thread = _last(transcript)[0], plan.memory, plan.thread
    if last.role != "user" or not (regenerates or message_id == last.id):
        return plan
    if not isinstance(memory, Memory) or not thread:
        return plan
    doomed = await ServedMemory(memory).messages_from(thread.thread, last.id, resource=thread.resource)
    if regenerates:  # it is also how useChat retries, so the turn's finished tools stay, and do not run again
        turn = itertools.takewhile(lambda message: message.role != "user", doomed[1:])
        doomed = doomed[max((n for n, message in enumerate(turn, 1) if message.role == "tool"), default=0) + 1 :]
    return replace(plan, thread=dataclasses.replace(thread, replaces=tuple(message.id for message in doomed)))


def _last(transcript: Sequence[Mapping[str, Any]]) -> list[Message]:
    if not isinstance(transcript, list | tuple) or not transcript:
        raise MessageError("It must be a list of UI messages, with at least one.")
    return parse_messages(transcript[-1:])


async def answer_chat(
    agent: Agent,
    transcript: Sequence[Mapping[str, Any]],
    plan: Plan,
    owner: str | None = None,
    slot: Callable[[], AbstractContextManager[None]] = nullcontext,
    *,
    shows_steps: bool = False,
) -> Response:
    """`chat_response`, with a plan, for the resource that is signed in."""
    last, thread = _last(transcript), plan.thread
    memory = agent.memory if thread and isinstance(agent.memory, Memory) else None
    continues = last[0].role != "user"
    answered = _answered_approvals(transcript[-1]) if continues else {}
    run_id = next((str(part["approval"].get("id")).rpartition(f"::{key}")[0] for key, part in answered.items()), "")

    def start() -> RunRequest:
        return NewRun(plan, last if memory else parse_messages(transcript))

    if answered or (memory and continues):
        if memory and thread:
            pending = await memory.pending_tool_calls(thread.thread, resource=thread.resource)
        else:
            pending = approvals.held_calls(agent, owner, run_id)
        decisions, results = _check_answers(answered, last, pending)

        def start() -> RunRequest:
            resumed = replace(plan, run_id=run_id) if run_id else plan
            if memory:
                return resumed_run(resumed, decisions, results)
            return approvals.resume_held(agent, owner, run_id, decisions, results, resumed)

    return RunResponse(
        agent, start, format=partial(UiStream, continues=continues, shows_steps=shows_steps), slot=slot, owner=owner
    )


def _answered_approvals(message: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    parts = message.get("parts") if isinstance(message.get("parts"), list) else []
    return {
        str(part.get("toolCallId")): part
        for part in parts  # type: ignore[union-attr]
        if isinstance(part, Mapping) and part.get("state") == "approval-responded"
        if isinstance(part.get("approval"), Mapping)
    }


def _check_answers(
    answered: Mapping[str, Mapping[str, Any]], last: Sequence[Message], pending: Sequence[PendingCall]
) -> tuple[dict[str, Approve | Deny], list[Message]]:
    """The client's copy of the transcript counts only where it answers what the server knows to be waiting."""
    waiting = {call.tool_call_id: call for call in pending}
    decisions: dict[str, Approve | Deny] = {}
    for call_id, part in answered.items():
        if call_id not in waiting or not waiting[call_id].needs_approval:
            raise approvals.not_pending()
        approved = part["approval"].get("approved") is True
        if approved and part.get("input") != waiting[call_id].args:
            raise MessageError(f"The approval of {call_id!r} shows other arguments than the model gave.")
        reason = part["approval"].get("reason")
        decisions[call_id] = Approve() if approved else Deny(reason and str(reason))
    for_client = {call.tool_call_id for call in pending if not call.needs_approval}
    results = [result for message in last for result in message.tool_results if result.tool_call_id in for_client]
    if not decisions and not results:
        raise MessageError("The last message is neither the user's, nor an answer to a call that is waiting.")
    return decisions, [Message("tool", tuple(results))] if results else []
