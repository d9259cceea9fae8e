"""What a hosted run does beyond a direct call, so that a crash loses nothing in silence. See `RunHost`.

These writes do not go through the seam. They are harmless if repeated, and only bring forward what the last save does.
Only the start of a call waits for the disk: the input is there already, in the run's own record.
"""

from __future__ import annotations

from functools import partial

from legato._tasks import run_to_completion
from legato.loop.contracts.memory import RunEnding
from legato.loop.state import Run
from legato.messages import ToolCall


async def open_to_readers(run: Run) -> None:
    """Store the input, and tell the host that the request stands."""
    assert run.host
    supersedes = run.plan.thread and run.plan.thread.replaces
    if not supersedes:  # An edit that the provider refuses must leave the messages that it would replace.
        await keep_input(run)
    await run.host.open(is_input_kept=bool(run.thread and run.thread.has_saved))


async def keep_input(run: Run) -> None:
    """Give the thread the run's input, if it lacks that."""
    if run.thread and run.transcript.input and not run.thread.has_saved:
        await _keep(run, message_count=0)


async def keep_steps(run: Run) -> None:
    """Give the thread the steps that have finished, unless a guard has yet to see them."""
    if run.thread and run.exits.is_checked:
        await _keep(run, len(run.transcript.messages))


async def _keep(run: Run, message_count: int) -> None:
    thread, transcript = run.thread, run.transcript
    assert thread
    unsaved = thread.unsaved(transcript.input, transcript.messages[:message_count])
    if not unsaved:
        return
    thread.turn.ending = RunEnding(run.run_id, run.agent_name) if message_count else None
    save = partial(
        thread.turn.save, [message for message in unsaved if message.parts], [], thread.turn_number, synced=False
    )

    async def store() -> None:
        thread.mark_saved(message_count, await save())

    await run_to_completion(store)


async def note_start(run: Run, call: ToolCall) -> None:
    """Tell the thread that a tool is about to start. A durable run has its own record of that."""
    if run.thread and not run.runtime.is_durable:
        await run.thread.turn.begin_call(run.exits.shown_call(call), run.thread.turn_number)


async def take_back_input(run: Run) -> None:
    """The input was refused before it got an answer, so the thread is not to keep it."""
    thread = run.thread
    if thread and thread.has_saved and run.transcript.input:
        await run_to_completion(partial(thread.turn.replace, [message.id for message in run.transcript.input], []))
        thread.mark_unsaved()
