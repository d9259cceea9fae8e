"""A client's answer to a waiting call, as a decision."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from legato.errors import MessageError
from legato.loop.contracts.pause import Answer, Approve, Decision, Deny, PendingCall

APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}, "args": {"type": "object"}},
    "required": ["approved"],
}
_LARGEST_EXACT_IN_JAVASCRIPT = 2**53


def parse_answer(value: Any, call: PendingCall | None) -> Decision:
    """The decision for a value that fits `answer_schema_of(call)`."""
    if call is not None and call.answer_schema is not None:
        return Answer(value)
    if isinstance(value, bool):
        value = {"approved": value}
    if not isinstance(value, Mapping) or not isinstance(value.get("approved"), bool):
        raise MessageError('The call waits for an approval. Answer {"approved": true} or {"approved": false}.')
    return parse_approval(value, call)


def answer_schema_of(call: PendingCall) -> Mapping[str, Any]:
    """The JSON Schema of the answer that a call waits for."""
    return APPROVAL_SCHEMA if call.answer_schema is None else call.answer_schema


def parse_approval(approval: Mapping[str, Any], call: PendingCall | None) -> Decision:
    """The decision for `{approved, reason, args, answer}`, of which only `approved` is required."""
    if approval.get("approved") is not True:
        reason = approval.get("reason")
        return Deny(str(reason) if reason else None)
    if "answer" in approval:
        return Answer(approval["answer"])
    args = approval.get("args")
    if args is None or call is None:
        return Approve(args)
    return Approve(restore_large_numbers(args, call.args))


def restore_large_numbers(returned: Any, original: Any) -> Any:
    """What a browser sent back, with the original of each whole number that JavaScript has rounded."""
    if isinstance(returned, dict) and isinstance(original, dict):
        return {key: restore_large_numbers(item, original.get(key)) for key, item in returned.items()}
    if isinstance(returned, list) and isinstance(original, list):
        restored = [restore_large_numbers(*pair) for pair in zip(returned, original, strict=False)]
        return [*restored, *returned[len(original) :]]
    return original if _is_rounded(returned, original) else returned


def _is_rounded(returned: object, original: object) -> bool:
    if not isinstance(original, int) or not isinstance(returned, int | float):
        return False
    if abs(original) <= _LARGEST_EXACT_IN_JAVASCRIPT:
        return False
    try:
        # JavaScript writes the shortest digits that give the same float, as Python's `repr` does.
        return Decimal(repr(float(original))) == Decimal(repr(returned))
    except OverflowError:
        return False
