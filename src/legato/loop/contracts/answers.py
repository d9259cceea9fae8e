"""Answers that come as JSON, to an agent's call or to a workflow's step. This is their one parser."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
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


def answer_schema_of(call: PendingCall) -> Mapping[str, Any]:
    """The JSON Schema of the answer that a call waits for."""
    return APPROVAL_SCHEMA if call.answer_schema is None else call.answer_schema


def parse_answer(value: Any, *, is_question: bool, shown_args: Any = None) -> Decision:
    """A question takes any value. An approval takes true, false, or `{approved, reason, args}`."""
    if is_question:
        return Answer(value)
    if isinstance(value, bool):
        value = {"approved": value}
    if not isinstance(value, Mapping) or not isinstance(value.get("approved"), bool):
        raise MessageError('An approval takes true, false or {"approved": true or false}.')
    return parse_approval(value, shown_args)


def parse_approval(approval: Mapping[str, Any], shown_args: Any) -> Decision:
    """The decision for `{approved, reason, args, answer}`. Arguments that equal `shown_args` are no edit."""
    if approval.get("approved") is not True:
        reason = approval.get("reason")
        return Deny(str(reason) if reason else None)
    if "answer" in approval:
        return Answer(approval["answer"])
    args = restore_large_numbers(approval.get("args"), shown_args)
    return Approve(None if args == shown_args else args)


def restore_large_numbers(returned: Any, original: Any) -> Any:
    """What a browser sent back, with the original of each whole number that JavaScript has rounded.

    An edit may move a number, as when it removes an item of a list. Raises `MessageError` if a rounded number could
    then stand for several.
    """
    originals: dict[Decimal, set[int]] = {}
    for number in _large_numbers(original):
        originals.setdefault(_rounded(number), set()).add(number)
    return _restored(returned, original, originals) if originals else returned


def _restored(returned: Any, original: Any, originals: Mapping[Decimal, set[int]]) -> Any:
    """`original` is what stood in the same place, or None."""
    if isinstance(returned, dict):
        before = original if isinstance(original, dict) else {}
        return {key: _restored(item, before.get(key), originals) for key, item in returned.items()}
    if isinstance(returned, list):
        keeps_places = isinstance(original, list) and len(original) == len(returned)
        pairs = zip(returned, original if keeps_places else [None] * len(returned), strict=True)
        return [_restored(item, old, originals) for item, old in pairs]
    if isinstance(returned, bool) or not isinstance(returned, int | float | Decimal):
        return returned
    candidates = originals.get(Decimal(str(returned)))
    if not candidates:
        return returned
    if isinstance(original, int) and original in candidates:
        return original
    if len(candidates) > 1:
        raise MessageError(f"JavaScript rounds several of the call's numbers to {returned}. Send the exact digits.")
    return next(iter(candidates))


def _large_numbers(value: Any) -> Iterator[int]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _large_numbers(item)
    elif isinstance(value, int) and abs(value) > _LARGEST_EXACT_IN_JAVASCRIPT:
        yield value


def _rounded(number: int) -> Decimal:
    """JavaScript writes the shortest digits that give the same float, as Python's `repr` does."""
    return Decimal(repr(float(Decimal(number))))
