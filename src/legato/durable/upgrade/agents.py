"""An agent's chain of jobs as one run, with a leg for each job."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from legato._json import dumps, to_data
from legato.durable.adapters.agents import content_of
from legato.durable.adapters.contract import ENGINE_KEY
from legato.durable.adapters.requests import DurableRequest
from legato.durable.checkpoints.checkpointing import RETRY_KEY
from legato.durable.checkpoints.log import parse_record
from legato.durable.upgrade.records import ImportedLeg, ImportedRun, OldJob, OldRequest, OldResult
from legato.durable.upgrade.version_1 import checkpoints_of, upgrade_result
from legato.loop.config.request import Admission, result_ids
from legato.loop.contracts.events import ApprovalRequest, RunStart, StepFinish, StepStart
from legato.loop.contracts.result import Result
from legato.models import ReasoningDelta, TextDelta
from legato.runs.adapters.agent_job import StoredResult, question_of
from legato.runs.adapters.agent_requests import Paused
from legato.runs.adapters.contract import fingerprint_of
from legato.runs.adapters.decisions import load_decision, word_for
from legato.runs.info import RunStatus
from legato.runs.journal import Ending, Opening, StoredError
from legato.runs.store.rows import RunRow, Texts
from legato.runs.store.waits import StoredAnswer


def agent_run(chain: Sequence[OldJob]) -> ImportedRun:
    """The run of these jobs. A last job whose answer was refused left the run paused, and is dropped."""
    if len(chain) > 1 and chain[-1].failure and chain[-1].failure.get("is_refusal") and not chain[-1].was_cancelled:
        chain = chain[:-1]
    requests = [parse_record(OldRequest, job.request) for job in chain]
    first, last = requests[0], chain[-1]
    legs = [_leg(job, request, first.key) for job, request in zip(chain, requests, strict=True)]
    ending = legs[-1].ending
    status: RunStatus = ending.status if ending else "queued"
    if last.was_cancelled and status != "finished":
        status = "stopped"

    memory = first.options.get("memory", {}).get("dict", {})
    thread = memory.get("thread", first.options.get("thread_id"))
    thread = thread["dict"]["id"] if isinstance(thread, dict) else thread
    resource = first.resource or memory.get("resource", first.options.get("resource_id"))
    row = RunRow(
        key=first.key,
        id=first.run_id,
        name=first.agent,
        kind="agent",
        status=status,
        thread=str(thread) if thread and resource else None,
        resource=None if resource is None else str(resource),
        is_retryable=status == "failed",
        fingerprint=first.fingerprint,
    )
    request = DurableRequest(
        options=first.options,
        has_legacy_options=first.is_legacy,
        needs_context=first.needs_context,
        context=tuple(first.context),
        admission=first.admission,
        agent_path=first.agent_path,
        files=tuple(first.files),
    )
    state = _result(last.output, requests[-1]).state if status == "waiting" else requests[-1].state
    is_in_first_leg = len(chain) == 1 and status in ("queued", "failed") and not first.admission.tripwire
    texts = Texts(
        request=dumps(request),
        input=dumps(first.messages) if is_in_first_leg else None,
        state=dumps(Paused(state, [] if state else first.context)),
        message_ids=None,
    )
    checkpoints = _checkpoints(last, requests[-1]) if status in ("queued", "failed") else {}
    return ImportedRun(row=row, texts=texts, legs=legs, checkpoints=checkpoints)


def _checkpoints(job: OldJob, request: OldRequest) -> dict[str, Any]:
    """A retry began at the step `redo_from`, and went past the fatal errors that were stored before it."""
    redo_from = job.failure.get("redo_from") if job.failure else None
    steps = [step for step in job.steps if redo_from is None or step.number < redo_from]
    checkpoints = {ENGINE_KEY: request.key, **checkpoints_of(steps, request)}
    return {**checkpoints, RETRY_KEY: True} if job.failure or "retried_past" in job.attributes else checkpoints


def _leg(job: OldJob, request: OldRequest, run_key: str) -> ImportedLeg:
    leg = ImportedLeg(answers=_answers(request, run_key), opening=Opening(request.key, dict(request.decisions)))
    data = job.failure.get("result") if job.failure else job.output
    old = _result(data, request) if data else None
    stored = old and StoredResult(old.to_result(), old.object_text, bool(old.has_unknown_outcome))
    if stored:
        leg.events = list(_events(stored.result))
    if job.failure:
        leg.ending = Ending("failed", stored, parse_record(StoredError, job.failure))
    elif stored:
        leg.questions = [question_of(call) for call in stored.result.pending_tool_calls]
        leg.ending = Ending("waiting" if leg.questions else "finished", stored)
    return leg


def _result(data: Any, request: OldRequest) -> OldResult:
    old = parse_record(OldResult, data)
    return old if old.charges is not None else upgrade_result(old, request)


def _answers(request: OldRequest, run_key: str) -> dict[str, StoredAnswer]:
    answers = {id: StoredAnswer(word_for(load_decision(data)), data) for id, data in request.decisions.items()}
    answered_ids = result_ids(request.messages) if request.key != run_key else []
    for call_id in answered_ids:
        answers[call_id] = StoredAnswer("answered", {"result": None})
    if answered_ids:
        admission = to_data(Admission((), request.messages, request.agent_path))
        digest = fingerprint_of(content_of(request.messages))(run_key)
        answers[answered_ids[0]] = StoredAnswer("answered", {"result": admission, "digest": digest})
    return answers


def _events(result: Result[Any]) -> Iterator[Any]:
    """Earlier releases stored no events, so a reply's text comes in one piece."""
    yield RunStart(result.run_id)
    for step in result.steps:
        yield StepStart(step.number)
        if step.message.reasoning:
            yield ReasoningDelta(step.message.reasoning)
        if step.message.text:
            yield TextDelta(step.message.text)
        yield from (*step.tool_calls, *step.tool_results, StepFinish(step))
    yield from (ApprovalRequest(call) for call in result.pending_tool_calls if call.needs_approval)
