"""The queries that read records."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from legato._json import decode_as
from legato.observing.log.conditions import conditions_for
from legato.observing.log.deleting import is_among
from legato.observing.log.filters import Selection
from legato.observing.log.records import Feedback, LoggedScore, RunRecord
from legato.observing.log.status import alive_since, status_without_process
from legato.observing.log.stored import KEY_PREFIX, Details, Summary, read_record
from legato.storage import Transaction, as_key, from_key

T = TypeVar("T")

_READ_AT_ONCE = 500


class Position(NamedTuple):
    """Where a record is in the log. The texts are as the tables hold them."""

    started_at: int
    key: str
    run_id: str


def find_position(db: Transaction, run_id_or_key: str) -> Position | None:
    """The record with this key, or else the newest record with this run id."""
    searches = [("run_id", run_id_or_key), ("key", run_id_or_key)]
    if run_id_or_key.startswith(KEY_PREFIX):
        searches.insert(0, ("key", run_id_or_key.removeprefix(KEY_PREFIX)))
    for column, value in searches:
        sql = f"SELECT started_at, key, run_id FROM legato_runs WHERE {column} = $1 ORDER BY 1 DESC, 2 DESC LIMIT 1"
        if row := db.row(sql, as_key(value)):
            return Position(*row)
    return None


def read_one(db: Transaction, run_id_or_key: str, *, with_spans: bool = True) -> RunRecord | None:
    """The record of one run."""
    position = find_position(db, run_id_or_key)
    return None if position is None else _read_records(db, [position.key], with_spans=with_spans)[0]


def read_page(db: Transaction, selection: Selection, *, limit: int, with_spans: bool) -> list[RunRecord]:
    """The newest of the selected records."""
    conditions = conditions_for(db, selection)
    columns = conditions.order if conditions.order[-1].endswith(".key") else [*conditions.order, "runs.key"]
    may_repeat = conditions.is_led and len(conditions.order) > 1  # Several people may have rated one run.
    newest_first = ", ".join(f"{column} DESC" for column in conditions.order)
    sql = (
        f"SELECT {'DISTINCT' if may_repeat else ''} {', '.join(columns)} FROM {conditions.tables} {conditions.sql} "
        f"ORDER BY {newest_first} LIMIT {limit:d}"
    )
    keys = [key for _, key in db.rows(sql, *conditions.values)]
    records = []
    for start in range(0, len(keys), _READ_AT_ONCE):
        records += _read_records(db, keys[start : start + _READ_AT_ONCE], with_spans=with_spans)
    return records


def _read_records(db: Transaction, keys: Sequence[str], *, with_spans: bool) -> list[RunRecord]:
    chosen = f"WHERE {is_among(keys, 'key')}"
    scores = _by_key(db, LoggedScore, f"SELECT key, score FROM legato_run_scores {chosen} ORDER BY id", keys)
    sql = f"SELECT key, feedback FROM legato_run_feedback {chosen} ORDER BY name, author"
    feedback = _by_key(db, Feedback, sql, keys)
    details: dict[str, Details] = {}
    if with_spans:
        for key, text in db.rows(f"SELECT key, details FROM legato_run_details {chosen}", *keys):
            details[key] = decode_as(Details, text)

    records = {}
    oldest_heartbeat = alive_since(db)
    sql = f"SELECT key, summary, status, heartbeat_at, next_key FROM legato_runs {chosen}"
    for key, text, stored_status, heartbeat_at, next_key in db.rows(sql, *keys):
        summary = decode_as(Summary, text)
        status = stored_status
        if heartbeat_at is not None:
            if heartbeat_at < oldest_heartbeat:
                status = status_without_process(is_durable=summary.is_durable)
            summary.ended_at = max(summary.ended_at, heartbeat_at)
        record = read_record(summary, status, details.get(key), scores[key], feedback[key])
        records[key] = replace(record, next_key=KEY_PREFIX + from_key(next_key)) if next_key else record
    return [records[key] for key in keys]


def _by_key(db: Transaction, kind: type[T], sql: str, keys: Sequence[str]) -> defaultdict[str, list[T]]:
    found: defaultdict[str, list[T]] = defaultdict(list)
    for key, text in db.rows(sql, *keys):
        found[key].append(decode_as(kind, text))
    return found
