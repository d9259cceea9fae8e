"""Storing an answer. Each suspension takes the first answer that arrives, and the same answer may arrive again."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from legato.durable.engine import Database, Job
from legato.durable.records import encode
from legato.durable.workflows.host import read_progress
from legato.durable.workflows.records import (
    UNSETTLED,
    answers_of,
    input_id_of,
    is_same_data,
    position_of,
    refusal_at,
    status_of,
)
from legato.errors import ResumeError
from legato.loop.contracts.pause import Approve, Deny, answer_value
from legato.workflows import Suspension
from legato.workflows.execution.answers import check_answer, invalid_answer, make_answer, open_waits
from legato.workflows.graph.nodes import Graph
from legato.workflows.records.progress import StepAnswer


class StoredAnswer(NamedTuple):
    """A job, and the suspension whose answer is now among the job's inputs."""

    job: Job
    suspension_id: str

    def raise_if_refused(self, later: Job) -> None:
        """A guard or a sub-agent can refuse an answer only when the run goes on. The suspension then waits again."""
        reason = refusal_at(later, position_of(self.job, self.suspension_id))
        if reason is not None:
            raise invalid_answer(self.suspension_id, reason)


def store_answer(database: Database, graph: Graph, job: Job, data: object, at: str | Suspension | None) -> StoredAnswer:
    """Put an answer among the job's inputs. Raises `ResumeError`, and then changes nothing. This blocks."""
    progress = read_progress(database, job)
    job = database.job(job.id) or job  # An answer is stored before its effects, so this has all that have had any.
    answers = answers_of(job)
    suspension_id = at.id if isinstance(at, Suspension) else at
    if isinstance(suspension_id, str) and suspension_id.strip() in answers:
        _check_repeat(graph, answers[suspension_id.strip()], data)
        return StoredAnswer(job, suspension_id.strip())
    # A caller that crashed after its answer had taken effect calls again, perhaps without `at`.
    is_going_on = status_of(job) in UNSETTLED or job.has_failed
    may_be_repeat = suspension_id is None and is_going_on and not open_waits(progress)
    if may_be_repeat and answers and _is_repeat(graph, list(answers.values())[-1], data):
        return StoredAnswer(job, list(answers)[-1])

    answer = check_answer(graph, progress, data, at)
    answered = database.add_input(job.id, input_id_of(answer.id), encode(answer))
    if answered is None:
        raise ResumeError("The run has been deleted.")
    _check_repeat(graph, answers_of(answered)[answer.id], data)  # Another caller may have been first.
    return StoredAnswer(answered, answer.id)


def _check_repeat(graph: Graph, stored: StepAnswer, data: object) -> None:
    if not _is_repeat(graph, stored, data):
        raise ResumeError(f"The suspension {stored.id!r} has been given a different answer already.")


def _is_repeat(graph: Graph, stored: StepAnswer, data: object) -> bool:
    if stored.verdict is None and isinstance(data, Approve | Deny):  # A question takes a decision as yes or no.
        data = answer_value(data)
    with suppress(ResumeError):
        return is_same_data(make_answer(graph, stored.id, data), stored)
    return False
