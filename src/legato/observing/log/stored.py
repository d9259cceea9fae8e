"""The JSON that the log stores for a run, and how a record is read from it. The tables' version covers this format."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from legato.models import Usage
from legato.observing.log.records import Feedback, LoggedError, LoggedScore, RunRecord, Span
from legato.observing.log.status import CUT_SHORT, Status

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
KEY_PREFIX = "record-"
"""Stands before the key that users see. A run's own key is also its id by default, which its later parts may share."""

WITHHELD_WARNING = "The text of this warning is withheld."

Reference = int | list[list[int]] | None
"""An index in `Details.values`, or the `[start, stop]` ranges of `Details.messages` that make up a prompt."""


class PricedCharge(Struct, frozen=True, array_like=True):
    """One request, and what it cost."""

    model: str
    usage: Usage
    cost: Decimal | None


class Summary(Struct, omit_defaults=True):
    """What a list of runs shows of a run. Times are microseconds since the epoch."""

    key: str
    run_id: str
    kind: str
    agent: str
    answered_by: str
    started_at: int
    ended_at: int
    finish_reason: str
    thread: str | None = None
    resource: str | None = None
    tenant: str | None = None
    continued_run_id: str | None = None
    has_gone_on: bool = True
    """False for a resumed run that failed before it did anything, which leaves the earlier run waiting."""
    is_durable: bool = False
    is_evaluation: bool = False
    error: LoggedError | None = None
    tripwire: dict[str, Any] | None = None
    warnings: list[str] = []
    charges: list[PricedCharge] = []


class StoredSpan(Struct, omit_defaults=True):
    """A span, whose text is in `Details`."""

    kind: str
    name: str
    started_at: int | None = None
    ended_at: int | None = None
    status: str = "ok"
    error: LoggedError | None = None
    input: Reference = None
    output: Reference = None
    request: Reference = None
    is_withheld: bool = False
    attributes: dict[str, Any] = {}
    charges: list[int] = []
    """Indexes in `Summary.charges` of the span's own requests, without those of the spans inside it."""
    spans: list[StoredSpan] = []


class Details(Struct):
    """A run's tree. Each message is in `messages` once, however many prompts had it."""

    root: StoredSpan
    messages: list[Any]
    values: list[Any]

    def look_up(self, reference: Reference) -> Any:
        """The value or the messages that a span refers to."""
        if reference is None:
            return None
        if isinstance(reference, int):
            return self.values[reference]
        messages = []
        for start, stop in reference:
            messages += self.messages[start:stop]
        return messages


def as_microseconds(moment: datetime) -> int:
    """A time as the log stores it. The time must have a zone."""
    return (moment - _EPOCH) // MICROSECOND


def as_datetime(microseconds: int) -> datetime:
    """A stored time, in UTC."""
    return _EPOCH + microseconds * MICROSECOND


def charges_by_model(charges: Sequence[PricedCharge]) -> dict[str, list[PricedCharge]]:
    """The charges of each model."""
    by_model: dict[str, list[PricedCharge]] = {}
    for charge in charges:
        by_model.setdefault(charge.model, []).append(charge)
    return by_model


def sum_usage(charges: Sequence[PricedCharge]) -> Usage:
    """The tokens of the charges, without `by_model`."""
    return sum((charge.usage for charge in charges), Usage())


def sum_cost(charges: Sequence[PricedCharge]) -> Decimal | None:
    """The cost by the rule of `Result.cost`: a request without tokens needs a price only if no request has tokens."""
    with_tokens = [charge for charge in charges if charge.usage.total_tokens]
    total = Decimal(0)
    for charge in with_tokens or charges:
        if charge.cost is None:
            return None
        total += charge.cost
    return total


def read_record(
    summary: Summary, status: Status, details: Details | None, scores: list[LoggedScore], feedback: list[Feedback]
) -> RunRecord:
    """The record of a run. Without `details` it has no input, output or spans."""
    has_ended = summary.finish_reason != "running"
    # A run that lost its process may have made requests that were never written.
    is_cost_known = status == "running" or (has_ended and status not in CUT_SHORT)
    record = RunRecord(
        run_id=summary.run_id,
        key=KEY_PREFIX + summary.key,
        kind=summary.kind,
        agent=summary.agent,
        answered_by=summary.answered_by,
        thread=summary.thread,
        resource=summary.resource,
        tenant=summary.tenant,
        continued_run_id=summary.continued_run_id,
        started_at=as_datetime(summary.started_at),
        ended_at=as_datetime(summary.ended_at),
        status=status,
        finish_reason=summary.finish_reason if has_ended else status,
        error=summary.error,
        tripwire=summary.tripwire,
        usage=_usage_with_models(summary.charges),
        cost=sum_cost(summary.charges) if is_cost_known else None,
        warnings=summary.warnings,
        scores=scores,
        feedback=feedback,
        is_evaluation=summary.is_evaluation,
    )
    if details is None:
        return record
    root, _ = _read_span(details.root, details, summary.charges)
    return replace(record, input=root.input, output=root.output, spans=root.spans)


def _read_span(
    stored: StoredSpan, details: Details, run_charges: list[PricedCharge]
) -> tuple[Span, list[PricedCharge]]:
    """The span, and the charges made in it at any depth."""
    charges = [run_charges[index] for index in stored.charges]
    children = []
    for stored_child in stored.spans:
        child, child_charges = _read_span(stored_child, details, run_charges)
        children.append(child)
        charges += child_charges
    span = Span(
        kind=stored.kind,
        name=stored.name,
        started_at=None if stored.started_at is None else as_datetime(stored.started_at),
        ended_at=None if stored.ended_at is None else as_datetime(stored.ended_at),
        status=stored.status,
        error=stored.error,
        input=details.look_up(stored.input),
        output=details.look_up(stored.output),
        request=details.look_up(stored.request),
        is_withheld=stored.is_withheld,
        attributes=stored.attributes,
        usage=_usage_with_models(charges),
        cost=sum_cost(charges),
        spans=children,
    )
    return span, charges


def _usage_with_models(charges: Sequence[PricedCharge]) -> Usage:
    by_model = {model: sum_usage(own) for model, own in charges_by_model(charges).items()}
    return replace(sum_usage(charges), by_model=by_model)
