"""Finding the run that waits, from the ids that a client sends. A client never supplies the pause itself."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException

from legato.loop.config.plan import Plan
from legato.loop.contracts.answers import parse_answer, parse_approval
from legato.loop.contracts.pause import Answer, Approve, Decision, PendingCall, answer_value
from legato.memory.serving import ThreadAddress, is_served
from legato.messages import ToolResult
from legato.runs.adapters.agent_job import question_of
from legato.runs.adapters.agents import AgentAdapter, pending_call
from legato.runs.info import Wait
from legato.runs.service import Service
from legato.runs.store.rows import RunRow
from legato.server.access.caller import ANONYMOUS, Caller, for_staff, may_answer, owns


@dataclass(frozen=True)
class Waiting:
    """The waits that a caller may know of, each with its run, by the id of its call."""

    caller: Caller | None
    waits: Mapping[str, tuple[Wait, RunRow]]

    @property
    def calls(self) -> list[PendingCall]:
        """The calls that wait."""
        return [pending_call(wait) for wait, _ in self.waits.values()]

    def call(self, call_id: str) -> PendingCall:
        """The waiting call with this id, if the caller may answer it. Raises a 404 or a 403."""
        if call_id not in self.waits:
            raise not_pending()
        wait, _ = self.waits[call_id]
        if not may_answer(self.caller, wait):
            raise for_staff(wait) if wait.approver else not_pending()
        return pending_call(wait)

    def answer(self, call_id: str, value: Any) -> Decision:
        """The decision for a value that fits the call's `answer_schema_of`."""
        call = self.call(call_id)
        return parse_answer(value, is_question=call.answer_schema is not None, shown_args=call.args)

    def approval(self, call_id: str, approval: Mapping[str, Any]) -> Decision:
        """The decision for `{approved, reason, args, answer}`."""
        return decision_for(self.call(call_id), approval)

    def awaited(self, results: Collection[ToolResult]) -> list[ToolResult]:
        """Those results that a client tool's call waits for. A client's transcript also has every earlier result."""
        awaited_ids = {call.tool_call_id for call in self.calls if not call.needs_approval}
        return [result for result in results if result.tool_call_id in awaited_ids]

    def run_of(self, call_ids: Sequence[str]) -> RunRow:
        """The one run that waits on these calls."""
        runs = {self.waits[self.call(call_id).tool_call_id][1] for call_id in call_ids}
        if len(runs) > 1:
            raise HTTPException(409, "These calls wait in different runs. Answer the calls of one run at a time.")
        return runs.pop()


def decision_for(call: PendingCall, approval: Mapping[str, Any]) -> Decision:
    """The decision for `{approved, reason, args, answer}`. To a question, `args` are the answer."""
    if call.answer_schema is None:
        return parse_approval(approval, call.args)
    decision = parse_approval(approval, shown_args=None)
    return Answer(answer_value(decision)) if isinstance(decision, Approve) else decision


class Pauses:
    """The paused runs of one agent, as one caller sees them."""

    def __init__(self, service: Service, adapter: AgentAdapter, caller: Caller | None) -> None:
        self._service = service
        self._adapter = adapter
        self._caller = caller

    async def find(self, plan: Plan, run_id: str | None, call_id: str | None = None) -> Waiting:
        """What waits in the plan's thread or, without a thread, in the run with this id."""
        if plan.thread and plan.uses_thread:
            return await self._in_thread(ThreadAddress(plan.thread.thread, plan.thread.resource))
        run = await self._service.find(run_id, kind="agent") if run_id else None
        names_another = run and run.resource and plan.resource not in (None, run.resource, self._resource)
        if run and run.status == "waiting" and not names_another:
            waiting = await self._of_runs([run] if run.name == self._adapter.name else [])
            if waiting.waits and (call_id is None or call_id in waiting.waits):
                return waiting
        address = await self._thread_waiting_on(run_id, call_id) if run_id else None
        return await self._in_thread(address) if address else Waiting(self._caller, {})

    @property
    def _resource(self) -> str | None:
        return self._caller.resource if self._caller else None

    async def _thread_waiting_on(self, run_id: str, call_id: str | None) -> ThreadAddress | None:
        """A direct call, or an earlier release, may have left the call in a thread."""
        memory = self._adapter.agent.memory
        if not is_served(memory) or self._caller is ANONYMOUS:
            return None
        found = await memory.served.threads_waiting_on(run_id, call_id, resource=self._resource)
        if len(found) > 1:
            raise HTTPException(409, "Several threads wait on this run and call. Name one in 'memory'.")
        return next(iter(found), None)

    async def _in_thread(self, address: ThreadAddress) -> Waiting:
        """The thread is what counts, since a direct call may have added to its calls, or answered them."""
        memory = self._adapter.agent.memory
        waiting = await self._of_runs(await self._service.in_thread(*address))
        if not is_served(memory):
            return waiting
        pending = await memory.pending_tool_calls(address.thread, resource=address.resource)
        pending_ids = {call.tool_call_id for call in pending}
        if pending_ids - waiting.waits.keys():
            waiting = await self._adopt(address)
        return Waiting(self._caller, {id: found for id, found in waiting.waits.items() if id in pending_ids})

    async def _adopt(self, address: ThreadAddress) -> Waiting:
        memory = self._adapter.agent.memory
        assert is_served(memory)
        read_paused = partial(memory.served.waiting_runs, resource=address.resource, thread=address.thread)
        for paused in await read_paused():
            known = await self._service.find(paused.run_id, kind="agent")
            if known and known.is_active and known.thread == address.thread:
                await self._service.until_idle(known)
        # Such a run was about to store its pause, or had just been answered. Only a new read tells which.
        for paused in await read_paused():
            questions = [question_of(call) for call in paused.pending]
            await self._service.adopt(self._adapter, paused.run_id, *address, questions)
        return await self._of_runs(await self._service.in_thread(*address))

    async def _of_runs(self, runs: Sequence[RunRow]) -> Waiting:
        found = {}
        for run, info in zip(runs, await self._service.describe(runs), strict=True):
            for wait in info.waits:
                if owns(self._caller, wait.resource) or may_answer(self._caller, wait):
                    found[wait.call_id] = (wait, run)
        return Waiting(self._caller, found)


def not_pending() -> HTTPException:
    """The refusal of an answer that nothing waits for."""
    return HTTPException(404, "That call is not waiting for approval: it was never made, or is answered already.")
