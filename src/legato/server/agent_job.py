"""An agent's run as the work behind a response."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from starlette.responses import Response

from legato.agent.runner import Runner
from legato.errors import MessageError, StoreError
from legato.loop.config.request import ResumedRun, RunRequest
from legato.loop.contracts.events import Handoff, RunFinish, RunStart
from legato.loop.contracts.result import Result
from legato.loop.stream import RunningStream
from legato.memory.serving import is_served
from legato.messages import Message
from legato.models import ToolCallDelta
from legato.server.access.permissions import Permissions
from legato.server.access.vetting import signer_for
from legato.server.jobs import BodyStream, Job
from legato.server.logs import RunLabels
from legato.server.pauses import HeldPause, OwnPauses
from legato.server.protocols.encoder import Encoder, RunInfo
from legato.server.replies import Json

EncodeResult = Callable[[RunInfo, Result[Any], Sequence[Message]], object]
"""Spells a whole result, given the conversation before it."""


class AgentJob(Job):
    """What a streamed run and a whole run have in common. `held` is the pause that the run goes on from."""

    def __init__(
        self, runner: Runner, request: RunRequest, pauses: OwnPauses, held: HeldPause | None, permissions: Permissions
    ) -> None:
        plan = request.plan
        self._execution = runner.prepare(request)
        self._pauses = pauses
        self._held = held
        self._signer = signer_for(permissions, request)
        self._info = RunInfo(
            run_id=self._execution.run_id,
            message_id=self._execution.first_message_id,
            agent_name=plan.agent_name,
            decisions=request.decisions if isinstance(request, ResumedRun) else {},
            keeps_requests=plan.keep_requests,
            has_thread=plan.uses_thread,
            may_reset_steps=plan.output is not None and plan.output.repair_attempts > 0,
        )
        self.labels = RunLabels(
            run_id=self._execution.run_id,
            agent=plan.agent_name,
            thread=plan.thread.thread if plan.thread else None,
            resource=plan.thread.resource if plan.thread else plan.resource,
        )

    @property
    def had_effects(self) -> bool:
        """See `Job`."""
        return self._execution.had_effects

    async def run(self, stream: BodyStream) -> Response | None:
        """See `Job`. A held pause is answered once, unless the run ends before it has come to the pause's calls."""
        if self._held is None:
            return await self._answer_unless_overtaken(stream)
        self._pauses.claim(self._held)
        try:
            return await self._answer(stream)
        except BaseException:
            if not self.had_effects:
                self._pauses.give_back(self._held)
            raise

    async def _answer_unless_overtaken(self, stream: BodyStream) -> Response | None:
        """Another request may answer a thread's call after this one found it waiting. This answer is then late."""
        try:
            return await self._answer(stream)
        except MessageError:
            if self._info.decisions and not self.had_effects:
                paused = await self._pauses.find(self._execution.plan, run_id=None)
                paused.check_waiting(self._info.decisions)
            raise

    @abstractmethod
    async def _answer(self, stream: BodyStream) -> Response | None: ...

    def _ending(self, result: Result[Any]) -> tuple[Result[Any], Sequence[Message]]:
        """The result and the conversation before it, as the client gets them."""
        earlier = self._earlier_messages()
        if self._signer is None:
            return result, earlier
        earlier = self._signer.messages(earlier)
        return self._signer.result(result), earlier

    def _earlier_messages(self) -> Sequence[Message]:
        """Without a thread, the client keeps the conversation. It gets the guarded text, and none of `context`."""
        plan = self._execution.plan
        if plan.uses_thread:
            return []
        context_ids = {message.id for message in plan.context}  # By id, since a guard may have edited the text.
        return [message for message in self._execution.opening if message.id not in context_ids]


class WholeRun(AgentJob):
    """A run whose result is sent as one JSON reply."""

    def __init__(
        self,
        runner: Runner,
        request: RunRequest,
        pauses: OwnPauses,
        held: HeldPause | None,
        permissions: Permissions,
        encode: EncodeResult,
    ) -> None:
        super().__init__(runner, request, pauses, held, permissions)
        self._encode = encode

    async def _answer(self, stream: BodyStream) -> Response:
        result = await self._execution.run()
        self._pauses.hold(result)
        return Json(self._encode(self._info, *self._ending(result)))

    def ending_after(self, message: str) -> str:
        """See `Job`. This job starts no stream."""
        return ""


class StreamedRun(AgentJob):
    """A run whose events are sent as they happen."""

    def __init__(
        self,
        runner: Runner,
        request: RunRequest,
        pauses: OwnPauses,
        held: HeldPause | None,
        permissions: Permissions,
        make_encoder: Callable[[RunInfo], Encoder],
    ) -> None:
        super().__init__(runner, request, pauses, held, permissions)
        self._encoder = make_encoder(self._info)
        self.stream_headers = self._encoder.HEADERS
        given = [*request.plan.context, *request.messages]
        self._is_id_free = {call.tool_call_id: False for message in given for call in message.tool_calls}

    async def _answer(self, stream: BodyStream) -> None:
        encoder = self._encoder
        async with RunningStream(self._execution) as running:
            events = running.buffer.events
            while await running.wait_for_events():
                event = events.popleft()
                if isinstance(event, RunFinish):
                    self._pauses.hold(event.result)
                    stream.add(encoder.finish(*self._ending(event.result)))
                    continue
                if type(event) is not ToolCallDelta or await self._keeps_its_id(event.tool_call_id):
                    stream.add(encoder.encode(self._signer.event(event) if self._signer else event))
                # Until the run has passed its checks nothing is sent, so that a refusal can have its own status.
                is_opening = not stream.has_started and isinstance(event, RunStart | Handoff)
                if not events and not is_opening:  # One write for each burst of events.
                    await stream.flush()

    async def _keeps_its_id(self, call_id: str) -> bool:
        """Some providers repeat ids. The run then renames the call, so its pieces would belong to no call."""
        if call_id not in self._is_id_free:
            self._is_id_free[call_id] = await self._is_new_to_the_thread(call_id)
        return self._is_id_free[call_id]

    async def _is_new_to_the_thread(self, call_id: str) -> bool:
        plan = self._execution.plan
        if plan.thread is None or not is_served(plan.memory):
            return True
        try:
            return not await plan.memory.served.has_other_call(
                plan.thread.thread, call_id, resource=plan.thread.resource, run_key=self._execution.key
            )
        except StoreError:
            return False

    def ending_after(self, message: str) -> str:
        """See `Job`."""
        return self._encoder.fail(message, self._execution.result_so_far("error"))
