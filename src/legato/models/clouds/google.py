"""Vertex AI's address, and OAuth tokens through google-auth."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import UTC
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from legato.errors import CredentialsError, OptionError
from legato.models.clouds.base import TokenCloud, parse_region, read_variable, token_server_authorities
from legato.models.clouds.options import CloudOptions
from legato.models.transport.credentials import Authorization
from legato.models.transport.tokens import Token

if TYPE_CHECKING:
    from yarl import URL

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_NO_PROJECT = "vertex needs a project: set GOOGLE_CLOUD_PROJECT, or pass project=."
_API_VERSION = re.compile(r"/v1(beta\d*)?(/|$)")


@dataclass(frozen=True, repr=False)
class _Access:
    headers: Mapping[str, str]
    project: str | None


class Google(TokenCloud[_Access]):
    """`credentials` may be any credentials of google-auth."""

    EXTRA = "vertex"
    VARIABLE_PREFIXES = ("GOOGLE_", "GCE_", "CLOUDSDK_")
    ADVICE = (
        "Set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`; "
        "or pass api_key= or credentials=."
    )

    def __init__(self, options: CloudOptions, timeout: float, protocol: str) -> None:
        super().__init__(options, timeout)
        given = options.credentials
        if given is not None and not (hasattr(given, "refresh") and hasattr(given, "apply")):
            raise OptionError(f"credentials must be credentials of google.auth, not {type(given).__name__}.")
        # Each publisher's own SDK uses this version of the API.
        self._publisher, self._version = ("anthropic", "v1") if protocol == "anthropic" else ("google", "v1beta1")
        self._needs_project_of_credentials = False
        self._last_token: str | None = None

    async def base_url(self, given: str | None, *, has_key: bool) -> str:
        """The address of the publisher's models. Only the parts that a given address lacks are added to it."""
        region = self._find_region(required=not given)
        url = urlsplit(given or _address_of(region))
        path = url.path.rstrip("/")
        if "/publishers/" in path:
            return url.geturl()
        if "/projects/" not in path:
            if not _API_VERSION.search(path):
                path += f"/{self._version}"
            project = await self._find_project(has_key=has_key)
            if project:
                path += f"/projects/{quote(project.strip(), safe=':')}/locations/{region}"
            elif not given:  # a gateway with a key of its own may choose the project itself
                raise CredentialsError(_NO_PROJECT)
        return url._replace(path=f"{path}/publishers/{self._publisher}").geturl()

    def _find_region(self, *, required: bool) -> str:
        variables = ["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"]
        if self._publisher == "anthropic":
            variables.reverse()  # Anthropic's SDK reads the second variable
        region = self.options.region or read_variable(*variables)
        if not region and required:
            raise CredentialsError(
                "vertex needs a region, such as 'global': set GOOGLE_CLOUD_LOCATION, or pass region=."
            )
        return parse_region(region or "global")

    async def _find_project(self, *, has_key: bool) -> str | None:
        variables = ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"]
        if self._publisher == "anthropic":
            variables.reverse()
        project = self.options.project or read_variable(*variables)
        if project or has_key:
            return project
        self._needs_project_of_credentials = True
        token = self.tokens.cached() or await self.tokens.renewed(self.timeout)
        return token.value.project

    def identity(self) -> Hashable:
        """A model that lacks a project fails before it fetches a token, and must not fail other models with it."""
        return super().identity(), self._needs_project_of_credentials

    def fetch_token(self) -> Token[_Access]:
        """A token from the user's credentials, or else from the application default credentials."""
        import requests
        from google.auth.transport.requests import Request

        credentials, project = self._load_credentials()
        if self._needs_project_of_credentials and not project:
            raise CredentialsError(_NO_PROJECT)
        if not credentials.valid or credentials.token == self._last_token:
            with requests.Session() as session:
                session.verify = token_server_authorities()
                credentials.refresh(Request(session))
        self._last_token = credentials.token

        headers: dict[str, str] = {}
        credentials.apply(headers)  # the token, and the project that pays for the quota
        access = _Access({name.lower(): value for name, value in headers.items()}, project)
        if credentials.expiry is None:
            return Token(access)
        return Token(access, expires_at=credentials.expiry.replace(tzinfo=UTC).timestamp())

    def _load_credentials(self) -> tuple[Any, str | None]:
        import google.auth

        credentials: Any = self.options.credentials
        if credentials is None:
            return google.auth.default(scopes=_SCOPES)
        if getattr(credentials, "requires_scopes", False):
            credentials = credentials.with_scopes(_SCOPES)
        return credentials, getattr(credentials, "project_id", None)

    def authorization(self, token: _Access, url: URL, headers: Mapping[str, str], body: bytes) -> Authorization:
        """The token as a bearer token."""
        return Authorization(token.headers)

    def is_transient(self, error: Exception) -> bool:
        """Whether the token server could not be reached, or said to try again."""
        from google.auth.exceptions import TransportError

        return isinstance(error, TransportError) or bool(getattr(error, "retryable", False))


def _address_of(region: str) -> str:
    if region == "global":
        return "https://aiplatform.googleapis.com"
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{region}-aiplatform.googleapis.com"


def model_path(model: str, action: str) -> str:
    """The path of an action under a publisher's address. The model's name may start with `models/` or a publisher."""
    name = model.rpartition("/")[2]
    return f"/models/{quote(name, safe='@')}:{action}"
