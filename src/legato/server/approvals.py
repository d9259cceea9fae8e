"""Finding a paused run from the ids that a client sends. A client never supplies the pause itself."""

from __future__ import annotations

import weakref
from typing import Any

from starlette.exceptions import HTTPException

from legato.agent import Agent
from legato.memory import Memory
from legato.memory.serving import ServedMemory
from legato.messages import Message
from legato.run.config.plan import Plan
from legato.run.config.request import ResumedRun, RunRequest, resumed_run
from legato.run.contracts.pause import Decisions, PendingCall
from legato.run.contracts.result import Result
from legato.run.execution import Execution

_MOST_HELD = 1000
# Pauses of runs without a thread, by owner and run id. They last as long as this process.
_held: weakref.WeakKeyDictionary[Agent, dict[tuple[str | None, str], Result[Any]]] = weakref.WeakKeyDictionary()
_claimed: dict[int, Result[Any]] = {}  # By the id() of the request that goes on from the pause.


def hold(agent: Agent, owner: str | None, result: Result[Any]) -> None:
    """Keep a result that waits for approval and that no thread keeps."""
    if result.state and any(call.needs_approval for call in result.pending_tool_calls):
        held = _held.setdefault(agent, {})
        held[owner, result.run_id] = result
        if len(held) > _MOST_HELD:
            del held[next(iter(held))]


def held_calls(agent: Agent, owner: str | None, run_id: str) -> list[PendingCall]:
    """The calls that a held run waits on."""
    result = _held.get(agent, {}).get((owner, run_id))
    return result.pending_tool_calls if result else []


def resume_held(
    agent: Agent,
    owner: str | None,
    run_id: str,
    decisions: Decisions,
    results: list[Message],
    plan: Plan,
) -> ResumedRun:
    """The run that goes on from a held one that waits for approval of these calls. There is only ever one."""
    if not {call.tool_call_id for call in held_calls(agent, owner, run_id) if call.needs_approval} >= {*decisions}:
        raise not_pending()
    request = resumed_run(plan, decisions, results, _held[agent][owner, run_id].state)
    _claimed[id(request)] = _held[agent].pop((owner, run_id))
    return request


def give_back(agent: Agent, owner: str | None, request: RunRequest, execution: Execution | None) -> None:
    """For a run that has ended. If that was before it came to its calls, they can be decided again."""
    paused = _claimed.pop(id(request), None)
    if paused and not (execution and execution.had_effects):
        hold(agent, owner, paused)


async def find_thread(agent: Agent, owner: str | None, run_id: str, call_id: str) -> dict[str, str] | None:
    """The `memory` option for the thread in which a run waits on a call."""
    if not isinstance(agent.memory, Memory):
        return None
    found = await ServedMemory(agent.memory).threads_waiting_on(run_id, call_id, resource=owner)
    if len(found) > 1:
        raise HTTPException(409, "Several threads wait on this run and call. Name one in 'memory'.")
    return {"thread": found[0][0], "resource": found[0][1]} if found else None


def not_pending() -> HTTPException:
    """The refusal of an answer that nothing waits for."""
    return HTTPException(404, "That call is not waiting for approval: it was never made, or is answered already.")
