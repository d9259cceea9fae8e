"""Plain checks, which give 1 or 0 and need no model. Without a text, they compare with the ground truth."""

from __future__ import annotations

import contextlib
import json
import re
import unicodedata
from collections.abc import Callable
from operator import contains, eq

from legato._json import jsonable, loads
from legato.errors import ConfigError
from legato.scorers.scorer import Scorer, ScoringRun, create_scorer

__all__ = [
    "called_tool",
    "did_not_call",
    "equals",
    "excludes",
    "includes",
    "matches",
    "max_tool_calls",
    "no_tool_errors",
]


def includes(text: str | None = None) -> Scorer:
    """The answer contains the text, whatever the letter case and spacing."""
    return _check("includes", text, lambda run: contains(*_compared(text, run)))


def excludes(text: str | None = None) -> Scorer:
    """The answer does not contain the text."""
    return _check("excludes", text, lambda run: not contains(*_compared(text, run)))


def equals(text: str | None = None) -> Scorer:
    """The answer is the text, whatever the letter case and spacing."""
    return _check("equals", text, lambda run: eq(*_compared(text, run)))


def matches(pattern: str | re.Pattern[str]) -> Scorer:
    """The answer has a match of the regular expression."""
    compiled = re.compile(pattern)
    return _check("matches", compiled.pattern, lambda run: bool(compiled.search(run.output_text)))


def called_tool(name: str) -> Scorer:
    """The run called the tool."""
    return _check("called_tool", name, lambda run: any(call.tool_name == name for call in run.tool_calls))


def did_not_call(name: str) -> Scorer:
    """The run did not call the tool."""
    return _check("did_not_call", name, lambda run: all(call.tool_name != name for call in run.tool_calls))


def max_tool_calls(count: int) -> Scorer:
    """The run made at most this many calls."""
    return _check("max_tool_calls", count, lambda run: len(run.tool_calls) <= count)


def no_tool_errors() -> Scorer:
    """No call failed."""
    return _check(
        "no_tool_errors", None, lambda run: not any(r.is_error for r in getattr(run.output, "tool_results", ()))
    )


def _check(name: str, argument: object, holds: Callable[[ScoringRun], bool]) -> Scorer:
    return create_scorer(name if argument is None else f"{name}({argument})").generate_score(holds)


def _plain(text: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(text).casefold()).split())


def _compared(text: str | None, run: ScoringRun) -> tuple[str, str]:
    """The answer and what is wanted of it, spelled alike. Objects and arrays are compared as JSON data."""
    wanted, answer = run.ground_truth if text is None else text, run.output_text
    if wanted is None:
        raise ConfigError("This check needs a text, as its argument or as the ground truth.")
    if not isinstance(wanted, str) and isinstance(data := jsonable(wanted), dict | list):
        wanted = json.dumps(data, ensure_ascii=False)
    if str(wanted).lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            wanted, answer = [json.dumps(loads(each), ensure_ascii=False, sort_keys=True) for each in (wanted, answer)]
    return _plain(answer), _plain(wanted)
