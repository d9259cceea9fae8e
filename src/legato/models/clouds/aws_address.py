"""Bedrock's address, by the settings that AWS's own SDKs honour. It is built here since botocore may be absent."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from legato.errors import CredentialsError
from legato.models.clouds.base import read_variable

# By the start of a region's name: the domain, and the domain that also has IPv6.
_DOMAINS = {
    "cn-": ("amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    "eusc-": ("amazonaws.eu", "api.amazonwebservices.eu"),
    "us-iso-": ("c2s.ic.gov", "api.aws.ic.gov"),
    "us-isob-": ("sc2s.sgov.gov", "api.aws.scloud"),
    "eu-isoe-": ("cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    "us-isof-": ("csp.hci.ic.gov", "api.aws.hci.ic.gov"),
    "": ("amazonaws.com", "api.aws"),
}

Profile = Mapping[str, Any]


def configured_address(profile: Profile) -> str | None:
    """The address that the environment or the profile names, as for a VPC endpoint or an emulator."""
    if _is_on("ignore_configured_endpoint_urls", profile):
        return None
    return read_variable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL") or profile.get("endpoint_url")


def regional_address(region: str, profile: Profile) -> str:
    """The runtime's own address in a region."""
    domain, dual_stack_domain = next(domains for start, domains in _DOMAINS.items() if region.startswith(start))
    if _is_on("use_dualstack_endpoint", profile):
        domain = dual_stack_domain
    service = "bedrock-runtime-fips" if _is_on("use_fips_endpoint", profile) else "bedrock-runtime"
    return f"https://{service}.{region}.{domain}"


def _is_on(setting: str, profile: Profile) -> bool:
    value = read_variable(f"AWS_{setting.upper()}") or profile.get(setting, "")
    return str(value).lower() == "true"


@functools.lru_cache(maxsize=16)
def read_profile(name: str | None, variables: frozenset[tuple[str, str]]) -> Profile:
    """A profile of the AWS config file, which is read only if botocore is installed. `variables` keys the cache."""
    try:
        from botocore.exceptions import BotoCoreError  # type: ignore[import-untyped]
        from botocore.session import Session  # type: ignore[import-untyped]
    except ImportError:
        return {}
    try:
        session = Session()
        config = session.full_config
        profile = config["profiles"].get(name, {}) if name else session.get_scoped_config()
    except BotoCoreError as error:
        raise CredentialsError(f"bedrock cannot read the AWS profile: {error}") from None
    services = config.get("services", {}).get(profile.get("services"), {})
    return {**profile, **services.get("bedrock_runtime", {})}
