"""An Azure OpenAI resource's address, and Entra tokens through azure-identity."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from legato._tasks import is_async
from legato.errors import CredentialsError, OptionError
from legato.models.clouds.base import TokenCloud, read_variable, token_server_authorities
from legato.models.clouds.options import CloudOptions
from legato.models.transport.credentials import Authorization
from legato.models.transport.headers import key_headers
from legato.models.transport.http import check_base_url
from legato.models.transport.tokens import Token

if TYPE_CHECKING:
    from yarl import URL

_SCOPE = "https://ai.azure.com/.default"


class Azure(TokenCloud[str]):
    """`credentials` may be any blocking credential of azure-identity."""

    EXTRA = "azure"
    VARIABLE_PREFIXES = ("AZURE_", "IDENTITY_", "MSI_")
    ADVICE = (
        "Set AZURE_OPENAI_API_KEY, or AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET; "
        "or pass api_key= or credentials=."
    )

    def __init__(self, options: CloudOptions, timeout: float, protocol: str) -> None:
        super().__init__(options, timeout)
        options.check_only("azure", "credentials")
        if options.credentials is not None:
            get_token = getattr(options.credentials, "get_token", None)
            if get_token is None or is_async(get_token):
                raise OptionError(
                    "credentials must be a credential of azure.identity. For a credential of azure.identity.aio, "
                    "pass its get_bearer_token_provider() as api_key=."
                )
        self._protocol = protocol

    async def base_url(self, given: str | None, *, has_key: bool) -> str:
        """The address of the resource's v1 API, unless the given address names another API."""
        address = given or read_variable("AZURE_OPENAI_ENDPOINT")
        if not address:
            raise CredentialsError(
                "azure needs an address: pass base_url=, or set AZURE_OPENAI_ENDPOINT or AZURE_OPENAI_BASE_URL."
            )
        check_base_url(address)
        url = urlsplit(address)
        path = url.path.rstrip("/")
        if path in ("", "/openai") and "api-version" not in url.query:
            return url._replace(path="/openai/v1").geturl()
        if self._protocol != "responses":
            return address
        if "/openai/deployments/" in path:  # the older API, which serves no Responses under a deployment
            prefix = path.partition("/openai/deployments/")[0]
            return f"{url.scheme}://{url.netloc}{prefix}/openai/v1"
        return url._replace(path=path.removesuffix("/chat/completions")).geturl()

    def fetch_token(self) -> Token[str]:
        """A token from the user's credential, or else from the first that `DefaultAzureCredential` finds."""
        if self.options.credentials is not None:
            return _token_of(self.options.credentials)

        from azure.identity import DefaultAzureCredential

        with DefaultAzureCredential(connection_verify=token_server_authorities()) as credential:
            return _token_of(credential)

    def authorization(self, token: str, url: URL, headers: Mapping[str, str], body: bytes) -> Authorization:
        """The token as a bearer token."""
        return Authorization(key_headers("authorization", token))

    def is_transient(self, error: Exception) -> bool:
        """Whether Entra could not be reached. azure-identity wraps that error in an error of its own."""
        from azure.core.exceptions import ServiceRequestError, ServiceResponseError

        return any(isinstance(each, ServiceRequestError | ServiceResponseError) for each in (error, error.__cause__))


def _token_of(credential: Any) -> Token[str]:
    access = credential.get_token(_SCOPE)
    return Token(access.token, expires_at=access.expires_on)
