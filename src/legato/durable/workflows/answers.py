"""Storing an answer. Each suspension takes the first answer that arrives, and the same answer may arrive again."""

from __future__ import annotations

from contextlib import suppress

from legato.durable.engine import Database, Job
from legato.durable.records import encode
from legato.durable.workflows.host import read_progress
from legato.durable.workflows.records import UNSETTLED, answers_of, input_id_of, is_same_data, status_of
from legato.errors import ResumeError
from legato.run.contracts.pause import Approve, Deny, answer_value
from legato.workflows import Suspension
from legato.workflows.answers import check_answer, make_answer, open_waits
from legato.workflows.graph import Graph
from legato.workflows.progress import StepAnswer


def store_answer(database: Database, graph: Graph, job: Job, data: object, at: str | Suspension | None) -> Job:
    """Give the job with the answer among its inputs. Raises `ResumeError`, and then changes nothing. This blocks."""
    progress = read_progress(database, job)
    job = database.job(job.id) or job  # An answer is stored before its effects, so this has all that have had any.
    answers = answers_of(job)
    suspension_id = at.id if isinstance(at, Suspension) else at
    if isinstance(suspension_id, str) and suspension_id.strip() in answers:
        _check_repeat(graph, answers[suspension_id.strip()], data)
        return job
    # A caller that crashed after its answer had taken effect calls again, perhaps without `at`.
    is_going_on = status_of(job) in UNSETTLED or job.has_failed
    may_be_repeat = suspension_id is None and is_going_on and not open_waits(progress)
    if may_be_repeat and answers and _is_repeat(graph, list(answers.values())[-1], data):
        return job

    answer = check_answer(graph, progress, data, at)
    answered = database.add_input(job.id, input_id_of(answer.id), encode(answer))
    if answered is None:
        raise ResumeError("The run has been deleted.")
    _check_repeat(graph, answers_of(answered)[answer.id], data)  # Another caller may have been first.
    return answered


def _check_repeat(graph: Graph, stored: StepAnswer, data: object) -> None:
    if not _is_repeat(graph, stored, data):
        raise ResumeError(f"The suspension {stored.id!r} has been given a different answer already.")


def _is_repeat(graph: Graph, stored: StepAnswer, data: object) -> bool:
    if stored.verdict is None and isinstance(data, Approve | Deny):  # A question takes a decision as yes or no.
        data = answer_value(data)
    with suppress(ResumeError):
        return is_same_data(make_answer(graph, stored.id, data), stored)
    return False
