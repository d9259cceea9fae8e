"""What a company's network asks for: its proxy, and its certificate authority."""

from __future__ import annotations

import functools
import os
import ssl
import sys
from typing import TYPE_CHECKING

from legato.errors import ModelError

if TYPE_CHECKING:
    from yarl import URL


def find_proxy(url: URL) -> URL | None:
    """The proxy that the environment or the system names for `url`."""
    from urllib.request import getproxies, proxy_bypass

    from yarl import URL

    proxies = getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address:
        return None
    if proxy_bypass(f"{url.host}:{url.port}") or _is_in_listed_network(url.host or "", proxies.get("no", "")):
        return None
    try:
        proxy = URL(address if "://" in address else f"http://{address}")
    except ValueError:  # the address stays out of the error, because it may hold a password
        raise ModelError("The proxy's address is not a URL. Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY.") from None
    if proxy.scheme not in ("http", "https"):
        raise ModelError(
            f"A {proxy.scheme} proxy is not supported. Set {url.scheme.upper()}_PROXY to an HTTP proxy, "
            f"or add {url.host} to NO_PROXY."
        )
    return proxy


def _is_in_listed_network(host: str, no_proxy: str) -> bool:
    """Whether `host` is an IP address in a range that NO_PROXY lists. urllib compares only names."""
    import ipaddress

    for entry in no_proxy.split(","):
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(" []"), strict=False):
                return True
        except ValueError:
            continue
    return False


def default_ssl_context(ca_bundle: str | None = None) -> ssl.SSLContext:
    """A context that trusts `ca_bundle`, or else what the environment names, or else the system's authorities."""
    return _load_ssl_context(ca_bundle, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.lru_cache(maxsize=16)
def _load_ssl_context(ca_bundle: str | None, cert_file: str | None, cert_directory: str | None) -> ssl.SSLContext:
    # Connections are pooled by context, so equal settings have to give the same object.
    if sys.platform == "darwin" or sys.platform == "win32":
        if not (ca_bundle or cert_file or cert_directory):
            import truststore  # OpenSSL cannot ask the Keychain, or Windows' verifier

            return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context = ssl.create_default_context(cafile=ca_bundle)  # OpenSSL reads the two variables itself
    except OSError as error:
        raise ModelError(f"The certificates in {ca_bundle} cannot be read ({error}).") from None
    context.set_alpn_protocols(["http/1.1"])
    return context
