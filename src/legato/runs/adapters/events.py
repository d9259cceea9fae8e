"""The events of agents and of workflows as JSON data, and back. Piece by piece, a reply's text is most of a journal."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from legato._json import jsonable, loads
from legato.errors import WorkflowError
from legato.loop.contracts.events import ChildEvent, Event, RunFinish
from legato.loop.contracts.result import Result
from legato.models import TextDelta
from legato.models.prices import cost_of
from legato.runs.journal import MAX_EVENT_DEPTH
from legato.workflows.events import AgentEvent, StepFinished, StepSuspended, WorkflowEvent

_CLASSES: dict[str, Any] = {kind.type: kind for kind in (*get_args(Event), *get_args(WorkflowEvent))}


def store_event(event: Any) -> Any:
    """What `dumps` can write of an event: the text of a text delta, and else its type and its fields."""
    if type(event) is TextDelta:
        return event.text
    match event:
        case ChildEvent() | AgentEvent():
            event = replace(event, event=store_event(event.event))
        case RunFinish():
            event = RunFinish(store_result(event.result))
        case StepFinished(error=WorkflowError() as error):
            event = replace(event, error=(error.message, error.path, error.error_type))
        case StepSuspended():
            event = replace(event, suspended=[suspension.to_dict() for suspension in event.suspended])
    return event.type, event


def load_event(stored: Any) -> Any:
    """The event again."""
    if type(stored) is str:
        return TextDelta(stored)
    kind, fields = _CLASSES[stored[0]], stored[1]
    if kind in (ChildEvent, AgentEvent):
        place = {**fields, "path": tuple(fields["path"])} if kind is AgentEvent else fields
        return kind(**{**place, "event": load_event(fields["event"])})
    if kind is StepFinished:
        error = fields["error"] and WorkflowError(fields["error"][0], tuple(fields["error"][1]), fields["error"][2])
        return StepFinished(**{**fields, "path": tuple(fields["path"]), "error": error})
    return msgspec.convert(fields, kind)


def load_events(texts: Iterable[str]) -> list[Any]:
    """The events in these values of `Batch.events`, without their times."""
    return [load_event(event) for text in texts for event in loads(text, MAX_EVENT_DEPTH)[1]]


def store_result(result: Result[Any]) -> Result[Any]:
    """A result that `dumps` can write. Each request keeps today's cost, since a reader may have other prices."""
    tripwire = result.tripwire and replace(result.tripwire, metadata=jsonable(result.tripwire.metadata))
    charges = [replace(charge, cost=cost_of(charge)) for charge in result.charges]
    return dataclasses.replace(result, object=jsonable(result.object), tripwire=tripwire, charges=charges)
