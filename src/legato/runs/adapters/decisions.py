"""`Approve`, `Deny` and `Answer` as JSON data, and back."""

from __future__ import annotations

from typing import Any, Literal

from legato._json import jsonable
from legato.loop.contracts.pause import Answer, Approve, Decision, Deny
from legato.runs.store.waits import Remarks, StoredAnswer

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


def stored_answer(answer: object, data: Any) -> StoredAnswer:
    """What the record of a wait keeps of an answer. `data` is what the run goes on from."""
    remarks = Remarks()
    if isinstance(answer, Approve) and answer.args is not None:
        remarks = Remarks(edited_args=jsonable(dict(answer.args)))
    elif isinstance(answer, Deny):
        remarks = Remarks(reason=answer.reason)
    return StoredAnswer(word_for(answer), data, remarks)


def word_for(answer: object) -> Literal["approved", "denied", "answered"]:
    """What the record of a wait says of its answer."""
    if isinstance(answer, Approve):
        return "approved"
    return "denied" if isinstance(answer, Deny) else "answered"
