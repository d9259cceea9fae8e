"""At a handoff, the new agent's input guards check what the caller said in this turn."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from legato._tasks import run_to_completion
from legato.loop.contracts.operations import HandoffOperation
from legato.loop.contracts.processor import Trip
from legato.loop.guards.stages import guard_input
from legato.loop.parts.agent import ActiveAgent
from legato.loop.state import Run
from legato.messages import Message


async def readmit(run: Run, agent: ActiveAgent) -> None:
    """Pass `context`, the user's message and the run's input through the guards that `agent` brings."""
    transcript = run.transcript
    guards = [guard for guard in agent.plan.pipeline.process_input if guard not in run.pipeline.process_input]
    context = _context_in_prompt(run)
    question = [message for message in _question_before_pause(run) if message not in context]
    old_input, sent = transcript.input, transcript.sent
    given = [*context, *question, *old_input, *sent]

    run.cap_with(run.pipeline.extended(agent.plan.pipeline.inputs, ()))  # The guards may ask a model.
    operation = HandoffOperation(agent.plan.agent_name, previous_name=run.agent_name)
    try:
        guarded = await run.perform(operation, partial(guard_input, run, guards if given else (), given))
    except Trip:
        operation.removed_ids = frozenset(message.id for message in given)
        transcript.replace_input([])  # The run has replies to store, but must not store what was blocked.
        transcript.replace_sent([])
        await _restate_in_thread(run, old_input, sent)
        raise
    if guarded != given:
        operation.removed_ids = frozenset(message.id for message in given if message not in guarded)
        sent_ids = {message.id for message in sent}
        transcript.replace_sent([message for message in guarded if message.id in sent_ids])
        _put_in_place(run, [message for message in guarded if message.id not in sent_ids], context, question)
        await _restate_in_thread(run, old_input, sent)


async def _restate_in_thread(run: Run, old_input: Sequence[Message], old_sent: Sequence[Message]) -> None:
    """A thread that has the caller's messages already gets them as the guards have now left them."""
    if not run.thread or not run.thread.has_saved:
        return
    transcript = run.transcript
    changes = [(old_input, transcript.input)]
    changes += [([old], [message for message in transcript.sent if message.id == old.id]) for old in old_sent]
    for old, new in changes:
        if list(old) != list(new):
            await run_to_completion(partial(run.thread.turn.replace, [message.id for message in old], new))


def _context_in_prompt(run: Run) -> list[Message]:
    """What the caller gave that is never stored: `context`, and the system messages among the new messages."""
    admission = run.request.admission
    given = [*admission.context, *admission.messages] if admission else [*run.plan.context, *run.request.messages]
    transcript = run.transcript
    ids = {message.id for message in given} - {message.id for message in transcript.input}
    return [message for message in (*transcript.system, *transcript.conversation) if message.id in ids]


def _question_before_pause(run: Run) -> list[Message]:
    """In a run that continues a turn, the user's message is not input, but history."""
    continues_turn = all(message.role == "tool" for message in run.transcript.input)
    question = next((message for message in reversed(run.transcript.opening) if message.role == "user"), None)
    return [question] if continues_turn and question else []


def _put_in_place(
    run: Run, guarded: Sequence[Message], context: Sequence[Message], question: Sequence[Message]
) -> None:
    """The guards saw one list, which is split again by id and by role."""
    transcript = run.transcript
    for old in context:
        transcript.replace_in_prompt([old], [message for message in guarded if message.id == old.id])
    context_ids = {message.id for message in context}
    new_input = [message for message in guarded if message.id not in context_ids]
    if question:
        transcript.replace_in_prompt(question, [message for message in new_input if message.role != "tool"])
        new_input = [message for message in new_input if message.role == "tool"]
    transcript.replace_input(new_input)
