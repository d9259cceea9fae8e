"""Handing a run's messages to its thread."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from legato._tasks import run_to_completion
from legato.loop.contracts.memory import RunEnding
from legato.loop.contracts.operations import SaveOperation, UpkeepOperation
from legato.loop.contracts.pause import Pause
from legato.loop.contracts.processor import RunContext
from legato.loop.contracts.result import FinishReason
from legato.loop.state import Run


async def save_progress(run: Run) -> None:
    """Store what the run has so far, unless a guard has yet to see it."""
    if run.exits.is_checked:
        await save(run, ending=None)


async def save(run: Run, ending: FinishReason | None, cause: str | None = None) -> None:
    """Store what the thread does not have yet. A cancellation waits until that is done."""
    thread = run.thread
    if thread is None:
        return
    transcript = run.exits.release()
    unsaved = thread.unsaved(transcript.input, transcript.messages)
    pauses = transcript.pauses if ending == "tool-calls" else []
    if not unsaved and not pauses:
        if thread.has_saved and ending not in (None, "stop"):
            await save_ending(run, ending, cause)
        return
    thread.turn.ending = RunEnding(run.run_id, run.agent_name, ending, cause)
    thread.turn.summary = transcript.summary
    messages = [message for message in unsaved if message.parts]
    write = partial(thread.turn.save, messages, pauses, thread.turn_number)

    async def store() -> None:
        turn_number = await run.perform(_operation(ending), write)
        thread.mark_saved(len(transcript.messages), turn_number)

    await run_to_completion(store)


async def save_ending(run: Run, ending: FinishReason | None, cause: str | None) -> None:
    """Store only how the run ended."""
    thread = run.thread
    if thread is None:
        return
    thread.turn.ending = RunEnding(run.run_id, run.agent_name, ending, cause)
    write = partial(thread.turn.save, [], [], thread.turn_number)

    async def store() -> None:
        await run.perform(_operation(ending), write)

    await run_to_completion(store)


def _operation(ending: FinishReason | None) -> SaveOperation:
    """To a runtime, a run that was stopped has failed like any other run that raised."""
    return SaveOperation(ending="error" if ending == "aborted" else ending)


async def give_back(run: Run, pauses: Sequence[Pause]) -> None:
    """Leave claimed calls waiting as they were, because the run ends before it has begun any of them."""
    thread = run.thread
    if thread is None:
        return
    write = partial(thread.turn.save, [], pauses, thread.turn_number)

    async def store() -> None:
        await run.perform(SaveOperation(ending="error"), write)

    await run_to_completion(store)


async def finish_turn(run: Run) -> None:
    """Let memory do its upkeep on a turn that is stored."""
    assert run.thread
    if not run.thread.turn.has_upkeep:
        return
    transcript = run.exits.release()
    messages = [*transcript.input, *transcript.messages]
    await run.perform(UpkeepOperation(), partial(run.thread.turn.finish, messages, RunContext(run)))
