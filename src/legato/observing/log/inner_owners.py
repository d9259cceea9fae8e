"""Records that hold the text of several owners, such as that of a workflow which runs an agent for each customer.

What a run inside was told or has said can turn up anywhere in the record. So when its owner is forgotten, the record
loses all of its text. It keeps its times, its spans and its cost, which are another owner's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from legato._json import decode_as, dumps
from legato.observing.log.records import LoggedScore
from legato.observing.log.stored import WITHHELD_WARNING, Details, StoredSpan, Summary
from legato.storage import Erasure, Transaction, as_key, optional_key

_TABLE = "legato_run_inner_owners"
_WITHHELD_BECAUSE = "The owner of a run inside this record was forgotten."


class Owner(NamedTuple):
    """Whose a run is."""

    resource: str | None
    tenant: str | None


def add(db: Transaction, rows: Sequence[tuple[str, Owner]]) -> None:
    """Note, for the key of a record, the owner of a run inside it."""
    if rows:
        values = [(key, optional_key(owner.resource), optional_key(owner.tenant)) for key, owner in rows]
        db.insert(_TABLE, ("key", "resource", "tenant"), values)


def erase(db: Transaction, erasure: Erasure) -> None:
    """Take the text out of each record that has a run of this owner inside."""
    found = []
    for resource in erasure.resource_keys:
        found += db.rows(f"SELECT key FROM {_TABLE} WHERE resource = $1", resource)
    if erasure.tenant is not None:
        found += db.rows(f"SELECT key FROM {_TABLE} WHERE tenant = $1", as_key(erasure.tenant))
    for key in sorted({key for (key,) in found}):
        _erase_text(db, key)


def _erase_text(db: Transaction, key: str) -> None:
    sql = "SELECT summary, details FROM legato_runs JOIN legato_run_details USING (key) WHERE key = $1"
    for summary_json, details_json in db.rows(sql, key):
        summary, details = without_text(decode_as(Summary, summary_json), details_json)
        db.execute("UPDATE legato_runs SET summary = $2 WHERE key = $1", key, dumps(summary))
        db.execute("UPDATE legato_run_details SET details = $2 WHERE key = $1", key, details)
    for score_id, score_json in db.rows("SELECT id, score FROM legato_run_scores WHERE key = $1", key):
        score = replace(decode_as(LoggedScore, score_json), reason=None)
        db.execute("UPDATE legato_run_scores SET score = $3 WHERE key = $1 AND id = $2", key, score_id, dumps(score))
    db.execute("DELETE FROM legato_run_words WHERE key = $1", key)
    db.execute(f"DELETE FROM {_TABLE} WHERE key = $1", key)


def without_text(summary: Summary, details_json: str) -> tuple[Summary, str]:
    """A record's summary and the JSON of its details, with no text left in them."""
    bare_summary = replace(
        summary,
        error=summary.error and replace(summary.error, message=None),
        tripwire=summary.tripwire and {**summary.tripwire, "reason": None},
        warnings=[WITHHELD_WARNING for _ in summary.warnings],
    )
    root = _span_without_text(decode_as(Details, details_json).root)
    return bare_summary, dumps(Details(root, messages=[], values=[]))


def _span_without_text(span: StoredSpan) -> StoredSpan:
    attributes = dict(span.attributes)
    if "warnings" in attributes:
        attributes["warnings"] = [WITHHELD_WARNING for _ in attributes["warnings"]]
    if "tripwire" in attributes:
        attributes["tripwire"] = {**attributes["tripwire"], "reason": None}
    had_text = span.input is not None or span.output is not None
    if had_text:
        attributes["withheld_because"] = _WITHHELD_BECAUSE
    return replace(
        span,
        input=None,
        output=None,
        request=None,
        error=span.error and replace(span.error, message=None),
        is_withheld=span.is_withheld or had_text,
        attributes=attributes,
        spans=[_span_without_text(child) for child in span.spans],
    )
