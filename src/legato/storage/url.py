"""The two kinds of database URL."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from legato._checks import check_type
from legato.errors import ConfigError

IN_MEMORY = ":memory:"
POSTGRES_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "tcp_user_timeout": 60_000,
}
"""With these, a server that vanishes is noticed in about a minute. The system's defaults take hours."""
_PASSWORD = re.compile(r"://[^:/]*:(.*)@|[?&]\w*password=([^&]*)", re.DOTALL)


class DatabaseUrl(NamedTuple):
    """`address` is an absolute path for SQLite, and a URL for Postgres."""

    is_sqlite: bool
    address: str

    def __repr__(self) -> str:
        return self.scrub(self.address)

    def scrub(self, text: object) -> str:
        """`text` on one line, with the password hidden."""
        shown = " ".join(str(text).split())
        for secret in sorted(self._secrets(), key=len, reverse=True):
            shown = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", shown)
        return shown

    def _secrets(self) -> set[str]:
        """The passwords, and their pieces: a parser cuts a password at any character that was left unescaped."""
        secrets: set[str] = set()
        for before_host, in_query in _PASSWORD.findall(self.address):
            password = before_host or in_query
            secrets.update([password, unquote(password)])
            secrets.update(re.split(r"[@/?#:&=\s]", password))
        return secrets - {""}


def parse_database_url(url: object) -> DatabaseUrl:
    """Check a URL. A driver after the scheme, as in `postgresql+psycopg://`, is ignored."""
    if isinstance(url, DatabaseUrl):
        return url
    check_type("A database's URL", url, str, "a string such as 'sqlite:///chat.db'")
    scheme, separator, rest = str(url).strip().partition("://")
    if re.search("[\0\ud800-\udbff]", rest):
        raise ConfigError("A database's URL cannot hold NUL, or half of a surrogate pair.")
    kind = scheme.lower().partition("+")[0] if separator else None
    if kind in ("postgres", "postgresql"):
        return DatabaseUrl(is_sqlite=False, address=f"postgresql://{rest}")
    if kind == "sqlite":
        return DatabaseUrl(is_sqlite=True, address=_parse_sqlite_path(rest.removeprefix("/")))
    named = f"the scheme {scheme!r}" if separator and scheme.isalnum() else "a URL without a known scheme"
    raise ConfigError(f"Legato cannot use {named}. Write sqlite:///path.db or postgresql://user@host/database.")


def _parse_sqlite_path(path: str) -> str:
    if re.search(r"\?\w+=", path):
        raise ConfigError("A SQLite URL takes no options after '?': they would become part of the file's name.")
    if path in ("", IN_MEMORY):
        return IN_MEMORY
    return str(Path(os.path.expanduser(path)).absolute())
