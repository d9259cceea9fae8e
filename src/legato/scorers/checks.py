"""Plain checks, which give 1 or 0 and need no model. Without a text, they compare with the ground truth."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from legato._checks import check_number
from legato._json import jsonable, loads
from legato.errors import ConfigError
from legato.scorers.phrases import has_phrase
from legato.scorers.scorer import Scorer, ScoringRun, create_scorer
from legato.scorers.tool_calls import ExpectedCall, made_in_order, parse_calls

__all__ = [
    "called_in_order",
    "called_tool",
    "did_not_call",
    "equals",
    "excludes",
    "includes",
    "matches",
    "max_cost",
    "max_steps",
    "max_tool_calls",
    "no_tool_errors",
]

_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2010\u2011\u2013", "''\"\"----")  # as a keyboard has them


def includes(text: str | None = None) -> Scorer:
    """The answer has the text as whole words and numbers, whatever the letter case and spacing."""

    def find_fault(run: ScoringRun) -> str | None:
        wanted = _wanted_text(text, run)
        answer, part = _normalize_pair(run.output_text, wanted)
        return None if has_phrase(answer, part) else f"The answer does not include {wanted!r}."

    return _check("includes", text, find_fault)


def excludes(text: str | None = None) -> Scorer:
    """The opposite of `includes`."""

    def find_fault(run: ScoringRun) -> str | None:
        unwanted = _wanted_text(text, run)
        answer, part = _normalize_pair(run.output_text, unwanted)
        return f"The answer includes {unwanted!r}." if has_phrase(answer, part) else None

    return _check("excludes", text, find_fault)


def equals(text: str | None = None) -> Scorer:
    """The answer is the text, whatever the letter case and spacing."""

    def find_fault(run: ScoringRun) -> str | None:
        wanted = _wanted_text(text, run)
        answer, whole = _normalize_pair(run.output_text, wanted)
        return None if answer == whole else f"The answer is not {wanted!r}."

    return _check("equals", text, find_fault)


def matches(pattern: str | re.Pattern[str]) -> Scorer:
    """The answer has a match of the regular expression."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ConfigError(f"{pattern!r} is not a regular expression: {error}.") from None

    def find_fault(run: ScoringRun) -> str | None:
        return None if compiled.search(run.output_text) else f"The answer has no match of {compiled.pattern}."

    return _check("matches", compiled.pattern, find_fault)


def called_tool(name: str, args: Mapping[str, Any] | None = None) -> Scorer:
    """The run called the tool, with at least these arguments. A call that waits for approval counts."""
    wanted = ExpectedCall(name, args or {})

    def find_fault(run: ScoringRun) -> str | None:
        if any(map(wanted.matches, run.tool_calls)):
            return None
        return f"The run did not call {wanted}. It called {_describe_calls(run, with_args=bool(args))}."

    return _check("called_tool", wanted, find_fault)


def did_not_call(name: str, args: Mapping[str, Any] | None = None) -> Scorer:
    """The opposite of `called_tool`."""
    unwanted = ExpectedCall(name, args or {})

    def find_fault(run: ScoringRun) -> str | None:
        return f"The run called {unwanted}." if any(map(unwanted.matches, run.tool_calls)) else None

    return _check("did_not_call", unwanted, find_fault)


def called_in_order(*calls: str | Mapping[str, Any]) -> Scorer:
    """The run made these calls in this order, with any others between. Each is a name, or a `name` with `args`."""
    wanted = parse_calls(list(calls))
    described = ", ".join(map(str, wanted))

    def find_fault(run: ScoringRun) -> str | None:
        if made_in_order(wanted, run.tool_calls):
            return None
        with_args = any(call.args for call in wanted)
        return f"The run did not call {described} in this order. It called {_describe_calls(run, with_args=with_args)}."

    return _check("called_in_order", described, find_fault)


def _describe_calls(run: ScoringRun, *, with_args: bool) -> str:
    calls = [ExpectedCall(call.tool_name, call.args if with_args else {}) for call in run.tool_calls]
    return ", ".join(map(str, calls)) or "nothing"


def max_steps(count: int) -> Scorer:
    """The run's models gave at most this many replies."""
    check_number("count", count, 0, whole=True)

    def find_fault(run: ScoringRun) -> str | None:
        taken = run.trajectory.steps
        return None if taken <= count else f"The run took {taken} steps, and the limit is {count}."

    return _check("max_steps", count, find_fault)


def max_cost(dollars: float | Decimal) -> Scorer:
    """The run cost at most this much. A cost that is unknown fails."""
    check_number("dollars", float(dollars), 0)
    limit = Decimal(str(dollars))

    def find_fault(run: ScoringRun) -> str | None:
        cost = run.trajectory.cost
        if cost is None:
            return "The run's cost is unknown, because a model has no price."
        return None if cost <= limit else f"The run cost ${cost.normalize():f}, and the limit is ${limit:f}."

    return _check("max_cost", limit, find_fault)


def max_tool_calls(count: int) -> Scorer:
    """The run made at most this many calls."""
    check_number("count", count, 0, whole=True)

    def find_fault(run: ScoringRun) -> str | None:
        made = len(run.tool_calls)
        return None if made <= count else f"The run made {made} calls, and the limit is {count}."

    return _check("max_tool_calls", count, find_fault)


def no_tool_errors() -> Scorer:
    """No call failed."""

    def find_fault(run: ScoringRun) -> str | None:
        failed = [result.tool_name for result in run.tool_results if result.is_error]
        return f"These calls failed: {', '.join(failed)}." if failed else None

    return _check("no_tool_errors", None, find_fault)


def _check(name: str, argument: object, find_fault: Callable[[ScoringRun], str | None]) -> Scorer:
    """A scorer that gives 1 if `find_fault` finds nothing, and otherwise 0 with the fault as the reason."""
    scorer_id = name if argument is None else f"{name}({argument})"
    return create_scorer(scorer_id).generate_score(lambda run: find_fault(run) is None).generate_reason(find_fault)


def _wanted_text(text: str | None, run: ScoringRun) -> str:
    """The check's own text, or else the ground truth as text."""
    wanted = run.ground_truth if text is None else text
    if wanted is None:
        raise ConfigError("This check needs a text, as its argument or as the ground truth.")
    data = jsonable(wanted)
    if isinstance(data, dict | list):
        return json.dumps(data, ensure_ascii=False)
    return str(wanted)


def _normalize_pair(answer: str, wanted: str) -> tuple[str, str]:
    """Spell both texts alike. If both are JSON objects or arrays, spacing and the order of keys do not count."""
    if wanted.lstrip().startswith(("{", "[")):
        try:
            return _normalize(_canonical_json(answer)), _normalize(_canonical_json(wanted))
        except ValueError:
            pass  # One of the two is not JSON, so they are compared as text.
    return _normalize(answer), _normalize(wanted)


def _canonical_json(text: str) -> str:
    return json.dumps(loads(text), ensure_ascii=False, sort_keys=True)


def _normalize(text: str) -> str:
    words = unicodedata.normalize("NFC", text.casefold()).translate(_PLAIN_MARKS).split()
    return " ".join(words)
