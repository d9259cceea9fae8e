"""A cloud's short-lived tokens: cached, and renewed in a thread, once for all the runs that need them."""

from __future__ import annotations

import asyncio
import concurrent.futures
import copy
import math
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from legato._forks import reset_in_child
from legato._tasks import log
from legato.errors import CredentialsError

T = TypeVar("T")

_RENEWAL_MARGIN_SECONDS = 240  # the clouds' libraries hand out their own cached token until 300 s before its end
_EXPIRY_MARGIN_SECONDS = 30  # a token must still be good when the request arrives
_WAIT_AFTER_FAILURE_SECONDS = 10
_MAX_SHARED_CACHES = 256


@dataclass(frozen=True, eq=False)
class Token(Generic[T]):
    """A credential, and the Unix time at which it ends."""

    value: T = field(repr=False)
    expires_at: float = math.inf


class TokenCache(Generic[T]):
    """Keeps the token that `fetch` gives. Any number of threads and event loops can share the cache.

    `fetch` may block, and raises `CredentialsError`. Shortly before the token ends, `fetch` is called again in the
    background, while requests go on with the old token.
    """

    def __init__(self, fetch: Callable[[], Token[T]]) -> None:
        self._fetch = fetch
        self._token: Token[T] | None = None
        self._renew_at = 0.0
        self._usable_until = 0.0
        self._lock = threading.Lock()
        self._renewal: concurrent.futures.Future[Token[T]] | None = None
        reset_in_child(self._forget_renewal)

    def cached(self) -> Token[T] | None:
        """The token, if there is a usable one. Starts a renewal if one is due."""
        now = time.time()
        with self._lock:
            if self._token is None or now >= self._usable_until:
                return None
            if now >= self._renew_at:
                self._start_renewal()
            return self._token

    async def renewed(self, timeout: float) -> Token[T]:
        """Wait for a new token. Cancelling the wait does not cancel the renewal, which other runs may need."""
        with self._lock:
            if self._token is not None and time.time() < self._renew_at:  # another thread has just renewed the token
                return self._token
            renewal = self._start_renewal()
        try:
            async with asyncio.timeout(timeout):
                return await asyncio.wrap_future(renewal)
        except TimeoutError:
            raise CredentialsError("The cloud gave no token in time (see timeout=).", retryable=True) from None
        except CredentialsError as shared:
            # Each run needs an error of its own, because the run attaches its result to the error.
            raise copy.copy(shared) from None

    def discard(self, token: Token[T]) -> None:
        """Forget a token that the provider refused, unless a newer token has already replaced it."""
        with self._lock:
            if self._token is token:
                self._token = None

    def _forget_renewal(self) -> None:
        """Forget the lock and any renewal, because the threads that held them do not exist in a forked process."""
        self._lock = threading.Lock()
        self._renewal = None

    def _start_renewal(self) -> concurrent.futures.Future[Token[T]]:
        if self._renewal is None:
            self._renewal = concurrent.futures.Future()
            self._renewal.set_running_or_notify_cancel()  # from here on, no waiter can cancel the future
            # A daemon thread, so that a token server that hangs does not keep the program from ending.
            threading.Thread(target=self._renew, args=[self._renewal], name="legato-token", daemon=True).start()
        return self._renewal

    def _renew(self, renewal: concurrent.futures.Future[Token[T]]) -> None:
        try:
            token = self._fetch()
        except Exception as error:
            now = time.time()
            with self._lock:
                self._renewal = None
                self._renew_at = min(now + _WAIT_AFTER_FAILURE_SECONDS, self._usable_until)
                has_usable_token = self._token is not None and now < self._usable_until
            if has_usable_token:
                log.warning("A token could not be renewed, so the current token stays in use. %s", error)
            renewal.set_exception(error)
            return
        lifetime = max(0, token.expires_at - time.time())
        with self._lock:
            self._renewal = None
            self._token = token
            self._renew_at = token.expires_at - min(_RENEWAL_MARGIN_SECONDS, lifetime / 2)
            self._usable_until = token.expires_at - min(_EXPIRY_MARGIN_SECONDS, lifetime / 4)
        renewal.set_result(token)


_shared_caches: dict[Hashable, TokenCache[Any]] = {}


def shared_cache(identity: Hashable, fetch: Callable[[], Token[T]]) -> TokenCache[T]:
    """The process's one cache for an identity, so that a model that is built for each run fetches no token again."""
    cache = _shared_caches.setdefault(identity, TokenCache(fetch))
    for oldest in list(_shared_caches)[:-_MAX_SHARED_CACHES]:
        _shared_caches.pop(oldest, None)
    return cache
