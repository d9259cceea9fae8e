"""How `legato runs` shows records: as a table, a tree, or sums."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from legato._json import dumps
from legato.cli.terminal import printable, shorten
from legato.models import Usage
from legato.runlog import RunRecord, Span, Total

_SHOWN_CHARACTERS = 160
_USUAL_ENDINGS = ("ok", "stop", "success")


def run_table(records: Sequence[RunRecord]) -> Iterator[str]:
    """One line for each run. Times are local."""
    rows = [["Run", "Started", "Agent", "Resource", "Ending", "Time", "Tokens", "Cost", "Error"]]
    for record in records:
        row = [
            record.run_id,
            f"{record.started_at.astimezone():%Y-%m-%d %H:%M:%S}",
            record.agent,
            record.resource or "-",
            record.finish_reason,
            _duration(record.seconds),
            f"{record.usage.total_tokens:,}",
            _dollars(record.cost),
            shorten(str(record.error or ""), 60),
        ]
        rows.append(row)
    return _table(rows, right_aligned=(5, 6, 7))


def totals_table(totals: Sequence[Total], by: str) -> Iterator[str]:
    """One line for each group."""
    heading = f"{by.capitalize()} (UTC)" if by in ("day", "hour") else by.capitalize()
    rows = [[heading, "Runs", "Failed", "Input tokens", "Output tokens", "Mean time", "Cost"]]
    for total in totals:
        cost = _dollars(total.cost)
        if total.cost is None and total.known_cost:
            cost = f"{_dollars(total.known_cost)} + {total.unpriced_runs:,} unpriced"
        row = [
            total.group or "-",
            f"{total.runs:,}",
            f"{total.failures:,}",
            f"{total.usage.input_tokens:,}",
            f"{total.usage.output_tokens:,}",
            _duration(total.mean_seconds) if total.timed_runs else "-",
            cost,
        ]
        rows.append(row)
    return _table(rows, right_aligned=range(1, 7))


def run_tree(record: RunRecord, *, is_full: bool) -> Iterator[str]:
    """The run's facts, and then its spans. With `is_full`, no text is shortened and prompts are shown too."""
    facts = {
        "Run": record.run_id,
        record.kind.capitalize(): record.agent,
        "Answered by": record.answered_by if record.answered_by != record.agent else None,
        "Thread": record.thread,
        "Resource": record.resource,
        "Tenant": record.tenant,
        "Resumes": record.continued_run_id,
        "Started": f"{record.started_at.astimezone():%Y-%m-%d %H:%M:%S %Z}",
        "Ending": f"{record.finish_reason} after {_duration(record.seconds)}",
        "Error": record.error,
        "Tripwire": record.tripwire and f"{record.tripwire['processor_id']}: {record.tripwire['reason'] or 'withheld'}",
        "Spent": _spending(record.usage, record.cost),
        "Input": _preview(record.input, is_full) if record.input != [] else None,
        "Output": _preview(record.output, is_full),
    }
    lines = [(name, str(value)) for name, value in facts.items() if value]
    lines += [("Warning", warning) for warning in record.warnings]
    for score in record.scores:
        lines.append(("Score", f"{score.score:g} from {score.scorer_id} for {score.agent}. {score.reason or ''}"))
    for given in record.feedback:
        author = f" by {given.by}" if given.by else ""
        lines.append(("Feedback", f"{given.name} {given.value}{author}. {given.comment or ''}"))
    for name, value in lines:
        yield f"{name + ':':<13}{_one_line(value)}"
    if record.spans:
        yield ""
        yield from _span_lines(record.spans, "", is_full)


def _span_lines(spans: Sequence[Span], indent: str, is_full: bool) -> Iterator[str]:
    for span in spans:
        is_last = span is spans[-1]
        yield indent + ("└─ " if is_last else "├─ ") + _one_line(_heading(span))
        inner_indent = indent + ("   " if is_last else "│  ")
        for detail in _details(span, is_full):
            yield f"{inner_indent}  {_one_line(detail)}"
        yield from _span_lines(span.spans, inner_indent, is_full)


def _heading(span: Span) -> str:
    facts = ["replayed" if span.started_at is None else _duration(span.seconds)]
    if span.status not in _USUAL_ENDINGS:
        facts.append(span.status)
    if span.usage.total_tokens:
        facts.append(_spending(span.usage, span.cost))
    if span.is_withheld:
        facts.append("text withheld")
    return f"{span.kind} {span.name} ({', '.join(facts)})"


def _details(span: Span, is_full: bool) -> Iterator[str]:
    if span.input is not None and (is_full or span.kind != "model"):
        yield f"in: {_preview(span.input, is_full)}"
    if span.output is not None:
        yield f"out: {_preview(span.output, is_full)}"
    if span.error:
        yield f"error: {span.error}"


def _preview(value: Any, is_full: bool) -> str:
    if value is None:
        return ""
    text = _in_words(value)
    return text if is_full else shorten(text, _SHOWN_CHARACTERS)


def _in_words(value: Any) -> str:
    """Messages as their text, and other data as JSON."""
    match value:
        case str():
            return value
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "tool-call", "tool_name": name, "args": args}:
            return f"{name}({dumps(args)})"
        case {"type": "file", "media_type": media_type}:
            return f"({media_type})"
        case {"role": role, "parts": list(parts)}:
            return f"[{role}] " + " ".join(_in_words(part) for part in parts)
        case [{"role": _, "parts": _}, *_]:
            return " ".join(_in_words(message) for message in value)
    return dumps(value)


def _table(rows: Sequence[Sequence[str]], right_aligned: Sequence[int]) -> Iterator[str]:
    """Columns are never cut or wrapped, so that a run id can be copied and a line can be searched."""
    from rich.cells import cell_len

    cleaned = [[_one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cleaned, strict=True)]
    for row in cleaned:
        cells = []
        for index, cell in enumerate(row):
            padding = " " * (widths[index] - cell_len(cell))
            cells.append(padding + cell if index in right_aligned else cell + padding)
        yield "  ".join(cells).rstrip()


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _spending(usage: Usage, cost: Decimal | None) -> str:
    price = "cost unknown" if cost is None else _dollars(cost)
    return f"{usage.input_tokens:,} in, {usage.output_tokens:,} out, {price}"


def _dollars(cost: Decimal | None) -> str:
    if cost is None:
        return "unknown"
    if cost >= 1 or not cost:
        return f"${cost:,.2f}"
    decimals = max(4, 1 - cost.adjusted())  # At least two digits that are not leading zeros.
    return f"${cost:.{decimals}f}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
