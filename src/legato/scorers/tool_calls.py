"""Scoring the calls that a run made."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from legato._checks import as_list, parse_keys
from legato._json import dumps, loads
from legato.errors import ConfigError
from legato.messages import ToolCall
from legato.scorers.scorer import Scorer, ScoringRun, create_scorer


class ExpectedCall(NamedTuple):
    """A tool's name, and some of a call's arguments."""

    name: str
    args: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.name}({dumps(self.args)})" if self.args else self.name

    def matches(self, call: ToolCall) -> bool:
        """Whether the call has this name and these arguments. It may have more arguments."""
        return call.tool_name == self.name and self.args.items() <= call.args.items()


def tool_call_accuracy(expected: Sequence[str | Mapping[str, Any]] | None = None, *, strict: bool = False) -> Scorer:
    """1 if the expected calls were made in that order, and with `strict` no others; else 0.

    A call is a tool's name, or a dict of its `name` and some of its `args`. By default they are the ground truth.
    A text, such as a spreadsheet's cell, holds them as JSON, or as names with commas between.
    """

    def score(run: ScoringRun) -> bool:
        given = run.ground_truth if expected is None else expected
        if given is None:
            raise ConfigError("tool_call_accuracy needs the expected calls, as its argument or as the ground truth.")
        wanted = parse_calls(given)
        allows_other_calls = bool(wanted) and not strict  # An empty list asks for no calls at all.
        if not allows_other_calls and len(run.tool_calls) != len(wanted):
            return False
        return made_in_order(wanted, run.tool_calls)

    def reason(run: ScoringRun) -> str:
        names = ", ".join(call.tool_name for call in run.tool_calls)
        return f"Called: {names or 'nothing'}."

    return create_scorer("tool-call-accuracy").generate_score(score).generate_reason(reason)


def made_in_order(wanted: Sequence[ExpectedCall], calls: Sequence[ToolCall]) -> bool:
    """Whether these calls were made in this order, with any others between."""
    found = 0
    for call in calls:
        if found < len(wanted) and wanted[found].matches(call):
            found += 1
    return found == len(wanted)


def parse_calls(given: object) -> list[ExpectedCall]:
    """See `tool_call_accuracy`."""
    if not isinstance(given, str):
        items = as_list(given)
    elif given.lstrip().startswith(("[", "{")):
        items = as_list(loads(given))
    else:
        items = re.findall(r"[^\s,;]+", given)
    return [_parse_call(item) for item in items]


def _parse_call(given: object) -> ExpectedCall:
    if isinstance(given, str):
        return ExpectedCall(name=given.strip(), args={})
    fields = parse_keys("An expected call", given, ("name", "args"))
    name, args = fields.get("name", ""), fields.get("args", {})
    if not name or not isinstance(name, str) or not isinstance(args, Mapping):
        raise ConfigError("An expected call needs a tool's 'name', and its 'args' must be a dict.")
    return ExpectedCall(name, args)
