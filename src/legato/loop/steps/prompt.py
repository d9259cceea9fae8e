"""Putting together what a run starts from.

The order of a prompt is: instructions, other system messages, memory's system messages, history, recalled text,
`context`, and the new messages.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from legato.errors import MessageError
from legato.loop.config.request import Admission, ResumedRun, result_ids
from legato.loop.contracts.events import Handoff
from legato.loop.contracts.memory import LoadedContext
from legato.loop.contracts.operations import LoadOperation
from legato.loop.contracts.pause import Pause, PausedState, latest_carryover
from legato.loop.state import Run
from legato.loop.steps.resuming import resume_calls
from legato.loop.steps.staff import LATE_OUTCOME, still_waiting
from legato.messages import Message, Text
from legato.messages.pairing import pair_calls


async def open_prompt(run: Run, admission: Admission) -> None:
    """Read the thread or the paused state, answer the calls that were decided, and set the first prompt."""
    system_in_context, context = _split_off_system(admission.context)
    system_in_input, new_messages = _split_off_system(admission.messages)
    system = [*system_in_context, *system_in_input, *_output_instructions(run)]

    state = run.request.state if isinstance(run.request, ResumedRun) else None
    if run.thread:
        loaded = await _load_thread(run, new_messages)
    elif state:
        loaded = _load_state(state, new_messages)
        context = _not_yet_in(loaded.history, context)  # The state holds the `context` of the run that paused.
    else:
        loaded = LoadedContext(system=[], history=[], new=new_messages)
    run.transcript.summary = loaded.summary
    run.transcript.found_earlier = loaded.found_tools
    if loaded.continued:
        _continue_turn(run, loaded.continued)

    opening = _put_in_order(loaded, context)
    if loaded.with_staff:
        run.calls_with_staff = loaded.with_staff
        opening.append(still_waiting(loaded.with_staff))
    if loaded.pauses and state:
        pair_calls(opening, set(), strict=True)  # Refuses a stray result before any approved tool runs.
    run.transcript.open([*system, *loaded.system], opening, loaded.new)
    if run.agent.path:
        run.exits.emit(Handoff(run.agent_name, previous_name=None))
    if loaded.pauses:
        await resume_calls(run, loaded.pauses)
    if loaded.is_late:
        run.transcript.add_to_prompt(LATE_OUTCOME)
    run.transcript.pair_calls(strict=not run.thread)
    if not run.transcript.conversation and not run.transcript.pauses:
        raise MessageError("Nothing is left to send: the messages hold only tool calls without results.")


def _split_off_system(messages: Sequence[Message]) -> tuple[list[Message], list[Message]]:
    others = [message for message in messages if message.role != "system"]
    if len(others) == len(messages):
        return [], others
    return [message for message in messages if message.role == "system"], others


def _output_instructions(run: Run) -> list[Message]:
    """The instructions of `structured_output` are the agent's own, unless a second model makes the object."""
    output = run.plan.output
    if output and output.instructions and not output.model:
        return [Message("system", (Text(output.instructions),))]
    return []


async def _load_thread(run: Run, new_messages: list[Message]) -> LoadedContext:
    assert run.thread
    loaded = await run.perform(LoadOperation(), partial(run.thread.turn.load, new_messages, run.decisions))
    run.thread.turn_number = loaded.turn
    if run.plan.save_per_step and not run.thread.turn.saves_per_step:
        run.warn("save_per_step was ignored: observational memory stores each turn whole, at its end.")
    for warning in loaded.warnings:
        run.warn(warning)
    return loaded


def _load_state(state: PausedState, new_messages: list[Message]) -> LoadedContext:
    system, history = _split_off_system(state.messages)
    answered = result_ids(new_messages)
    waiting = [pause for pause in state.pauses if pause.call.tool_call_id not in answered]
    return LoadedContext(system=system, history=history, new=new_messages, pauses=waiting, continued=state.pauses)


def _not_yet_in(history: Sequence[Message], messages: Sequence[Message]) -> list[Message]:
    said = [(message.role, message.parts) for message in history]
    return [message for message in messages if (message.role, message.parts) not in said]


def _continue_turn(run: Run, pauses: Sequence[Pause]) -> None:
    carryover = latest_carryover(pauses)
    run.continued_run_id = pauses[-1].run_id
    run.ledger.earlier_charges = carryover.charges
    run.transcript.summary = run.transcript.summary or carryover.summary
    run.processor_states.restore(carryover.processor_states)


def _put_in_order(loaded: LoadedContext, context: Sequence[Message]) -> list[Message]:
    """Recalled text and `context` go just before the user's message, which for a resumed turn is in the history."""
    history = loaded.history
    inserted = [*loaded.recalled, *context]
    position = len(history)
    continues_turn = all(message.role == "tool" for message in loaded.new)
    if inserted and continues_turn:
        questions = [index for index, message in enumerate(history) if message.role == "user"]
        if questions:
            position = questions[-1]
    return [*history[:position], *inserted, *history[position:], *loaded.new]
