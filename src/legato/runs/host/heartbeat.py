"""Telling the store that a host is alive. This has a thread of its own, since a tool may block the event loop."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from functools import partial

from legato._tasks import log
from legato.errors import StoreError
from legato.runs.store import presence
from legato.storage import Database, TransientError

_RETRY_SECONDS = 0.5
_BEATS_IN_A_SILENCE = 5


class Heartbeat:
    """Beats for as long as `is_needed` says so. `presence.beat` describes `silence`."""

    def __init__(self, database: Database, host: str, is_needed: Callable[[], bool], silence: float | None) -> None:
        self._silence = silence
        self._database = database
        self._host = host
        self._is_needed = is_needed
        self._lock = threading.Lock()
        self._is_beating = False

    def start(self) -> None:
        """Call this after `is_needed` has become true. The caller's own write stands for the first beat."""
        with self._lock:
            if not self._is_beating:
                self._is_beating = True
                threading.Thread(target=self._beat, name="legato-runs-heartbeat", daemon=True).start()

    def _beat(self) -> None:
        pause = interval = (self._silence or presence.SILENCE_SECONDS) / _BEATS_IN_A_SILENCE
        beat = partial(presence.beat, host=self._host, silence=self._silence)
        while True:
            time.sleep(pause)
            with self._lock:
                self._is_beating = self._is_needed()
                if not self._is_beating:
                    return
            try:
                self._database.transact(beat, self._host, synced=False)
                pause = interval
            except (TransientError, StoreError) as error:
                log.debug("A heartbeat could not be stored: %s", error)
                pause = _RETRY_SECONDS
