"""The rows of a file as the tuples that `Batch` takes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any


def read_rows(path: Path) -> Iterator[tuple[int, dict[str, Any], str | None]]:
    """Each row's number, its fields, and what is wrong with it."""
    from legato.evals import files

    for row in files.read_rows(path):
        yield row.number, row.fields, row.problem
