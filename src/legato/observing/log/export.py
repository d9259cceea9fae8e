"""Logged runs as cases for an evaluation."""

from __future__ import annotations

from typing import Any

from legato.observing.log.records import RunRecord


def case_fields(record: RunRecord, *, expects_answer: bool) -> dict[str, Any] | None:
    """The arguments of a `legato.evals.Case` that asks what this run was asked.

    None for a workflow, for a run that only resumed another run, and for a run whose input was not kept.
    """
    if record.kind != "agent" or record.continued_run_id or not record.input:
        return None
    conversation = _conversation_of(record)
    has_answer = record.finish_reason == "stop" and bool(record.output)
    return {
        "input": _as_plain_text(conversation) or conversation,
        "expected": record.output if expects_answer and has_answer else None,
        "id": record.run_id,
        "resource": record.resource,
        "metadata": {"agent": record.agent, "finish_reason": record.finish_reason, "logged_answer": record.output},
    }


def _conversation_of(record: RunRecord) -> list[dict[str, Any]]:
    """The first prompt has the thread's history too, without which a follow-up question makes no sense."""
    messages = record.input
    attempts = [span for span in record.spans if span.kind == "model"]
    if attempts and attempts[0].input:
        messages = attempts[0].input
    return [message for message in messages if message["role"] != "system"]


def _as_plain_text(conversation: list[dict[str, Any]]) -> str | None:
    match conversation:
        case [{"role": "user", "parts": [{"type": "text", "text": str(text)}]}]:
            return text
    return None
