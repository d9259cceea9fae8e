"""Answering the AI SDK's `useChat`, on Legato's own routes and on the user's."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from starlette.responses import Response

from legato.errors import MessageError
from legato.loop.config.request import NewRun
from legato.memory.serving import ThreadAddress
from legato.messages import Message
from legato.runs.executor import Handle
from legato.runs.service import Service
from legato.runs.store.rows import RunRow
from legato.server.agents.served import Asked, MakeView, ServedAgent
from legato.server.agents.turns import last_message_run
from legato.server.agents.views import EventStream
from legato.server.protocols.ui_stream import UiStream
from legato.server.protocols.ui_transcript import UiMessage, approval_responses, parse_last_message, parse_transcript


class Post(NamedTuple):
    """What `useChat` says about the conversation."""

    transcript: Sequence[UiMessage]
    trigger: str | None
    message_id: str | None
    system: Sequence[Message] = ()
    shows_steps: bool = False

    def view(self, *, continues: bool) -> MakeView:
        """With `continues`, the run adds to the transcript's last message, which is then the assistant's."""
        return partial(EventStream, UiStream, continues=continues, shows_steps=self.shows_steps)


async def answer_post(agent: ServedAgent, asked: Asked, post: Post) -> Response:
    """The response to a new message, to an edit, or to answers for the calls that wait."""
    plan = asked.plan
    last = parse_last_message(post.transcript)
    if last[0].role == "user":
        if plan.uses_thread:
            is_edit, regenerates = post.message_id == last[0].id, post.trigger == "regenerate-message"
            ending = [*_reply_before_last(post.transcript), *last]
            run = await last_message_run(plan, ending, is_edit=is_edit, regenerates=regenerates)
        else:
            run = NewRun(plan, parse_transcript(post.transcript))
        return await agent.start(
            asked, replace(run, messages=[*post.system, *run.messages]), post.view(continues=False)
        )

    responses = approval_responses(post.transcript[-1])
    if not responses and not plan.uses_thread:  # The transcript has all that is needed, client tools' results too.
        run = NewRun(plan, [*post.system, *parse_transcript(post.transcript)])
        return await agent.start(asked, run, post.view(continues=True))

    waiting = await agent.pauses.find(plan, responses[0].run_id if responses else None)
    for response in responses:
        response.check_shown(waiting.call(response.call_id))
    decisions = {response.call_id: waiting.approval(response.call_id, response.approval) for response in responses}
    results = waiting.awaited([result for message in last for result in message.tool_results])
    return await agent.answer(asked, waiting, decisions, results, post.view(continues=True))


def _reply_before_last(transcript: Sequence[UiMessage]) -> list[Message]:
    """That reply may have the result of a client tool. Nothing else in it matters, so it may be unreadable."""
    try:
        return parse_transcript(transcript[-2:-1])
    except MessageError:
        return []


def current_run(runs: Sequence[RunRow]) -> RunRow | None:
    """Among a thread's runs, the run that is running, or else the first that is queued."""
    active = [run for run in runs if run.is_active]
    return next((run for run in active if run.status == "running"), next(iter(active), None))


async def resume_chat(agent: ServedAgent, address: ThreadAddress) -> Response:
    """The reply that is under way in a thread, from its beginning, or a 204."""
    service = agent.serving.service
    run = current_run(await service.in_thread(*address))
    if run is None:
        return Response(status_code=204)
    [info] = await service.describe([run])
    is_report = any(wait.approver for wait in info.answered)  # It may follow other turns, as a message of its own.
    handle = await service.current_leg(run) if is_report else Handle(run, leg_number=1, after=0)
    return await agent.follow(
        handle, partial(EventStream, UiStream, continues=False, shows_steps=False, has_all_legs=True)
    )


async def runs_to_stop(service: Service, address: ThreadAddress, named_id: str | None) -> list[RunRow]:
    """A thread's active runs. A decision of staff that waits for the thread is among them only if it is named."""
    active = [run for run in await service.in_thread(*address) if run.is_active]
    return [run for run in active if run.id == named_id or not await service.is_queued_by_staff(run)]


async def stop_chat(agent: ServedAgent, address: ThreadAddress, run_id: str | None) -> bool:
    """Stop a thread's runs that are under way, or only the run with this id. Gives whether there was one."""
    service = agent.serving.service
    runs = [run for run in await runs_to_stop(service, address, run_id) if run_id in (None, run.id)]
    stopped = [await service.stop(run) for run in reversed(runs)]  # Queued runs first, so that none of them begins.
    return any(stopped)
