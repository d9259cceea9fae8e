"""Checking an answer before it reaches a run. A refused answer changes nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from legato._json import jsonable
from legato.errors import ResumeError, ToolError
from legato.loop.contracts.pause import Answer, Approve, Deny, answer_value
from legato.workflows.actions.action import Action
from legato.workflows.graph.changes import check_fit
from legato.workflows.graph.nodes import Graph
from legato.workflows.records.keys import key_of_suspension, path_of
from legato.workflows.records.progress import Progress, StepAnswer, Wait
from legato.workflows.values.value import store
from legato.workflows.values.value_types import ANY, value_type

_MAX_LISTED = 10


def check_answers(graph: Graph, progress: Progress, given: Sequence[tuple[object, object]]) -> list[StepAnswer]:
    """Check several answers, each of which is a suspension's id and the data."""
    check_fit(graph, progress)
    waits = open_waits(progress)
    if not waits:
        standing = "was cancelled" if progress.is_cancelled else "is not suspended"
        raise ResumeError(f"The run {progress.start.run_id!r} {standing}, so it cannot be resumed.")
    return [_answer_to(graph, _find_wait(waits, at), data) for at, data in given]


def open_waits(progress: Progress) -> dict[str, Wait]:
    """The waits that can be answered, by id. A cancel or a failure in another arm leaves none."""
    records = progress.records.values()
    if progress.is_cancelled or any(record.status == "failed" for record in records):
        return {}
    return {wait.id: wait for record in records if record.status == "suspended" for wait in record.waits}


def make_answer(graph: Graph, suspension_id: str, data: object) -> StepAnswer:
    """The stored form of an answer, to compare it with an answer that was given earlier. Raises `ResumeError`."""
    key = key_of_suspension(suspension_id)
    try:
        step = graph.step_at(key)
    except ValueError:
        step = None
    if step is None:
        raise ResumeError(f"The workflow {graph.id!r} has no suspension {suspension_id!r}.")
    try:
        if isinstance(data, Approve):
            arguments = None if data.args is None else jsonable(dict(data.args))
            return StepAnswer(suspension_id, store(arguments), "approve", data.by)
        if isinstance(data, Deny):
            return StepAnswer(suspension_id, store(data.reason), "deny")
        answer = data if isinstance(data, Answer) else Answer(data)
        value = (step.resume_type or ANY).validate(answer.value, strict=True)
        return StepAnswer(suspension_id, store(value), by=answer.by)
    except ValueError as error:
        raise invalid_answer(suspension_id, error) from None


def _find_wait(waits: Mapping[str, Wait], at: Any) -> Wait:
    wanted = getattr(at, "id", at)
    if wanted is None and len(waits) == 1:
        return next(iter(waits.values()))
    if isinstance(wanted, str) and wanted.strip() in waits:
        return waits[wanted.strip()]
    listed = ", ".join(repr(identifier) for identifier in list(waits)[:_MAX_LISTED])
    if len(waits) > _MAX_LISTED:
        listed += f" and {len(waits) - _MAX_LISTED} more"
    if wanted is None:
        raise ResumeError(f"{len(waits)} steps are suspended, so say which one is answered. Pass at= one of: {listed}.")
    raise ResumeError(f"Nothing is suspended at {wanted!r}. It may be answered already. These ids wait: {listed}.")


def _answer_to(graph: Graph, wait: Wait, data: object) -> StepAnswer:
    is_decision = isinstance(data, Approve | Deny)
    if wait.kind != "question" and not is_decision:
        raise invalid_answer(wait.id, "it takes Approve() or Deny()")
    is_agents_question = wait.kind == "question" and wait.call_id is not None
    if is_agents_question and isinstance(data, Deny):
        return make_answer(graph, wait.id, data)
    if wait.kind == "question" and isinstance(data, Approve | Deny):
        data = Answer(answer_value(data), by=data.by if isinstance(data, Approve) else None)
    answer = make_answer(graph, wait.id, data)
    try:
        if is_agents_question and wait.answer_schema:
            value_type(wait.answer_schema).validate(answer.value.load())
        elif answer.verdict == "approve" and answer.value.data is not None:
            _check_edited_arguments(graph, wait, answer.value.data)
    except (ValueError, ToolError) as error:
        raise invalid_answer(wait.id, error) from None
    return answer


def _check_edited_arguments(graph: Graph, wait: Wait, arguments: dict[str, Any]) -> None:
    if wait.kind == "interrupted":
        raise ValueError("an interrupted step runs again as it was, so Approve() takes no args")
    step = graph.step_at(key_of_suspension(wait.id))
    if step and step.asks_before_it_runs:
        raise ValueError("the step runs with its input as it is, so Approve() takes no args")
    if step and isinstance(step.body, Action):
        step.body.check_edited_arguments(wait, arguments)


def invalid_answer(suspension_id: str, reason: object) -> ResumeError:
    """The error for an answer that its step does not take."""
    path = ".".join(path_of(key_of_suspension(suspension_id)))
    return ResumeError(f"Invalid resume data for the step {path!r}: {reason}")
