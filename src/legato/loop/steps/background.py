"""Sub-agents that work while their parent goes on.

The model's call is answered at once. The work is a second call of the same tool, which the run makes by itself and
records when it has ended. So a pause, a stop and a crash are the same as for any other call.
"""

from __future__ import annotations

import asyncio

from legato._tasks import wait_until_done
from legato.loop.contracts.operations import CollectOperation
from legato.loop.parts.children import BackgroundCall
from legato.loop.state import Run
from legato.loop.steps.calls import raise_if_final, record_outcomes, report


async def collect(run: Run, *, wait: bool) -> None:
    """Record the sub-agents that have ended. With `wait`, or if one of them has paused, wait for all."""
    children = run.children

    async def ended_ids() -> list[str]:
        return [call_id for call_id, child in children.running.items() if child.task.done()]

    if not wait and children.running:
        await _record_when_done(run, await run.perform(CollectOperation(), ended_ids) or [])
    if wait or run.transcript.pauses:
        await _record_when_done(run, list(children.running))


async def _record_when_done(run: Run, call_ids: list[str]) -> None:
    waiting = [run.children.running[call_id] for call_id in call_ids]
    unfinished = {child.task for child in waiting}
    while unfinished:
        finished, unfinished = await asyncio.wait(unfinished, return_when=asyncio.FIRST_COMPLETED)
        for task in finished:
            raise_if_final(run, task.result())
    _record(run, waiting)


async def stop_children(run: Run) -> None:
    """The run is ending early. Stop the sub-agents, and record how far each one came."""
    running = list(run.children.running.values())
    for child in running:
        child.task.cancel()
    try:
        await wait_until_done(*(child.task for child in running))
    finally:
        for child in running:
            if not child.call.is_finished:
                child.call.give_up()
        _record(run, running)


def _record(run: Run, children: list[BackgroundCall]) -> None:
    if not children:
        return
    calls = [child.call.call for child in children]
    run.transcript.add_calls(calls)
    for call, child in zip(calls, children, strict=True):
        del run.children.running[call.tool_call_id]
        run.exits.emit(call)
        report(run, child.call.outcome)
    record_outcomes(run, [child.call.outcome for child in children])
