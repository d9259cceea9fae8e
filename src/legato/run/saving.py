"""Handing a run's messages to memory."""

from __future__ import annotations

from functools import partial

from legato._tasks import uninterrupted
from legato.messages import ToolResult
from legato.run.contracts.result import FinishReason
from legato.run.contracts.runtime import Operation
from legato.run.state import Run


async def save(run: Run, *, ending: FinishReason | None = None, with_input: bool = True) -> None:
    """Store what is not stored yet. A cancellation waits for it."""
    assert run.turn
    unsaved = [*run.input, *run.messages][run.saved :] if with_input else []
    pauses = run.pauses if ending == "tool-calls" else []
    if not unsaved and not pauses:
        return
    work = partial(run.turn.save, [message for message in unsaved if message.parts], pauses, run.turn_number)
    operation = Operation("memory", "save", int | None, subject=ending)

    async def store() -> None:
        run.turn_number = await run.perform(operation, work)
        run.saved += len(unsaved)

    await uninterrupted(store())


def close_pauses(run: Run) -> None:
    """A run that fails cannot be resumed, so the calls that it had paused get an answer."""
    made_here = [pause.call for pause in run.pauses if run.steps]
    results = [ToolResult(c.tool_call_id, c.tool_name, "Not run: the run ended first.", True) for c in made_here]
    if results:
        run.add(run.new_message("tool", results))
        run.steps[-1].tool_results.extend(results)
    run.pauses = []
