"""What several commands do with their options."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from legato.errors import ConfigError
from legato.storage import parse_database_url

Command = Callable[..., None]


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that adds these options, in this order."""

    def add_options(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def check_database_exists(location: str) -> None:
    """Refuse a SQLite file that is missing. A mistyped path must not make a new, empty database."""
    url = parse_database_url(location)
    if url.is_sqlite and not Path(url.address).is_file():
        raise ConfigError(f"There is no database at {url!r}.")
