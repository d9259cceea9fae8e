"""Who a document belongs to: everyone, a tenant or a resource. The tables hold that as one key, the `owner`."""

from __future__ import annotations

from legato.errors import ConfigError
from legato.loop.contracts.memory import parse_id
from legato.storage import Transaction, as_key, from_key, owners

SHARED = ""
_TENANT_PREFIX = "\\Tenant:"  # `as_key` gives no resource a key that starts so


def parse_owner(resource: object, tenant: object) -> str:
    """The owner of a document that is added with these names. A resource comes before its tenant."""
    tenant_owner = SHARED if tenant is None else _TENANT_PREFIX + _parse_key("tenant", tenant)
    return tenant_owner if resource is None else _parse_key("resource", resource)


def visible_owners(db: Transaction, resource: object, tenant: object) -> list[str]:
    """The owners whose documents a search with these names may find. A resource brings the tenant that it is bound to.

    Raises `ThreadAccessError` if `tenant` is another one.
    """
    own, named = parse_owner(resource, None), parse_owner(None, tenant)
    bound = owners.tenant_of(db, resource_of(own), tenant_of(named))
    return sorted({SHARED, own, named, parse_owner(None, bound)})


def bind(db: Transaction, resource: object, tenant: object, began_at: float | None) -> None:
    """Bind a resource to its tenant. Raises as `owners.admit_write` does."""
    own, named = parse_owner(resource, None), parse_owner(None, tenant)
    owners.admit_write(db, resource_of(own), tenant_of(named), began_at=began_at)


def admit(db: Transaction, owner: str, *, began_at: float | None = None) -> None:
    """Begin a write for an owner. See `owners.admit_write`."""
    owners.admit_write(db, resource_of(owner), tenant_of(owner), began_at=began_at)


def digest_of(owner: str) -> str:
    """The owner's key in a cache."""
    tenant = tenant_of(owner)
    return owners.digest_of("resource", from_key(owner)) if tenant is None else owners.digest_of("tenant", tenant)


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
