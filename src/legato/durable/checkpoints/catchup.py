"""After a crash, a replay makes the leg's events again. Its readers are to get each event once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from msgspec.structs import replace

from legato.loop.contracts.events import (
    ApprovalRequest,
    ChildEvent,
    MessageReceived,
    StepFinish,
    StepReset,
    StepStart,
)
from legato.models import ReasoningDelta, TextDelta, ToolCallDelta
from legato.workflows.events import AgentEvent

Path = tuple[str, ...]
Reply = tuple[Path, int]
_PIECES = (TextDelta, ReasoningDelta, ToolCallDelta)


class Catchup:
    """Passes on the events that the journal does not have yet.

    A reply that the journal has a part of is held back until it is whole. If it goes on from that part, readers get the
    rest. Otherwise they get a `StepReset`, and then the new reply.
    """

    def __init__(self, stored: Iterable[Any], put: Callable[[Any], bool]) -> None:
        self._put = put
        self._known: Counter[Hashable] = Counter()
        self._shown: dict[Reply, list[Any]] = defaultdict(list)
        self._held: dict[Path, list[Any]] = defaultdict(list)
        self._steps: dict[Path, int] = defaultdict(int)
        for event in stored:
            path, inner = self._follow(event)
            if isinstance(inner, _PIECES):
                self._shown[path, self._steps[path]].append(inner)
            elif isinstance(inner, StepReset):
                self._shown.pop((path, inner.number), None)
            else:
                self._known[_identity(path, inner)] += 1
        self._steps.clear()

    def put(self, event: Any) -> bool:
        """See `Sink`."""
        if not self._known:
            return self._put(event)
        path, inner = self._follow(event)
        reply = (path, self._steps[path])
        if isinstance(inner, _PIECES) and reply in self._shown:
            self._held[path].append(event)
            return False
        if held := self._held.pop(path, None):
            self._finish_reply(held, self._shown.pop(reply, []), reply[1], is_rejected=isinstance(inner, StepReset))
        identity = _identity(path, inner)
        if not isinstance(inner, _PIECES) and self._known[identity] > 0:
            self._known[identity] -= 1
            return False
        return self._put(event)

    def has(self, kind: str, key: str) -> bool:
        """Whether the journal has an event of this type for this step of a workflow."""
        return self._known[(), kind, key, None] > 0

    def _follow(self, event: Any) -> tuple[Path, Any]:
        path, inner = _unwrapped(event)
        if isinstance(inner, StepStart):
            self._steps[path] = inner.number
        return path, inner

    def _finish_reply(self, held: list[Any], shown: list[Any], step: int, *, is_rejected: bool) -> None:
        if is_rejected:
            return
        pieces = [_unwrapped(event)[1] for event in held]
        texts = {kind: (_joined(shown, kind), _joined(pieces, kind)) for kind in (ReasoningDelta, TextDelta)}
        has_other_calls = _call_ids(pieces) and not _call_ids(shown) <= _call_ids(pieces)
        if has_other_calls or not all(new.startswith(old) for old, new in texts.values()):
            for event in (_in_place_of(held[0], StepReset(step)), *held):
                self._put(event)
            return
        for kind, (old, new) in texts.items():
            if new != old:
                self._put(_in_place_of(held[0], kind(new[len(old) :])))


def _unwrapped(event: Any) -> tuple[Path, Any]:
    """An event, and the sub-agents' calls and the workflow's steps that it happened in."""
    path: Path = ()
    while isinstance(event, ChildEvent | AgentEvent):
        path += (event.tool_call_id if isinstance(event, ChildEvent) else event.key,)
        event = event.event
    return path, event


def _in_place_of(wrapped: Any, event: Any) -> Any:
    if isinstance(wrapped, ChildEvent | AgentEvent):
        return replace(wrapped, event=_in_place_of(wrapped.event, event))
    return event


def _identity(path: Path, event: Any) -> Hashable:
    """What an event has in common with its repeat. Durations and message ids may differ."""
    subject: Any = event
    if isinstance(event, StepFinish):
        subject = event.step
    elif isinstance(event, ApprovalRequest):
        subject = event.call
    elif isinstance(event, MessageReceived):
        return path, event.type, event.message.id, None
    name = next((getattr(subject, field) for field in ("key", "tool_call_id", "number") if hasattr(subject, field)), "")
    return path, event.type, name, getattr(event, "item", None)


def _joined(pieces: Iterable[Any], kind: type[TextDelta | ReasoningDelta]) -> str:
    return "".join(piece.text for piece in pieces if type(piece) is kind)


def _call_ids(pieces: Iterable[Any]) -> set[str]:
    return {piece.tool_call_id for piece in pieces if type(piece) is ToolCallDelta}
