"""What follows the last step: the guards on the whole result, and what a paused run leaves for the next."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from legato.loop.contracts.operations import ResultCheckOperation
from legato.loop.contracts.pause import Carryover
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import Tripwire
from legato.loop.guards.stages import guard_result
from legato.loop.state import Run
from legato.loop.steps.steering import step_callback
from legato.messages import Message

_PAUSE_REMOVED = Tripwire("an output processor removed a call that was waiting", "output_processors")


async def check_result(run: Run) -> None:
    """Pass the messages through `process_output_result`, and then give the caller what was held back."""
    unchecked = run.exits.unchecked_messages()
    checked = await run.perform(ResultCheckOperation(), partial(guard_result, run, run.pipeline, unchecked))
    removed = _call_ids(unchecked) - _call_ids(checked)
    if any(pause.call.tool_call_id in removed for pause in run.transcript.pauses):
        raise Trip(_PAUSE_REMOVED)  # Such a call must be neither shown nor resumed.
    if run.exits.accept_checked(checked):
        run.processor_states.forget_turn()  # A processor may have kept some of the text that was just removed.
    await run.exits.show_held_steps(step_callback(run))


def leave_carryover(run: Run) -> None:
    """Store with the pauses what the next run of this turn has to know."""
    has_processors = bool(run.pipeline.inputs or run.pipeline.outputs)  # Only processors read the turn's charges.
    if not has_processors and not run.agent.path:
        return
    carryover = Carryover(
        agent_path=run.agent.path,
        charges=[*run.earlier_charges, *run.charges] if has_processors else [],
        processor_states=run.processor_states.dump(),
        summary=None if run.thread else run.transcript.summary,
    )
    run.transcript.attach_to_pauses(carryover)


def _call_ids(messages: Sequence[Message]) -> set[str]:
    return {call.tool_call_id for message in messages for call in message.tool_calls}
