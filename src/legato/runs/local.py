"""The executor of plain runs: each leg is a task on the event loop that begins it."""

from __future__ import annotations

from legato._tasks import uninterrupted
from legato.runs.adapters.contract import Adapter, Call, Checked, Stored
from legato.runs.executor import Handle, same_run, store_answers, store_run
from legato.runs.host.execution import Continuation, LegExecution, Terms
from legato.runs.host.host import Host, host_of
from legato.runs.store.lifecycle import Begun
from legato.runs.upkeep import Store


class LocalExecutor:
    """See `Executor`."""

    async def start(self, store: Store, call: Call, terms: Terms) -> Handle:
        """See `Executor`."""
        host = host_of(store)
        wanted = call.new_row(host.id)

        async def store_and_begin() -> Handle:
            with terms.places.taken() as place:
                begun = await store_run(store, wanted, call.texts, terms)
                if begun.run.key != wanted.key:
                    return Handle(same_run(begun.run, call), leg_number=1, after=0, is_repeat=True)
                assert call.job
                execution = LegExecution(host, begun, call.adapter, call.job, terms, place, _go_on)
            return Handle(begun.run, 1, 0, execution.leg)

        return await _accepted(await uninterrupted(store_and_begin()))

    async def answer(
        self, store: Store, stored: Stored, adapter: Adapter, checked: Checked, by: str | None, terms: Terms
    ) -> Handle:
        """See `Executor`."""
        host = host_of(store)

        async def store_and_begin() -> Handle:
            with terms.places.taken() as place:
                begun = await store_answers(store, stored.run, checked, terms, by=by, host=host.id)
                if not begun.answers:
                    return Handle(begun.run, begun.run.leg + 1, begun.run.events)
                job = Continuation(host, begun, adapter, checked.extras)
                execution = LegExecution(host, begun, adapter, job, terms, place, _go_on, checked.extras)
            return Handle(begun.run, begun.run.leg, begun.run.events, execution.leg)

        return await _accepted(await uninterrupted(store_and_begin()))


def _go_on(host: Host, ended: LegExecution, begun: Begun) -> None:
    """Begin the leg for the answers that came during the leg that has ended."""
    if begun.run.is_active and (begun.run.host, begun.run.leg) == (host.id, ended.run.leg + 1):
        adapter, extras, terms = ended.leg.adapter, ended.leg.extras.for_later_legs(), ended.terms.for_later_legs()
        job = Continuation(host, begun, adapter, extras)
        LegExecution(host, begun, adapter, job, terms, terms.places.force(), _go_on, extras)


async def _accepted(handle: Handle) -> Handle:
    if handle.leg:
        await handle.leg.accepted()
    return handle
