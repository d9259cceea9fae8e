"""Showing an agent's run: as one result, or as a stream in one of the formats."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from starlette.responses import Response

from legato.errors import StoreError
from legato.loop.config.plan import Plan
from legato.loop.contracts.events import Event, Handoff, RunFinish, RunStart
from legato.loop.contracts.result import Result
from legato.loop.parts.transcript import message_id
from legato.memory.serving import is_served
from legato.messages import Message
from legato.models import TextDelta, ToolCallDelta, Usage
from legato.runs.adapters.decisions import load_decision
from legato.runs.executor import Handle
from legato.runs.journal import Opening, Page
from legato.runs.service import Service
from legato.runs.store.rows import RunRow
from legato.server.access.receipts import Signer
from legato.server.protocols.encoder import Encoder, LegFacts
from legato.server.replies import Failure, Json
from legato.server.responses import BodyStream, RunFailed, View, pages_until_idle

EncodeResult = Callable[[LegFacts, Result[Any], Sequence[Message]], object]
"""Spells a whole result, given the conversation before it."""


def facts_of(run: RunRow, opening: Opening) -> LegFacts:
    """What an encoder may know of the leg with this opening."""
    return LegFacts(
        run_id=run.id,
        message_id=message_id(opening.key, 0),
        agent_name=run.name,
        decisions={call_id: load_decision(stored) for call_id, stored in opening.decisions.items()},
        keeps_requests=opening.keeps_requests,
        has_thread=opening.has_thread,
        may_reset_steps=opening.may_reset_steps,
    )


def result_in(page: Page, signer: Signer | None) -> tuple[Result[Any], Sequence[Message]]:
    """The result on a leg's last page and the conversation before it, as the client gets them. Raises `RunFailed`."""
    assert page.outcome
    if page.outcome.error:
        raise RunFailed(page.outcome.error, page.ending)
    earlier = page.ending.earlier if page.ending else []
    if signer is None:
        return page.outcome.result, earlier
    signed = signer.messages(earlier)
    return signer.result(page.outcome.result), signed


def without_steps(run: RunRow) -> Result[Any]:
    """The result to show of a run that has left none, as after a crash."""
    return Result(
        text="",
        object=None,
        finish_reason="error",
        steps=[],
        messages=[],
        pending_tool_calls=[],
        usage=Usage(),
        warnings=[],
        tripwire=None,
        used_fallback_value=False,
        run_id=run.id,
        state=None,
        agent_name=run.name,
        charges=[],
    )


class WholeResult(View):
    """One JSON reply."""

    stream_headers: Mapping[str, str] = {}

    def __init__(self, encode: EncodeResult, plan: Plan, signer: Signer | None) -> None:
        self._encode = encode
        self._signer = signer

    async def show(self, stream: BodyStream, service: Service, handle: Handle) -> Response:
        """See `View`."""
        opening = Opening()
        async for page in pages_until_idle(service, handle, is_one_leg=True):
            opening = page.opening or opening
        return Json(self._encode(facts_of(handle.run, opening), *result_in(page, self._signer)))


class EventStream(View):
    """The events of a leg, as they happen. With `has_all_legs`, later legs go on in the same stream."""

    def __init__(
        self,
        kind: type[Encoder],
        plan: Plan,
        signer: Signer | None,
        *,
        has_all_legs: bool = False,
        **settings: Any,
    ) -> None:
        self.stream_headers = kind.HEADERS
        self._make_encoder: Callable[..., Encoder] = kind
        self._settings = settings
        self._plan = plan
        self._signer = signer
        self._has_all_legs = has_all_legs
        self._encoder: Encoder | None = None
        self._opening = Opening()
        self._is_id_free: dict[str, bool] = {}
        self._so_far: Result[Any] | None = None
        self._run: RunRow | None = None

    async def show(self, stream: BodyStream, service: Service, handle: Handle) -> None:
        """See `View`. Nothing is sent until the run has passed its checks, so that a refusal has its own status."""
        self._run = handle.run
        has_more_than_opening = False
        async for page in pages_until_idle(service, handle, is_one_leg=not self._has_all_legs):
            is_later_leg = self._encoder is not None and page.opening is not None
            encoder = self._encoder_for(page.opening)
            for event in page.events:
                if type(event) is TextDelta:
                    stream.add(encoder.encode(event))
                elif not isinstance(event, RunFinish) and not (is_later_leg and isinstance(event, RunStart)):
                    stream.add(await self._encoded(encoder, event))
                has_more_than_opening = has_more_than_opening or not isinstance(event, RunStart | Handoff)
            if has_more_than_opening and (page.outcome is None or page.outcome.error):
                await stream.flush()
        assert page.outcome
        self._so_far = page.outcome.result
        stream.add(await self._finish(encoder, *result_in(page, self._signer)))

    def _encoder_for(self, opening: Opening | None) -> Encoder:
        assert self._run
        if opening:
            self._opening = opening
            self._is_id_free = dict.fromkeys(opening.given_call_ids, False)
        if self._encoder is None:
            self._encoder = self._make_encoder(facts_of(self._run, self._opening), **self._settings)
        elif opening:
            self._encoder.go_on(facts_of(self._run, opening))
        return self._encoder

    async def _encoded(self, encoder: Encoder, event: Event) -> str:
        if type(event) is ToolCallDelta and not await self._keeps_its_id(event.tool_call_id):
            return ""
        return encoder.encode(self._signer.event(event) if self._signer else event)

    async def _finish(self, encoder: Encoder, result: Result[Any], earlier: Sequence[Message]) -> str:
        return encoder.finish(result, earlier)

    async def _keeps_its_id(self, call_id: str) -> bool:
        """Some providers repeat ids. The run then renames the call, so its pieces would belong to no call."""
        if call_id not in self._is_id_free:
            self._is_id_free[call_id] = await self._is_new_to_the_thread(call_id)
        return self._is_id_free[call_id]

    async def _is_new_to_the_thread(self, call_id: str) -> bool:
        plan = self._plan
        if plan.thread is None or not is_served(plan.memory):
            return True
        try:
            return not await plan.memory.served.has_other_call(
                plan.thread.thread, call_id, resource=plan.thread.resource, run_key=self._opening.key
            )
        except StoreError:
            return False

    def ending_after(self, failure: Failure) -> str:
        """See `View`."""
        if self._run is None:
            return ""
        encoder, result = self._encoder_for(None), self._so_far or without_steps(self._run)
        return encoder.abort(result) if failure.is_abort else encoder.fail(failure.message, result)
