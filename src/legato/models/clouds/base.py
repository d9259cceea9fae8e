"""What the clouds have in common."""

from __future__ import annotations

import functools
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from legato._checks import needs_extra
from legato.errors import CredentialsError, MissingExtraError
from legato.models.clouds.options import CloudOptions
from legato.models.transport.credentials import Authorization
from legato.models.transport.redaction import REDACTED, redact
from legato.models.transport.tokens import Token, TokenCache, shared_cache

if TYPE_CHECKING:
    from yarl import URL

T = TypeVar("T")

_SECRET_VARIABLE = re.compile("SECRET|PASSWORD|TOKEN$")
# A long word that mixes digits and both letter cases, and is no path: the shape of the clouds' secrets and tokens.
_LOOKS_SECRET = re.compile(r"(?<![\w.~+/-])(?!/)(?=[\w.~+/-]*\d)(?=[\w.~+/-]*[A-Z])(?=[\w.~+/-]*[a-z])[\w.~+/-]{30,}")
_MAX_QUOTED_CHARACTERS = 2000


class MissingCloudLibraryError(CredentialsError, MissingExtraError):
    """There is no key, and the library that would find the cloud's credentials is not installed."""


class TokenCloud(ABC, Generic[T]):
    """A cloud whose requests are authorized with a token that its library fetches."""

    EXTRA: ClassVar[str]
    """The extra that installs the library."""
    VARIABLE_PREFIXES: ClassVar[tuple[str, ...]]
    """The library's environment variables. Models share a token only while these variables stay the same."""
    ADVICE: ClassVar[str]
    """What to set when there are no credentials."""

    def __init__(self, options: CloudOptions, timeout: float) -> None:
        self.options = options
        self.timeout = timeout
        self.ca_bundle: str | None = None

    @abstractmethod
    async def base_url(self, given: str | None, *, has_key: bool) -> str:
        """The base URL, from the address that the user gave, if any."""

    @abstractmethod
    def fetch_token(self) -> Token[T]:
        """Ask the library for a token. This runs in a thread, and may block."""

    @abstractmethod
    def authorization(self, token: T, url: URL, headers: Mapping[str, str], body: bytes) -> Authorization:
        """The headers that `token` gives a request."""

    @abstractmethod
    def is_transient(self, error: Exception) -> bool:
        """Whether an error of the library can pass by itself."""

    async def authorize(self, url: URL, headers: Mapping[str, str], body: bytes) -> Authorization:
        """The headers that prove who sends this request."""
        token = self.tokens.cached()
        if token is None:
            token = await self.tokens.renewed(self.timeout)
            return self.authorization(token.value, url, headers, body)
        authorization = self.authorization(token.value, url, headers, body)
        authorization.discard_token = functools.partial(self.tokens.discard, token)
        return authorization

    @functools.cached_property
    def tokens(self) -> TokenCache[T]:
        """The cache that all models with the same credentials share."""
        return shared_cache(self.identity(), self._fetch_with_library)

    def identity(self) -> Hashable:
        """What two models must have in common to share a token."""
        # The cache keeps this object alive, and with it the credentials, so their id cannot be reused.
        return type(self), id(self.options.credentials), frozenset(self.variables().items())

    def variables(self) -> dict[str, str]:
        """The environment variables that the library reads."""
        return {name: value for name, value in os.environ.items() if name.startswith(self.VARIABLE_PREFIXES)}

    def _fetch_with_library(self) -> Token[T]:
        try:
            with needs_extra(self.EXTRA):
                return self._fetch_or_explain()
        except MissingExtraError as error:
            raise MissingCloudLibraryError(f"{self.EXTRA} has no credentials. {self.ADVICE} {error}") from None

    def _fetch_or_explain(self) -> Token[T]:
        try:
            return self.fetch_token()
        except (CredentialsError, ModuleNotFoundError):
            raise
        except Exception as error:
            # Not chained: a library's error may hold what was sent to the token server.
            raise CredentialsError(
                f"{self.EXTRA} got no credentials. {self.ADVICE} ({type(error).__name__}: {self._quote(error)})",
                retryable=self.is_transient(error),
            ) from None

    def _quote(self, error: Exception) -> str:
        secrets = [value for name, value in self.variables().items() if _SECRET_VARIABLE.search(name)]
        text = redact(str(error), secrets)[:_MAX_QUOTED_CHARACTERS]
        return _LOOKS_SECRET.sub(REDACTED, " ".join(text.split()))


def read_variable(*names: str) -> str | None:
    """The value of the first of these environment variables that is set and not blank."""
    for name in names:
        value = os.environ.get(name, "").strip()
        if value:
            return value
    return None


def parse_region(given: str) -> str:
    """A region's name in lower case. The name becomes part of a host name, so any other text is refused."""
    region = given.strip().lower()
    if not re.fullmatch("[a-z0-9][a-z0-9-]{0,62}", region):
        raise CredentialsError(f"{given!r} is not a region. A region's name has only letters, digits and hyphens.")
    return region


def token_server_authorities() -> str | bool:
    """The `verify` setting for a library's own requests, so that they trust what the model's requests trust."""
    return read_variable("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR") or True
