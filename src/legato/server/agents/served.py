"""One served agent: beginning its runs, and answering them, for one caller."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from starlette.responses import Response

from legato._json import decode_as
from legato.errors import MessageError
from legato.loop.config.plan import Plan
from legato.loop.config.request import NewRun
from legato.loop.contracts.pause import Decisions, parse_state
from legato.messages import Message, ToolResult
from legato.runs.adapters.agent_requests import Paused
from legato.runs.adapters.agents import AgentAdapter
from legato.runs.adapters.contract import Call, Extras
from legato.runs.executor import Handle
from legato.runs.host.attendance import Attendance
from legato.runs.store.rows import RunRow
from legato.server.access.caller import ANONYMOUS, Caller
from legato.server.access.permissions import Permissions
from legato.server.access.receipts import Signer
from legato.server.access.vetting import signer_for, vet_run
from legato.server.agents.pauses import Pauses, Waiting
from legato.server.logs import RunLabels, labels_of
from legato.server.responses import FollowingResponse, RunResponse, View
from legato.server.serving import Serving

MakeView = Callable[[Plan, Signer | None], View]


@dataclass(frozen=True)
class Asked:
    """What a request asks of a run: its plan, and the options of `generate` that the plan was made from."""

    plan: Plan
    options: Mapping[str, Any]
    body: bytes = b""
    """The request, with any receipts."""
    is_legacy: bool = False
    is_streamed: bool = True


@dataclass(frozen=True)
class ServedAgent:
    """`resume_context` gives the request context of a run that staff have answered."""

    serving: Serving
    adapter: AgentAdapter
    permissions: Permissions
    caller: Caller | None
    resume_context: Callable[[RunRow], Awaitable[Any]]

    @property
    def pauses(self) -> Pauses:
        """The paused runs that the caller may know of."""
        return Pauses(self.serving.service, self.adapter, self.caller)

    async def call_for(self, asked: Asked, run: NewRun) -> tuple[Call, Plan]:
        """The call for a client's messages, as far as they may be believed."""
        run = await vet_run(self.permissions, run, asked.body)
        call = self.adapter.planned_call(
            run.plan, run.messages, asked.options, is_legacy=asked.is_legacy, is_streamed=asked.is_streamed
        )
        return call, run.plan

    async def start(self, asked: Asked, run: NewRun, make_view: MakeView) -> Response:
        """The response that begins a run. Results for a thread's waiting calls, alone, go on with their run instead."""
        plan = run.plan
        if plan.uses_thread and run.messages and run.messages[-1].tool_results:
            waiting = await self.pauses.find(plan, None)
            if results := waiting.awaited([result for message in run.messages for result in message.tool_results]):
                return await self.answer(asked, waiting, {}, results, make_view)
        call, plan = await self.call_for(asked, run)

        async def begin(attendance: Attendance) -> Handle:
            if plan.run_id:
                await self._free_id(call)
            return await self.serving.service.start(call, attendance=attendance)

        labels = RunLabels(call.run_id, plan.agent_name, plan.thread.thread if plan.thread else None, call.resource)
        return RunResponse(self.serving, labels, make_view(plan, signer_for(self.permissions, plan)), begin)

    async def _free_id(self, call: Call) -> None:
        """Only the same request again gives the caller's earlier run, and only if that run has had an effect."""
        service = self.serving.service
        run = await service.find(call.run_id, kind="agent")
        if (
            run is None
            or run.is_active
            or (run.name, run.thread, run.resource) != (self.adapter.name, call.thread, call.resource)
        ):
            return
        if run.status == "waiting":
            [info] = await service.describe([run])
            # A client that keeps the conversation sends its tools' results in a new transcript.
            is_spent = run.thread is None and all(wait.kind == "client-tool" for wait in info.waits)
        elif run.fingerprint != call.fingerprint(run.key):
            is_spent = not run.is_durable
        else:
            is_spent = not (await service.outcome(run))[0].had_effects
        if is_spent:
            await service.delete(run)

    async def answer(
        self, asked: Asked, waiting: Waiting, decisions: Decisions, results: Sequence[ToolResult], make_view: MakeView
    ) -> Response:
        """The response that goes on with a run that waits."""
        service = self.serving.service
        call_ids = [*decisions, *(result.tool_call_id for result in results)]
        if not call_ids:
            raise MessageError("The last message is neither the user's, nor an answer to a call that is waiting.")
        run = waiting.run_of(call_ids)
        messages = [Message("tool", tuple(results))] if results else []
        self.permissions.check_messages("messages", messages)
        is_by_staff = any(waiting.waits[call_id][0].approver for call_id in call_ids)
        for decision in () if is_by_staff else decisions.values():
            self.permissions.check_decision("resumeData", decision)

        extras = Extras(results=messages, is_streamed=asked.is_streamed)
        if is_by_staff:  # Nothing of the approver's request reaches the customer's run, but the route's own guards.
            guards = {name: asked.options.get(name) for name in ("input_processors", "output_processors")}
            options = guards if any(guards.values()) else None
            extras = replace(extras, request_context=await self.resume_context(run), options=options)
        else:
            options = {name: value for name, value in asked.options.items() if name != "request_context"}
            extras = replace(
                extras, request_context=asked.plan.request_context, options=options, warnings=asked.plan.warnings
            )

        async def begin(attendance: Attendance) -> Handle:
            by = self.caller.resource if self.caller and self.caller is not ANONYMOUS else None
            held = None if is_by_staff else attendance
            return await service.answer(run, decisions, by=by, extras=extras, attendance=held, adapter=self.adapter)

        return RunResponse(self.serving, labels_of(run), await self._view_of(run, make_view, decisions), begin)

    async def follow(self, handle: Handle, make_view: MakeView) -> Response:
        """The response that shows a run which another request has begun."""
        view = await self._view_of(handle.run, make_view, {})
        return FollowingResponse(self.serving, labels_of(handle.run), view, handle)

    async def _view_of(self, run: RunRow, make_view: MakeView, decisions: Decisions) -> View:
        stored = await self.serving.service.store_of(run).stored(run)
        plan = self.adapter.plan_of(stored)
        state = decode_as(Paused, stored.texts.state).state if stored.texts.state else None
        pauses = parse_state(state).pauses if state else ()
        return make_view(plan, signer_for(self.permissions, plan, pauses, decisions))
