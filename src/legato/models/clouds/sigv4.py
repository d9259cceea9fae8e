"""AWS Signature Version 4.

botocore can sign too, but it writes each request's session token to its debug log.
"""

from __future__ import annotations

import hashlib
import hmac
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from yarl import URL

_ALGORITHM = "AWS4-HMAC-SHA256"


@dataclass(frozen=True, repr=False)
class AwsKeys:
    """The keys that sign a request."""

    access_key: str
    secret_key: str
    session_token: str | None


def sign_post(
    url: URL, headers: Mapping[str, str], body: bytes, *, keys: AwsKeys, region: str, service: str
) -> dict[str, str]:
    """The headers to add to a POST request, whose own headers have lower-case names."""
    timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    added = {"x-amz-date": timestamp}
    if keys.session_token:
        added["x-amz-security-token"] = keys.session_token

    # Proxies may change other headers, so only those that AWS requires are signed.
    signed = {"host": url.host_port_subcomponent or ""}
    for name, value in {**headers, **added}.items():
        if name in ("host", "content-type") or name.startswith("x-amz-"):
            signed[name] = " ".join(value.split())
    signed_names = ";".join(sorted(signed))

    canonical_request = [
        "POST",
        quote(url.raw_path),  # the path is already escaped, and AWS wants it escaped a second time
        _canonical_query(url),
        "".join(f"{name}:{signed[name]}\n" for name in sorted(signed)),
        signed_names,
        hashlib.sha256(body).hexdigest(),
    ]
    request_digest = hashlib.sha256("\n".join(canonical_request).encode()).hexdigest()

    scope_parts = (timestamp[:8], region, service, "aws4_request")
    scope = "/".join(scope_parts)
    signing_key = f"AWS4{keys.secret_key}".encode()
    for part in scope_parts:
        signing_key = hmac.digest(signing_key, part.encode(), "sha256")
    string_to_sign = "\n".join((_ALGORITHM, timestamp, scope, request_digest))
    signature = hmac.digest(signing_key, string_to_sign.encode(), "sha256").hex()

    added["authorization"] = (
        f"{_ALGORITHM} Credential={keys.access_key}/{scope}, SignedHeaders={signed_names}, Signature={signature}"
    )
    return added


def _canonical_query(url: URL) -> str:
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in url.query.items())
    return "&".join(f"{name}={value}" for name, value in pairs)
