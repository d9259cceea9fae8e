"""Postgres with pgvector, through psycopg."""

from __future__ import annotations

from typing import Any, ClassVar

from legato._checks import needs_extra
from legato._database_url import DatabaseUrl
from legato.errors import StoreError
from legato.memory.stores.store import LOCK_SECONDS, Session, Store

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

_LOCK_SPACE = int.from_bytes(b"Lgto")
# A server that vanishes is noticed in about a minute, where the system's defaults take hours.
_TIMEOUTS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000}


class PostgresStore(Store):
    """Tables named `legato_*`, in the first schema of the search path."""

    PLACEHOLDER, ERRORS = "%s", psycopg.Error
    TYPES: ClassVar[dict[str, str]] = {"serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "vector": "vector"}
    VECTOR_BYTES, VECTOR_DTYPE = "substring(vector_send(embedding) FROM 5)", ">f4"

    def __init__(self, url: DatabaseUrl) -> None:
        super().__init__(url, 10)

    def connect(self) -> psycopg.Connection[Any]:
        settings: dict[str, Any] = {**_TIMEOUTS, **conninfo_to_dict(self.url.address)}
        settings["client_encoding"] = "utf8"
        return psycopg.connect(**settings, autocommit=True)

    def begin(self, session: Session, *, write: bool) -> None:
        session.run("BEGIN ISOLATION LEVEL READ COMMITTED" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        if write:
            limit = f"set_config('lock_timeout', '{LOCK_SECONDS}s', true)"
            session.run(f"SELECT {limit}, pg_advisory_xact_lock({_LOCK_SPACE}, hashtext(?))", session.resource)

    def has_tables(self, session: Session) -> bool:
        # Not to_regclass(), whose cache may predate the lock.
        found = "SELECT count(*) FROM pg_tables WHERE tablename = 'legato_schema' AND schemaname = current_schema()"
        return bool(session.value(found))

    def set_up(self, session: Session) -> None:
        try:
            session.run("CREATE EXTENSION IF NOT EXISTS vector")
        except psycopg.DatabaseError as error:
            raise StoreError(
                f"The database {self.url!r} needs pgvector: install it, and have a superuser run "
                f"CREATE EXTENSION vector. ({self.url.scrub(error)})"
            ) from None

    def vector_value(self, vector: Any) -> object:
        return str(vector.tolist())
