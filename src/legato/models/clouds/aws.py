"""Amazon Bedrock's address, and requests that are signed with the credentials that botocore finds."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from legato._forks import reset_in_child
from legato._tasks import in_thread
from legato.errors import CredentialsError, OptionError
from legato.models.clouds.aws_address import Profile, configured_address, read_profile, regional_address
from legato.models.clouds.base import TokenCloud, parse_region, read_variable
from legato.models.clouds.options import CloudOptions
from legato.models.clouds.sigv4 import AwsKeys, sign_post
from legato.models.transport.credentials import Authorization
from legato.models.transport.tokens import Token

if TYPE_CHECKING:
    from yarl import URL

# botocore does not tell when keys end. It renews them at least ten minutes before, so keys are kept for less time.
_KEEP_KEYS_SECONDS = 300


class Aws(TokenCloud[AwsKeys]):
    """`credentials` may be a session of boto3 or botocore, or botocore's `Credentials`."""

    EXTRA = "bedrock"
    VARIABLE_PREFIXES = ("AWS_",)
    ADVICE = (
        "Set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; "
        "or pass api_key= or credentials=."
    )

    def __init__(self, options: CloudOptions, timeout: float, model: str) -> None:
        super().__init__(options, timeout)
        options.check_only("bedrock", "region", "credentials")
        given = options.credentials
        if given is not None and not (hasattr(given, "get_credentials") or hasattr(given, "get_frozen_credentials")):
            raise OptionError("credentials must be a session of boto3 or botocore, or botocore's Credentials.")
        self._model = model
        self._region = ""
        self._forget_credentials()
        reset_in_child(self._forget_credentials)  # Their locks do not survive a fork.

    def _forget_credentials(self) -> None:
        self._renewing_credentials: Any = None

    async def base_url(self, given: str | None, *, has_key: bool) -> str:
        """The given address, or else the address that AWS's settings give."""
        self.ca_bundle = read_variable("AWS_CA_BUNDLE")
        if given:
            return given
        profile = await self._profile()
        if address := configured_address(profile):
            return address
        await self._find_region()
        return regional_address(self._region, profile)

    async def _profile(self) -> Profile:
        session = self.options.credentials
        name = getattr(session, "profile_name", None) or getattr(session, "profile", None)  # boto3's, or botocore's
        return await in_thread(read_profile, name, frozenset(self.variables().items()))

    async def authorize(self, url: URL, headers: Mapping[str, str], body: bytes) -> Authorization:
        """A signature names the region, so the region is needed even with a given address."""
        if not self._region:
            await self._find_region()
        return await super().authorize(url, headers, body)

    async def _find_region(self) -> None:
        region = (
            self.options.region
            or _region_in_arn(self._model)
            or _region_of_session(self.options.credentials)
            or read_variable("AWS_REGION", "AWS_DEFAULT_REGION")
            or (await self._profile()).get("region")
        )
        if not region:
            raise CredentialsError("bedrock needs a region: set AWS_REGION, or pass region=.")
        self._region = parse_region(region)

    def fetch_token(self) -> Token[AwsKeys]:
        """The keys that the credentials hold now."""
        from botocore.credentials import RefreshableCredentials  # type: ignore[import-untyped]

        credentials = self._renewing_credentials or self._find_credentials()
        frozen = credentials.get_frozen_credentials()
        keys = AwsKeys(frozen.access_key, frozen.secret_key, frozen.token)
        # Other credentials are looked up anew each time, because a program may rewrite their file.
        if isinstance(credentials, RefreshableCredentials):
            self._renewing_credentials = credentials
            if credentials.refresh_needed(refresh_in=_KEEP_KEYS_SECONDS):  # the source gives very short-lived keys
                return Token(keys, expires_at=time.time())
        return Token(keys, expires_at=time.time() + _KEEP_KEYS_SECONDS)

    def _find_credentials(self) -> Any:
        from botocore.session import Session  # type: ignore[import-untyped]

        source: Any = self.options.credentials or Session()
        credentials = source.get_credentials() if hasattr(source, "get_credentials") else source
        if credentials is None:
            raise CredentialsError(f"bedrock has no credentials. {self.ADVICE}")
        return credentials

    def authorization(self, token: AwsKeys, url: URL, headers: Mapping[str, str], body: bytes) -> Authorization:
        """A signature of the request."""
        signature = sign_post(url, headers, body, keys=token, region=self._region, service="bedrock")
        return Authorization(signature, secrets=(token.access_key, token.secret_key))

    def is_transient(self, error: Exception) -> bool:
        """Whether the source of the credentials could not be reached."""
        from botocore import exceptions  # type: ignore[import-untyped]

        return isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)


def _region_in_arn(model: str) -> str | None:
    """A model that is named by its ARN, `arn:aws:bedrock:<region>:...`, exists in that region only."""
    fields = model.split(":")
    return fields[3] if fields[0] == "arn" and len(fields) > 3 else None


def _region_of_session(session: Any) -> str | None:
    if hasattr(session, "get_config_variable"):  # botocore's
        region: str | None = session.get_config_variable("region")
        return region
    return getattr(session, "region_name", None)  # boto3's
