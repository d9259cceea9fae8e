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
_PASSWORD = re.compile(r"://[^:/]*:(.*)@|[?&]\w*password=([^&]*)", re.DOTALL)


class DatabaseUrl(NamedTuple):
    """`address` is an absolute path for SQLite, and a URL for Postgres."""

    is_sqlite: bool
    address: str

    def __repr__(self) -> str:
        return self.scrub(self.address)

    def scrub(self, text: object) -> str:
        """`text` without the password, nor any piece of one that a parser cut at a character left unescaped."""
        passwords = [word for found in _PASSWORD.findall(self.address) for word in found if word]
        pieces = {
            piece for word in passwords for piece in (word, unquote(word), *re.split(r"[@/?#:&=\s]", word)) if piece
        }
        shown = " ".join(str(text).split())
        for piece in sorted(pieces, key=len, reverse=True):
            shown = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", shown)
        return shown


def parse_database_url(url: object) -> DatabaseUrl:
    """Check a URL. A driver after the scheme, as in `postgresql+psycopg://`, is ignored."""
    check_type("A database's URL", url, str, "a string such as 'sqlite:///chat.db'")
    scheme, found, rest = str(url).strip().partition("://")
    kind = scheme.lower().partition("+")[0] if found else None
    if re.search("[\0\ud800-\udbff]", rest):
        raise ConfigError("A database's URL cannot hold NUL, or half of a surrogate pair.")
    if kind in ("postgres", "postgresql"):
        return DatabaseUrl(False, f"postgresql://{rest}")
    if kind != "sqlite":
        named = f"the scheme {scheme!r}" if found and scheme.isalnum() else "a URL without a known scheme"
        raise ConfigError(f"Legato cannot use {named}. Write sqlite:///path.db or postgresql://user@host/database.")
    if re.search(r"\?\w+=", path := rest.removeprefix("/")):
        raise ConfigError("A SQLite URL takes no options after '?': they would become part of the file's name.")
    return DatabaseUrl(True, IN_MEMORY if path in ("", IN_MEMORY) else str(Path(os.path.expanduser(path)).absolute()))
