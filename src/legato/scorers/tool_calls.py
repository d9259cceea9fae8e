"""Scoring the calls that a run made."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from legato._checks import as_list, parse_keys
from legato._json import loads
from legato.errors import ConfigError
from legato.messages import ToolCall
from legato.scorers.scorer import Scorer, ScoringRun, create_scorer


def tool_call_accuracy(expected: Sequence[str | Mapping[str, Any]] | None = None, *, strict: bool = False) -> Scorer:
    """1 if the expected calls were made in that order, and with `strict` no others; else 0.

    A call is a tool's name, or a dict of its `name` and some of its `args`. By default they are the ground truth.
    A text, such as a spreadsheet's cell, holds them as JSON, or as names with commas between.
    """

    def score(run: ScoringRun) -> bool:
        if (given := run.ground_truth if expected is None else expected) is None:
            raise ConfigError("tool_call_accuracy needs the expected calls, as its argument or as the ground truth.")
        wanted, made = _read_calls(given), iter(run.tool_calls)
        in_order = all(any(_fits(call, each) for call in made) for each in wanted)
        return in_order and (len(run.tool_calls) == len(wanted) or (bool(wanted) and not strict))

    def reason(run: ScoringRun) -> str:
        return f"Called: {', '.join(call.tool_name for call in run.tool_calls) or 'nothing'}."

    return create_scorer("tool-call-accuracy").generate_score(score).generate_reason(reason)


def _read_calls(given: object) -> list[Any]:
    if not isinstance(given, str):
        return as_list(given)
    return as_list(loads(given)) if given.lstrip().startswith(("[", "{")) else re.findall(r"[^\s,;]+", given)


def _fits(call: ToolCall, wanted: str | Mapping[str, Any]) -> bool:
    if isinstance(wanted, str):
        return call.tool_name == wanted.strip()
    fields = parse_keys("An expected call", wanted, ("name", "args"))
    return call.tool_name == fields.get("name") and fields.get("args", {}).items() <= call.args.items()
