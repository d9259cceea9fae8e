"""What every request passes before any route sees it: Host, Origin, credentials, and the size and depth of its body."""

from __future__ import annotations

import asyncio
import hmac
import ipaddress
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from legato._json import loads
from legato._tasks import call_off_loop
from legato.errors import ConfigError
from legato.server.access.caller import CALLER_KEY, Caller
from legato.server.replies import explain

_PUBLIC_PATHS = ("", "/docs", "/openapi.json", "/health", "/api/health", "/ready", "/api/ready")


def is_public(path: str) -> bool:
    """Whether a path can be read without credentials."""
    return path.rstrip("/") in _PUBLIC_PATHS or path.startswith("/studio/")


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    address = _parse_address(host)
    if address is None:
        return host.strip().lower().rstrip(".") == "localhost"
    return address.is_loopback


def _parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host.strip("[] "))
    except ValueError:
        return None
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address


def host_name(host: str) -> str:
    """A Host header, or what a user wrote for one, without its scheme and its port."""
    host = host.strip().lower().rpartition("://")[2].rstrip("/")
    has_port = ":" in host and not host.endswith("]")
    return host.rpartition(":")[0] if has_port else host


@dataclass
class Gate:
    """ASGI middleware that refuses a request, or passes it on with its resource and its checked body."""

    app: ASGIApp
    token: str | None
    authenticate: Callable[[Request], Any] | None
    hosts: Collection[str]
    origins: Collection[str]
    max_body_bytes: int
    timeout: float
    """The most seconds to wait for the next piece of a body."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif scope["type"] == "http":
            await self._serve_request(scope, receive, send)
        else:
            await self._serve_websocket(scope, receive, send)

    async def _serve_websocket(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The handshake is a GET request, and gets the checks of one. No WebSocket is public."""
        handshake = Request({**scope, "type": "http", "method": "GET"})
        try:
            self._check_host(handshake)
            self._check_origin(handshake)
            scope[CALLER_KEY] = await self._sign_in(handshake)
        except Exception as error:
            await WebSocketClose(WS_1008_POLICY_VIOLATION, explain(error).message)(scope, receive, send)
            return
        await self.app(scope, receive, send)

    async def _serve_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await self._admit(scope, receive)
        except ClientDisconnect:
            return
        except Exception as error:
            await explain(error).as_response()(scope, receive, send)
            return

        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            return unread.pop() if unread else await receive()

        # Every body is JSON, whatever curl calls it. The Origin check is what keeps other sites' forms out.
        other_headers = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*other_headers, (b"content-type", b"application/json")]
        await self.app(scope, replay_body, send)

    async def _admit(self, scope: Scope, receive: Receive) -> bytes:
        """Make every check, and give the body."""
        request = Request(scope)  # Without `receive`, so that `authenticate` cannot use up the body.
        self._check_host(request)
        self._check_origin(request)
        scope[CALLER_KEY] = None
        if request.method in ("GET", "HEAD") and is_public(scope["path"].removeprefix(scope.get("root_path", ""))):
            return b""
        scope[CALLER_KEY] = await self._sign_in(request)
        body = await self._read_body(Request(scope, receive))
        if body:
            _check_json(body)
        return body

    def _check_host(self, request: Request) -> None:
        needs_credentials = bool(self.token or self.authenticate)
        peer = _parse_address(request.client.host) if request.client else None
        if not needs_credentials and peer and not peer.is_loopback:
            raise HTTPException(403, "Without a token or authenticate, this server answers only its own machine.")
        if needs_credentials and not self.hosts:
            return  # A page that points its own name at this machine has no credentials to send.
        name = host_name(request.headers.get("host", ""))
        if not is_loopback(name) and name not in self.hosts:
            raise HTTPException(403, "This Host is not allowed. Add it with --allow-host, or allowed_hosts=.")

    def _check_origin(self, request: Request) -> None:
        origin = request.headers.get("origin", "").lower()
        if not origin or origin in self.origins or "*" in self.origins:
            return
        if origin.partition("://")[2] != request.headers.get("host", "").lower():
            raise HTTPException(403, "This Origin is not allowed. Add it with --allow-origin, or allowed_origins=.")

    def _check_token(self, request: Request) -> None:
        if not self.token:
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), self.token.encode()):
            raise unauthorized()

    async def _sign_in(self, request: Request) -> Caller | None:
        """Check the credentials, and give the caller if `authenticate` tells callers apart."""
        self._check_token(request)
        if self.authenticate is None:
            return None
        caller = await call_off_loop(self.authenticate, request)
        if caller is None or caller is False or caller == "":
            raise unauthorized()
        return caller if isinstance(caller, Caller) else Caller(caller)

    async def _read_body(self, request: Request) -> bytes:
        self._check_size(int(request.headers.get("content-length") or 0))
        body = bytearray()
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self.timeout) as deadline:
                async for piece in request.stream():
                    body += piece
                    self._check_size(len(body))
                    deadline.reschedule(loop.time() + self.timeout)
        except TimeoutError:
            problem = f"No more of the body came for {self.timeout:g} s (send_timeout)."
            raise HTTPException(408, problem, {"connection": "close"}) from None
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self.max_body_bytes:
            raise HTTPException(413, f"body: it is over the limit of {self.max_body_bytes:,} bytes.")


def unauthorized() -> HTTPException:
    """The refusal of a caller who is not signed in."""
    return HTTPException(401, "Valid credentials are needed.", {"www-authenticate": "Bearer"})


def _check_json(body: bytes) -> None:
    try:
        loads(body)
    except ValueError as error:
        raise ConfigError(f"it is not usable JSON ({getattr(error, 'msg', error)}).", field="body") from None
