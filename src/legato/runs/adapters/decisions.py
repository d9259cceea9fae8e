"""`Approve`, `Deny` and `Answer` as JSON data, and back."""

from __future__ import annotations

from typing import Any, Literal

from legato._json import jsonable
from legato.loop.contracts.pause import Answer, Approve, Decision, Deny

StoredDecision = bool | str | dict[str, Any] | None
"""True approves. A dict has the edited `args`, or the `answer`. Anything else denies, and is the reason."""


def store_decision(decision: Decision) -> StoredDecision:
    """A decision as JSON data."""
    if isinstance(decision, Deny):
        return decision.reason
    if isinstance(decision, Answer):
        return {"answer": jsonable(decision.value)}
    return True if decision.args is None else {"args": jsonable(dict(decision.args))}


def load_decision(stored: StoredDecision, by: str | None = None) -> Decision:
    """The decision again, as made by `by`."""
    if isinstance(stored, dict):
        return Answer(stored["answer"], by=by) if "answer" in stored else Approve(stored["args"], by=by)
    return Approve(by=by) if stored is True else Deny(stored or None)


def word_for(answer: object) -> Literal["approved", "denied", "answered"]:
    """What the record of a wait says of its answer."""
    if isinstance(answer, Approve):
        return "approved"
    return "denied" if isinstance(answer, Deny) else "answered"
