"""What a chat client's transcript means for its thread: which messages are new, and which stored ones they replace.

Nothing is deleted here. The thread changes only with the run's first save, so a refused edit changes nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from legato.errors import MessageError
from legato.loop.config.plan import Plan
from legato.loop.config.request import NewRun
from legato.memory.serving import is_served
from legato.messages import File, Message


async def last_message_run(plan: Plan, transcript: Sequence[Message], *, is_edit: bool, regenerates: bool) -> NewRun:
    """The run for a client that says what it has done with its last message, which is the user's."""
    question = transcript[-1]
    if not plan.thread or not is_served(plan.memory):
        return NewRun(plan, [question])
    superseded: list[Message] = []
    if is_edit or regenerates:
        superseded = await plan.memory.served.messages_from(
            plan.thread.thread, question.id, resource=plan.thread.resource
        )
    if regenerates:
        superseded = _after_finished_tools(superseded[1:])
    return await _run(plan, transcript, [question], superseded)


async def whole_transcript_run(plan: Plan, transcript: Sequence[Message]) -> NewRun:
    """The run for a client that only sends the conversation as it should be, ending with a message of the user's.

    Clients give replies ids of their own, so the user's messages are what ties the transcript to the thread.
    """
    if not transcript or transcript[-1].role != "user":
        raise MessageError("The last message is empty.")
    last_reply = max((at for at, message in enumerate(transcript) if message.role != "user"), default=-1)
    if not plan.thread or not is_served(plan.memory):
        return NewRun(plan, transcript[last_reply + 1 :])
    stored = await plan.memory.messages(plan.thread.thread, resource=plan.thread.resource)
    if not stored:
        return NewRun(plan, transcript)

    places = {message.id: place for place, message in enumerate(stored) if message.role == "user"}
    known = [at for at, message in enumerate(transcript) if message.role == "user" and message.id in places]
    if not known:
        return await _run(plan, transcript, transcript[last_reply + 1 :], [])

    # A guard may have changed what was stored. Then only a message that lacks a reply can count as edited.
    may_differ = bool(plan.pipeline.process_input or plan.handoffs)
    for at in known:
        place = places[transcript[at].id]
        if (at > last_reply or not may_differ) and _content(transcript[at]) != _content(stored[place]):
            return await _run(plan, transcript, transcript[at:], stored[place:])

    latest = known[-1]
    following = stored[places[transcript[latest].id] + 1 :]
    superseded = _after_replies(following) if last_reply > latest else _after_finished_tools(following)
    new = transcript[max(latest, last_reply) + 1 :]
    return await _run(plan, transcript, new or [transcript[latest]], superseded)


async def _run(
    plan: Plan, transcript: Sequence[Message], new: Sequence[Message], superseded: Sequence[Message]
) -> NewRun:
    """The run for `new`. A client may have run a tool and then sent a message, so its results go in first."""
    assert plan.thread
    assert is_served(plan.memory)
    new_ids = {message.id for message in new}
    results = [result for message in transcript if message.id not in new_ids for result in message.tool_results]
    if results:
        pending = await plan.memory.pending_tool_calls(plan.thread.thread, resource=plan.thread.resource)
        awaited_ids = {call.tool_call_id for call in pending if not call.needs_approval}
        awaited_ids -= {call.tool_call_id for message in superseded for call in message.tool_calls}
        results = [result for result in results if result.tool_call_id in awaited_ids]
    answers = [Message("tool", tuple(results))] if results else []
    thread = replace(plan.thread, replaces=tuple(message.id for message in superseded))
    return NewRun(replace(plan, thread=thread), [*answers, *new])


def _content(message: Message) -> tuple[str, list[str]]:
    return message.text, [part.as_url for part in message.parts if isinstance(part, File)]


def _after_replies(following: list[Message]) -> list[Message]:
    """The later turns."""
    for count, message in enumerate(following):
        if message.role == "user":
            return following[count:]
    return []


def _after_finished_tools(following: list[Message]) -> list[Message]:
    """Regenerating is also how a client retries. So the turn's finished tools stay, and do not run again."""
    kept = 0
    for count, message in enumerate(following, start=1):
        if message.role == "user":
            break
        if message.role == "tool":
            kept = count
    return following[kept:]
