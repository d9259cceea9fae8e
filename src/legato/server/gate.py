"""What every request passes before any route sees it: Host, Origin, credentials, and the size and depth of its body."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from legato._json import loads
from legato._tasks import call_off_loop
from legato.run.contracts.memory import parse_id
from legato.server.replies import failure

RESOURCE = "legato.resource"  # in the scope: what `authenticate` answered, or None
_PUBLIC = ("", "/docs", "/openapi.json", "/health", "/api/health")
_IS_JSON = b"content-type", b"application/json"


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    address = _address(host)
    return address.is_loopback if address else host.strip().lower().rstrip(".") == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host.strip("[] "))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def host_name(host: str) -> str:
    """A Host header, or what a user wrote for one, without its scheme and port."""
    host = host.strip().lower().rpartition("://")[2].rstrip("/")
    return host if host.endswith("]") or ":" not in host else host.rpartition(":")[0]


@dataclass
class Gate:
    """ASGI middleware."""

    app: ASGIApp
    token: str | None
    authenticate: Callable[[Request], Any] | None
    hosts: Collection[str]
    origins: Collection[str]
    max_body_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, path = Request(scope, receive), scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            self._check_address(request)
            is_public = path.rstrip("/") in _PUBLIC or path.startswith("/studio/")
            scope[RESOURCE] = None if is_public else await self._resource(Request(scope))
            unread = [{"type": "http.request", "body": b"" if is_public else await self._body(request)}]
        except ClientDisconnect:
            return None
        except Exception as error:
            return await failure(error)(scope, receive, send)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        # Every body is JSON, whatever curl calls it. The Origin check is what keeps other sites' forms out.
        scope["headers"] = [*(pair for pair in scope["headers"] if pair[0] != b"content-type"), _IS_JSON]
        return await self.app(scope, replay, send)

    def _check_address(self, request: Request) -> None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        has_credentials = self.token or self.authenticate
        peer = request.client and _address(request.client.host)
        if not has_credentials and peer and not peer.is_loopback:
            raise HTTPException(403, "Without a token or authenticate, this server answers only its own machine.")
        # A page that points its own name at this machine has no credentials to send.
        if self.hosts or not has_credentials:
            if not is_loopback(host_name(host)) and host_name(host) not in self.hosts:
                raise HTTPException(403, "This Host is not allowed. Add it with --allow-host, or allowed_hosts=.")
        if origin and origin.lower().partition("://")[2] != host and not {origin.lower(), "*"} & {*self.origins}:
            raise HTTPException(403, "This Origin is not allowed. Add it with --allow-origin, or allowed_origins=.")

    async def _resource(self, request: Request) -> str | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        refused = HTTPException(401, "Valid credentials are needed.", {"www-authenticate": "Bearer"})
        if self.token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), self.token.encode())
        ):
            raise refused
        if self.authenticate is None:
            return None
        if (resource := await call_off_loop(self.authenticate, request)) is None or resource is False or resource == "":
            raise refused
        return parse_id("resource", resource)

    async def _body(self, request: Request) -> bytes:
        too_large = HTTPException(413, f"body: it is over the limit of {self.max_body_bytes:,} bytes.")
        if int(request.headers.get("content-length") or 0) > self.max_body_bytes:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self.max_body_bytes:
                raise too_large
        try:
            if body:
                loads(bytes(body))
        except ValueError as error:
            raise HTTPException(400, f"body: it is not usable JSON ({getattr(error, 'msg', error)}).") from None
        return bytes(body)
