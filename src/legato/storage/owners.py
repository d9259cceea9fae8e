"""What every part of a database has to agree on: which tenant a resource belongs to, and who has been forgotten."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterable, Sequence
from typing import Literal

from legato.errors import ForgottenError, ThreadAccessError
from legato.storage.driver import Transaction
from legato.storage.erasure import Erasure
from legato.storage.keys import as_key, from_key
from legato.storage.migrations import Component

_LOCK_CLASS = int.from_bytes(b"Lgto")
_TENANT_OF = "SELECT tenant FROM legato_owners WHERE resource = $1"
_STANDING_OF_OWNER = f"SELECT ({_TENANT_OF}), (SELECT max(forgotten_at) FROM legato_forgotten WHERE owner IN ($2, $3))"


def _version_1(db: Transaction) -> None:
    db.execute("CREATE TABLE legato_owners (resource TEXT PRIMARY KEY, tenant TEXT NOT NULL)")
    db.execute("CREATE INDEX legato_owners_by_tenant ON legato_owners (tenant)")
    # `owner` is a digest, so that no name stays.
    db.execute("CREATE TABLE legato_forgotten (owner TEXT PRIMARY KEY, forgotten_at DOUBLE PRECISION NOT NULL)")


OWNERS = Component(name="owners", version_table="legato_owners_version", migrations=[_version_1], erase=None)
"""These tables come with those of every component that holds customers' data. `unbind` erases them last."""


def digest_of(kind: Literal["resource", "tenant"], name: str) -> str:
    """A key for an owner that does not show the owner's name."""
    return hashlib.sha256(f"{kind}:{name}".encode(errors="surrogatepass")).hexdigest()[:32]


def tenant_of(db: Transaction, resource: str | None, named: str | None = None) -> str | None:
    """The tenant that a resource is bound to, or None. Raises `ThreadAccessError` if `named` is another tenant."""
    if resource is None:
        return None
    return _bound_tenant(db.value(_TENANT_OF, as_key(resource)), resource, named)


def _bound_tenant(key: str | None, resource: str | None, named: str | None) -> str | None:
    if key is None:
        return None
    if named is not None and as_key(named) != key:
        raise ThreadAccessError(
            f"The resource {resource!r} belongs to another tenant. Resources' names are global, so give them a prefix."
        )
    return from_key(key)


def resources_of(db: Transaction, tenant: str) -> list[str]:
    """The resources that are bound to a tenant."""
    return [from_key(key) for (key,) in db.rows("SELECT resource FROM legato_owners WHERE tenant = $1", as_key(tenant))]


def admit_write(db: Transaction, resource: str | None, tenant: str | None, *, began_at: float | None) -> str | None:
    """Call this first in each transaction that writes for an owner. It gives the tenant: as named, or as bound.

    The first write that names both binds the resource to the tenant, and a later one with another tenant raises
    `ThreadAccessError`. `began_at` is when the run that writes began, or None outside a run. If the owner has been
    forgotten since, this raises `ForgottenError`. After either error nothing is changed, and `db` can still be used.
    """
    digests = _digests([] if resource is None else [resource], tenant)
    if not digests:
        return None
    _lock(db, digests, shared=True)
    resource_key = None if resource is None else as_key(resource)
    [(tenant_key, forgotten_at)] = db.rows(_STANDING_OF_OWNER, resource_key, digests[0], digests[-1])
    if began_at is not None and forgotten_at is not None and forgotten_at >= began_at:
        raise ForgottenError("The run's owner was forgotten after the run began, so nothing of it is stored.")
    bound = _bound_tenant(tenant_key, resource, tenant)
    if bound is None and resource is not None and tenant is not None:
        sql = "INSERT INTO legato_owners VALUES ($1, $2) ON CONFLICT DO NOTHING"
        db.execute(sql, as_key(resource), as_key(tenant))
        bound = tenant_of(db, resource, tenant)  # Another component may have bound the resource meanwhile.
    return bound or tenant


def raise_fence(db: Transaction, erasure: Erasure) -> Erasure:
    """Wait for the owner's writes that are under way, and refuse any more from the runs that have begun by now.

    Gives `erasure` with the resources that its tenant has in this database.
    """
    if erasure.tenant is not None:
        _lock(db, _digests([], erasure.tenant), shared=False)  # No resource can join the tenant after this.
        erasure = within(db, erasure)
    digests = _digests(erasure.resources, erasure.tenant)
    _lock(db, digests, shared=False)
    now = time.time()
    db.execute_many(
        "INSERT INTO legato_forgotten VALUES ($1, $2) ON CONFLICT (owner) DO UPDATE SET forgotten_at = $2",
        [(digest, now) for digest in digests],
    )
    return erasure


def within(db: Transaction, erasure: Erasure) -> Erasure:
    """A tenant's erasure with the resources that are bound to it here, and without those that are another's here."""
    if erasure.tenant is None:
        return erasure
    own = set(resources_of(db, erasure.tenant))
    unbound = [resource for resource in erasure.resources if resource not in own and tenant_of(db, resource) is None]
    return Erasure(sorted([*own, *unbound]), erasure.tenant)


def unbind(db: Transaction, erasure: Erasure) -> None:
    """Delete the bindings of the resources that have been erased."""
    within(db, erasure).delete_rows(db, "legato_owners")


def _digests(resources: Iterable[str], tenant: str | None) -> list[str]:
    digests = [digest_of("resource", resource) for resource in resources]
    return digests if tenant is None else [*digests, digest_of("tenant", tenant)]


def _lock(db: Transaction, digests: Sequence[str], *, shared: bool) -> None:
    """Owners share 256 locks, since Postgres could not hold one for each resource of a large tenant."""
    if db.dialect.name == "sqlite":  # There, a write has the whole file to itself.
        return
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    numbers = sorted({int(digest[:2], 16) for digest in digests})
    db.execute("SELECT " + ", ".join(f"{function}({_LOCK_CLASS}, {number})" for number in numbers))
