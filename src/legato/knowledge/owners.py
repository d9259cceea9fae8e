"""Who a document belongs to: everyone, a tenant or a resource. The tables hold that as one key, the `owner`."""

from __future__ import annotations

from legato.errors import ConfigError
from legato.loop.contracts.memory import parse_id
from legato.storage import as_key, from_key

SHARED = ""
_TENANT_PREFIX = "\\Tenant:"  # `as_key` gives no resource a key that starts so


def parse_owner(resource: object, tenant: object) -> str:
    """The owner of a document that is added with these names. A resource comes before its tenant."""
    tenant_owner = SHARED if tenant is None else _TENANT_PREFIX + _parse_key("tenant", tenant)
    return tenant_owner if resource is None else _parse_key("resource", resource)


def visible_owners(resource: object, tenant: object) -> list[str]:
    """The owners whose documents a search with these names may find."""
    return sorted({SHARED, parse_owner(None, tenant), parse_owner(resource, None)})


def resource_of(owner: str) -> str | None:
    """The resource, if the owner is one."""
    return None if owner == SHARED or owner.startswith(_TENANT_PREFIX) else from_key(owner)


def tenant_of(owner: str) -> str | None:
    """The tenant, if the owner is one."""
    return from_key(owner.removeprefix(_TENANT_PREFIX)) if owner.startswith(_TENANT_PREFIX) else None


def _parse_key(kind: str, name: object) -> str:
    if name == "":
        raise ConfigError(f"{kind} cannot be empty. Leave it out for documents that everyone may find.")
    return as_key(parse_id(kind, name))
