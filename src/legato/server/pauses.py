"""Finding a paused run from the ids that a client sends. A client never supplies the pause itself."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from legato.agent import Agent
from legato.loop.config.merge import merge
from legato.loop.config.plan import Plan
from legato.loop.config.request import ResumedRun, resumed_run
from legato.loop.contracts.answers import parse_answer, parse_approval
from legato.loop.contracts.pause import (
    Answer,
    Approve,
    Decision,
    Decisions,
    PendingCall,
    answer_value,
    check_pending_answers,
)
from legato.loop.contracts.result import Result
from legato.memory.serving import is_served
from legato.messages import Message, ToolResult

_MOST_PAUSES = 1000
_MOST_CHARACTERS = 256 * 2**20


class HeldPause(NamedTuple):
    """A run that waits for a decision, and has no thread to keep it."""

    owner: str | None
    """The resource that was signed in."""
    run_id: str
    state: str
    pending: list[PendingCall]


class PauseStore:
    """One agent's latest held pauses. Several worker processes may share one, each calling from its own thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pauses: dict[tuple[str | None, str], HeldPause] = {}
        self._characters = 0

    def put(self, pause: HeldPause) -> None:
        """Keep a pause. The oldest pauses are dropped to make room."""
        key = (pause.owner, pause.run_id)
        with self._lock:
            if key in self._pauses:
                self._remove(key)
            self._pauses[key] = pause
            self._characters += len(pause.state)
            while len(self._pauses) > _MOST_PAUSES or self._characters > _MOST_CHARACTERS:
                self._remove(next(iter(self._pauses)))

    def get(self, owner: str | None, run_id: str) -> HeldPause | None:
        """The pause of this run, if there is one."""
        return self._pauses.get((owner, run_id))

    def take(self, pause: HeldPause) -> bool:
        """Remove this very pause. Gives False if another request has taken it."""
        key = (pause.owner, pause.run_id)
        with self._lock:
            if self._pauses.get(key) != pause:
                return False
            self._remove(key)
        return True

    def _remove(self, key: tuple[str | None, str]) -> None:
        self._characters -= len(self._pauses.pop(key).state)


pause_stores: weakref.WeakKeyDictionary[Agent[Any], PauseStore] = weakref.WeakKeyDictionary()


class OwnPauses:
    """The paused runs of an agent that one caller may see. `owner` is the resource that is signed in."""

    def __init__(self, agent: Agent[Any], owner: str | None) -> None:
        if agent not in pause_stores:
            pause_stores[agent] = PauseStore()
        self._store = pause_stores[agent]
        self._owner = owner

    def hold(self, result: Result[Any]) -> None:
        """Keep a result if it waits for a decision, and no thread keeps it."""
        if result.state and any(call.needs_approval for call in result.pending_tool_calls):
            self._store.put(HeldPause(self._owner, result.run_id, result.state, result.pending_tool_calls))

    def claim(self, pause: HeldPause) -> None:
        """Become the one request that answers a pause."""
        if not self._store.take(pause):
            raise not_pending()

    def give_back(self, pause: HeldPause) -> None:
        """Let another request answer a pause that was claimed."""
        self._store.put(pause)

    async def find(self, plan: Plan, run_id: str | None) -> PausedRun:
        """What waits in the plan's thread or, without a thread, in the held run with this id."""
        if plan.thread and is_served(plan.memory):
            pending = await plan.memory.pending_tool_calls(plan.thread.thread, resource=plan.thread.resource)
            return PausedRun(plan, pending, held=None)
        if plan.uses_thread:
            return PausedRun(plan, pending=None, held=None)
        held = self._store.get(self._owner, run_id or "")
        return PausedRun(plan, held.pending if held else [], held)

    async def with_waiting_thread(self, plan: Plan, run_id: str, call_id: str | None) -> Plan:
        """`plan`, in the thread where this run waits on this call, or on any call if `call_id` is None."""
        if not is_served(plan.memory):
            return plan
        found = await plan.memory.served.threads_waiting_on(run_id, call_id, resource=self._owner)
        if len(found) > 1:
            raise HTTPException(409, "Several threads wait on this run and call. Name one in 'memory'.")
        if not found:
            return plan
        return merge(plan, {"memory": {"thread": found[0].thread, "resource": found[0].resource}})


@dataclass(frozen=True)
class PausedRun:
    """The calls that wait for a client, and where they are kept."""

    plan: Plan
    pending: Sequence[PendingCall] | None
    """None for a memory of the user's own making, which cannot list its calls. The run then checks the answers."""
    held: HeldPause | None

    def call(self, call_id: str) -> PendingCall | None:
        """The waiting call with this id. Raises a 404 if it is known that there is no such call."""
        if self.pending is None:
            return None
        for call in self.pending:
            if call.tool_call_id == call_id:
                return call
        raise not_pending()

    def answer(self, call_id: str, value: Any) -> Decision:
        """The decision for a value that fits the call's `answer_schema_of`."""
        call = self.call(call_id)
        is_question = call is not None and call.answer_schema is not None
        return parse_answer(value, is_question=is_question, shown_args=call and call.args)

    def approval(self, call_id: str, approval: Mapping[str, Any]) -> Decision:
        """The decision for `{approved, reason, args, answer}`. To a question, `args` are the answer."""
        call = self.call(call_id)
        if call is None or call.answer_schema is None:
            return parse_approval(approval, call and call.args)
        decision = parse_approval(approval, shown_args=None)
        return Answer(answer_value(decision)) if isinstance(decision, Approve) else decision

    def check_waiting(self, decisions: Decisions) -> None:
        """Raise a 404 if it is known that one of the decided calls does not wait."""
        for call_id in decisions:
            self.call(call_id)

    def awaited(self, results: Collection[ToolResult]) -> list[ToolResult]:
        """Those results that a client tool's call waits for. A client's transcript also has every earlier result."""
        if self.pending is None:
            return list(results)
        awaited_ids = {call.tool_call_id for call in self.pending if not call.needs_approval}
        return [result for result in results if result.tool_call_id in awaited_ids]

    def resume(self, decisions: Decisions, results: Sequence[ToolResult] = ()) -> ResumedRun:
        """The request for the run that goes on with these answers."""
        self.check_waiting(decisions)
        if self.pending is not None:
            check_pending_answers(self.pending, decisions, [result.tool_call_id for result in results])
        messages = [Message("tool", tuple(results))] if results else []
        return resumed_run(self.plan, decisions, messages, self.held.state if self.held else None)


def not_pending() -> HTTPException:
    """The refusal of an answer that nothing waits for."""
    return HTTPException(404, "That call is not waiting for approval: it was never made, or is answered already.")
