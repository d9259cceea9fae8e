"""The key that signs receipts. It has to be the same in every process, and after a restart."""

from __future__ import annotations

import functools
import os
import secrets
import tempfile
from contextlib import suppress

from legato._local import FOLDER, local_folder
from legato._tasks import log

_FILE = FOLDER / "secret"


def signing_key() -> bytes:
    """`LEGATO_SECRET`, or else a random key that is kept in the working directory."""
    return os.fsencode(os.environ.get("LEGATO_SECRET", "").strip()) or _stored_key()


@functools.cache
def _stored_key() -> bytes:
    new_key = secrets.token_hex(32).encode()
    try:
        if not _FILE.exists():
            _store(new_key)
        return _FILE.read_bytes().strip() or new_key
    except OSError as error:
        log.warning("Only this process knows its receipts: %s cannot be used (%s). Set LEGATO_SECRET.", _FILE, error)
        return new_key


def _store(key: bytes) -> None:
    """Several processes may do this at once. The link puts one whole file in place, which only its owner can read."""
    with tempfile.NamedTemporaryFile(dir=local_folder()) as draft, suppress(FileExistsError):
        draft.write(key)
        draft.flush()
        os.link(draft.name, _FILE)
