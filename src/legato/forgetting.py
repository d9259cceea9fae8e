"""`forget`: deleting all that Legato holds of a customer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack, aclosing
from functools import partial
from pkgutil import resolve_name

from legato._checks import as_list
from legato._components import COMPONENTS
from legato.errors import ConfigError
from legato.loop.contracts.memory import parse_owner
from legato.storage import IN_MEMORY, Component, Database, Erasure, Transaction, caches, owners


async def forget(*urls: str | Sequence[str], resource: str | None = None, tenant: str | None = None) -> dict[str, int]:
    """Stop the runs of a resource or of a whole tenant, and delete all of its data in these databases.

    Gives how many things of each kind were deleted. The databases then refuse writes from runs that began earlier.
    With both `resource` and `tenant`, only the resource is forgotten, and only if it is not another tenant's.
    Each database is erased all or nothing, so after a failure, call this again.
    """
    resource, tenant = parse_owner("resource", resource), parse_owner("tenant", tenant)
    if resource is None and tenant is None:
        raise ConfigError("forget() needs resource= or tenant=.")
    counts: Counter[str] = Counter()
    async with AsyncExitStack() as stack:
        sites = [await stack.enter_async_context(aclosing(site)) for site in _sites(urls)]
        erasure = await _whose_data(sites, resource, tenant)
        for site in sites:
            counts.update(await site.stop(erasure))
        # A tenant's resources are known only from their bindings, so those stay until every database is done.
        for site in sites:
            counts.update(await site.erase(erasure))
        for site in sites:
            await site.finish(erasure)
    return dict(counts)


def _sites(given: Sequence[str | Sequence[str]]) -> list[_Site]:
    urls = [url for each in given for url in as_list(each)]
    if not urls:
        raise ConfigError("forget() needs the URL of at least one database.")
    by_address = {site.database.url.address: site for site in map(_Site, urls)}
    if IN_MEMORY in by_address:
        raise ConfigError("forget() cannot reach a database in memory, which only its own store can see. Use a file.")
    return list(by_address.values())


async def _whose_data(sites: Sequence[_Site], resource: str | None, tenant: str | None) -> Erasure:
    """A resource may be bound to its tenant in one database, and be named alone in another."""
    if resource is not None:
        for site in sites:
            await site.database.read(partial(owners.tenant_of, resource=resource, named=tenant))
        return Erasure([resource])
    assert tenant is not None
    resources: set[str] = set()
    for site in sites:
        resources.update(await site.database.read(partial(owners.resources_of, tenant=tenant)))
    return Erasure(sorted(resources), tenant)


class _Site:
    """One database, with whichever components have tables there."""

    def __init__(self, url: str) -> None:
        self.database = Database(url, owners.OWNERS, pool_size=1)
        self._url = url

    async def stop(self, erasure: Erasure) -> Counter[str]:
        """Bring the components' tables up to date, and stop the owner's runs."""
        counts: Counter[str] = Counter()
        erasure = await self.database.read(partial(owners.within, erasure=erasure))
        for component in await self.database.read(_present_components):
            async with aclosing(Database(self._url, component, pool_size=1)) as database:
                await database.migrate()
            if component.stop:
                counts.update(await component.stop(self._url, erasure))
        return counts

    async def erase(self, erasure: Erasure) -> Counter[str]:
        """Delete the owner's data in one transaction."""

        def erase_all(db: Transaction) -> Counter[str]:
            here = owners.raise_fence(db, erasure)
            counts: Counter[str] = Counter()
            for component in _present_components(db):
                if component.erase:
                    counts.update(component.erase(db, here))
            return counts

        return await self.database.write(erase_all, long=True)

    async def finish(self, erasure: Erasure) -> None:
        """Remove the last traces: the bindings, the caches of this process, and old pages of the database's files."""
        await self.database.write(partial(owners.unbind, erasure=erasure))
        for cache in list(caches):
            cache.drop(erasure)
        await self.database.scrub()

    async def aclose(self) -> None:
        await self.database.aclose()


def _present_components(db: Transaction) -> list[Component]:
    components: list[Component] = [resolve_name(path) for path in COMPONENTS.values()]
    return [each for each in components if db.has_table(each.version_table) or each.has_older_tables(db)]
