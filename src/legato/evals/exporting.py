"""Logged runs as cases for an evaluation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any, Unpack

from legato.evals.cases import Case
from legato.evals.replay import RecordedCall
from legato.memory.recall.prompt import is_recall_prompt
from legato.observing.log.filters import Filters
from legato.runlog import RunLog, RunRecord, Span


async def cases_from_log(
    log: RunLog, *, limit: int = 1000, expect_answers: bool = False, **filters: Unpack[Filters]
) -> list[Case]:
    """A case for each of the newest runs that meet the filters of `RunLog.runs`.

    A case asks what the run was asked, for the same owner, and has the results of the run's tool calls to replay.
    With `expect_answers`, the logged answer is the expected one, unless the run has feedback of 0 or less.
    Workflows, and runs whose input was not kept, give no case.
    """
    return await cases_of(log, await log.runs(limit=limit, **filters), expect_answers=expect_answers)


async def cases_of(log: RunLog, records: Iterable[RunRecord], *, expect_answers: bool) -> list[Case]:
    """The cases of these records. A run that paused and the runs that resumed it are one case."""
    cases = []
    seen: set[str] = set()
    for record in records:
        if record.kind != "agent" or record.key in seen:
            continue
        parts = await _parts_of_the_turn(log, record)
        seen.update(part.key for part in parts)
        if _has_question(parts[0]):
            cases.append(_case_of(parts, record.run_id, expects_answer=expect_answers))
    return cases


async def _parts_of_the_turn(log: RunLog, record: RunRecord) -> list[RunRecord]:
    parts = [record]
    while parts[0].continued_run_id and not _has_question(parts[0]):
        earlier = await log.runs(run_id=parts[0].continued_run_id, agent=record.agent, before=parts[0], limit=1)
        if not earlier or earlier[0].resource != record.resource:
            break
        parts.insert(0, earlier[0])
    while parts[-1].next_key:
        later = await log.run(parts[-1].next_key)
        if later is None or _has_question(later):  # A new message ends a wait too, but begins another turn.
            break
        parts.append(later)
    return parts


def _has_question(record: RunRecord) -> bool:
    """False for a run that only resumed another, and for a run whose input was not kept."""
    return any(message["role"] == "user" for message in record.input or ())


def _case_of(parts: Sequence[RunRecord], run_id: str, *, expects_answer: bool) -> Case:
    first, last = parts[0], parts[-1]
    conversation = _conversation_of(first)
    feedback = [each for part in parts for each in part.feedback]
    metadata: dict[str, Any] = {"agent": first.agent, "finish_reason": last.finish_reason, "logged_answer": last.output}
    if feedback:
        metadata["feedback"] = [{"name": each.name, "value": each.value, "comment": each.comment} for each in feedback]
    if comments := [each.comment for each in feedback if each.comment]:
        metadata["comment"] = "\n".join(comments)
    was_disliked = any(not isinstance(each.value, str) and each.value <= 0 for each in feedback)
    has_good_answer = last.finish_reason == "stop" and bool(last.output) and not was_disliked
    return Case(
        _as_plain_text(conversation) or conversation,
        last.output if expects_answer and has_good_answer else None,
        id=run_id,
        resource=first.resource,
        tenant=first.tenant,
        recorded_calls=[call for part in parts for call in _recorded_calls(part.spans)],
        metadata=metadata,
    )


def _conversation_of(record: RunRecord) -> list[dict[str, Any]]:
    """The first prompt has the thread's history too, without which a follow-up question makes no sense."""
    attempts = [span for span in record.spans if span.kind == "model"]
    prompt = attempts[0].input if attempts and attempts[0].input else record.input
    # The input ends with what the user sent while the run was under way, which the first prompt lacks.
    corrections = list(takewhile(lambda message: message not in prompt, reversed(record.input[1:])))[::-1]
    # What memory recalled quotes old answers, which a new prompt would copy.
    return [
        message
        for message in [*prompt, *corrections]
        if message["role"] != "system" and not is_recall_prompt(_as_plain_text([message]) or "")
    ]


def _recorded_calls(spans: Iterable[Span]) -> Iterator[RecordedCall]:
    for span in spans:
        if span.kind != "tool":
            continue
        agents = [inner for inner in span.spans if inner.kind == "agent"]
        inner_calls = [inner for agent in agents for inner in agent.spans if inner.kind == "tool"]
        if agents and span.attributes.get("runs_child") and all(call.input is not None for call in inner_calls):
            yield RecordedCall(span.name, is_agent=True)
            yield from _recorded_calls(inner_calls)
        elif span.status in ("ok", "error") and isinstance(span.input, dict) and not _was_skipped(span):
            yield RecordedCall(span.name, span.input, span.output, is_error=span.status == "error")


def _was_skipped(call: Span) -> bool:
    """The result of such a call is a person's or a hook's decision, and not what the tool gave."""
    return call.attributes.get("outcome") in ("denied", "not-run")


def _as_plain_text(conversation: list[dict[str, Any]]) -> str | None:
    match conversation:
        case [{"role": "user", "parts": [{"type": "text", "text": str(text)}]}]:
            return text
    return None
