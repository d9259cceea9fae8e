"""The tests that every `VectorStore` has to pass."""

from __future__ import annotations

import math
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from legato._tasks import call_off_loop, run_sync
from legato.retrieval.stores import VectorEntry, VectorStore

_LARGEST_ID = 2**63 - 1


class _Namespace:
    """A new namespace of a store. Its vectors lie on a circle, and are given by their angles."""

    def __init__(self, store: VectorStore, dimensions: int) -> None:
        self._store = store
        self._name = secrets.token_hex(16)
        self._padding = [0.0] * (dimensions - 2)

    def _vector(self, degrees: float) -> list[float]:
        return [math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), *self._padding]

    async def add(self, document: int, angles: dict[int, float]) -> None:
        entries = [VectorEntry(id=id, document=document, vector=self._vector(angle)) for id, angle in angles.items()]
        await call_off_loop(self._store.add, self._name, entries)

    async def remove(self, documents: list[int] | None) -> None:
        await call_off_loop(self._store.remove, self._name, documents)

    async def expect(self, ids: set[int], *, limit: int = 100, documents: list[int] | None = None) -> None:
        found = list(await call_off_loop(self._store.nearest, self._name, self._vector(0), limit, documents))
        if sorted(found) != sorted(ids):
            raise AssertionError(f"nearest() gave {found}, and should have given {sorted(ids)}.")


def _with_namespaces(check: Callable[[Any, _Namespace, _Namespace], Awaitable[None]]) -> Callable[[Any], None]:
    """Make a plain test method of `check`, which is given two namespaces, and leaves nothing in the store."""

    async def checked(contract: VectorStoreContract) -> None:
        store = contract.make_store()
        first, second = _Namespace(store, contract.dimensions), _Namespace(store, contract.dimensions)
        try:
            await check(contract, first, second)
        finally:
            await first.remove(None)
            await second.remove(None)

    def test(self: VectorStoreContract) -> None:
        run_sync(checked(self))

    test.__name__, test.__doc__ = check.__name__, check.__doc__
    return test


class VectorStoreContract:
    """Subclass this in a test file, under a name that starts with `Test`, and define `make_store`."""

    dimensions = 8
    """The size of the tests' vectors. Set it if the store takes only one size."""

    def make_store(self) -> VectorStore:
        """The store to test."""
        raise NotImplementedError(f"{type(self).__name__} has to define make_store().")

    @_with_namespaces
    async def test_the_nearest_entries_are_found_at_once(self, namespace: _Namespace, other: _Namespace) -> None:
        """A search sees an addition that has returned, and keeps to its limit."""
        await namespace.add(1, {1: 170, 2: 10, 3: 80, 4: -30})
        await namespace.expect({2, 4}, limit=2)
        await namespace.expect({1, 2, 3, 4})

    @_with_namespaces
    async def test_an_entry_replaces_one_of_the_same_id(self, namespace: _Namespace, other: _Namespace) -> None:
        """Adding may be repeated."""
        await namespace.add(1, {1: 0, 2: 40})
        await namespace.add(1, {1: 90})
        await namespace.expect({2}, limit=1)
        await namespace.expect({1, 2})

    @_with_namespaces
    async def test_large_ids_stay_exact(self, namespace: _Namespace, other: _Namespace) -> None:
        """A store that keeps ids as floats, or in 32 bits, fails this."""
        await namespace.add(_LARGEST_ID // 2**32, {_LARGEST_ID: 0, _LARGEST_ID - 1: 10})
        await namespace.expect({_LARGEST_ID, _LARGEST_ID - 1}, documents=[_LARGEST_ID // 2**32])

    @_with_namespaces
    async def test_documents_apply_before_the_limit(self, namespace: _Namespace, other: _Namespace) -> None:
        """A filter is not applied to the nearest entries afterwards."""
        await namespace.add(1, {id: id / 10 for id in range(1, 200)})
        await namespace.add(2, {200: 100})
        await namespace.add(3, {300: 120, 301: 170})
        await namespace.expect({200, 300}, limit=2, documents=[2, 3, 4])

    @_with_namespaces
    async def test_a_removed_document_is_gone(self, namespace: _Namespace, other: _Namespace) -> None:
        """Removing may be repeated, and may name what was never there."""
        await namespace.remove([1])
        await namespace.add(1, {1: 0, 2: 10})
        await namespace.add(2, {3: 20})
        await namespace.remove([1, 9])
        await namespace.remove([1])
        await namespace.expect({3})

    @_with_namespaces
    async def test_namespaces_are_apart(self, first: _Namespace, second: _Namespace) -> None:
        """A namespace is empty at first, is removed by itself, and can then be used again."""
        await first.add(1, {1: 0})
        await second.expect(set())
        await second.add(2, {2: 0})
        await first.expect({1})
        await first.remove(None)
        await first.expect(set())
        await second.expect({2})
        await first.add(3, {3: 0})
        await first.expect({3})
