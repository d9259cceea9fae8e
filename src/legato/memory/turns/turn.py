"""One run's access to its thread: `Memory`'s side of the loop's contract."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from legato._tasks import log, wait_until_done
from legato.errors import AbortError, ConfigError, LegatoError, StoreError
from legato.loop.contracts.memory import LoadedContext, RunEnding, ThreadRequest
from legato.loop.contracts.pause import Decisions, Pause
from legato.loop.contracts.processor import RunContext, Trip
from legato.loop.contracts.summary import Summary
from legato.memory.prompt import titles, window, working
from legato.memory.prompt.observing import Observer, compaction_for
from legato.memory.prompt.working import WorkingMemory
from legato.memory.recall.prompt import recall_prompt
from legato.memory.settings import RecallSettings, Settings
from legato.memory.tables import calls, claims, endings, history, kept, paging, threads, writing
from legato.memory.tables.store import Session
from legato.memory.tables.threads import Thread
from legato.memory.turns import intake
from legato.memory.turns.backend import Backend
from legato.memory.turns.loading import Loaded, Loader
from legato.messages import Message, ToolCall
from legato.messages.pairing import rename_calls
from legato.storage import as_key, owners
from legato.tools import Tool

T = TypeVar("T")
_NOT_UP_TO_DATE = "The turn is stored, but the thread's title or notes are not up to date"


class _Opening(NamedTuple):
    """What a run reads of its thread before anything else."""

    thread: Thread | None
    bound_tenant: str | None
    agent_path: tuple[str, ...]
    working_memory: WorkingMemory | None
    has_expired_claims: bool
    is_empty: bool
    loaded: Loaded | None
    """What `load` needs, if that could be read as well."""


class ThreadTurn:
    """See `legato.loop.contracts.memory.Turn`. `open` has to be called first."""

    def __init__(self, backend: Backend, settings: Settings, request: ThreadRequest, run_key: str) -> None:
        self._backend = backend
        self._settings = settings
        self._request = request
        self._thread_id = request.thread
        self._owner = run_key
        self._superseded_ids = () if settings.read_only else request.replaces
        self._live = backend.live_turns.begin(request.thread, request.abort_signal)
        self._thread: Thread | None = None
        self._has_unused_thread = False
        """Whether this run created the thread, and has stored no message in it."""
        self._working_memory: WorkingMemory | None = None
        self._stored_agent_path: tuple[str, ...] = ()
        self._new_window_start: window.WindowStart | None = None
        self._loaded_early: Loaded | None = None
        self._reserved_ids: set[str] = set()
        self._begun_ids: set[str] = set()
        self._has_made_thread = False
        self._renewing_claims: asyncio.Task[None] | None = None
        self.tenant = request.tenant
        self.tools: Sequence[Tool] = ()
        self.agent_path: tuple[str, ...] = ()
        self.ending: RunEnding | None = None
        self.summary: Summary | None = None
        self._stored_summary: Summary | None = None
        self.compaction = compaction_for(settings.observational_memory) if settings.observational_memory else None
        self.saves_per_step = settings.observational_memory is None
        self.has_upkeep = settings.generate_title is not None or settings.observational_memory is not None

    async def open(self) -> None:
        """Check the thread's owner, and create or update the thread if need be."""
        try:
            await self._backend.live_turns.wait_for_stopped(self._live)
            opening = await self._read(self._read_opening)
            self._thread = opening.thread
            self.tenant = self.tenant or opening.bound_tenant
            if not self._settings.read_only and self._needs_preparing(opening):
                self._thread, self._has_made_thread = await self._write(self._prepare_thread)
                self._has_unused_thread = self._has_made_thread
                if opening.thread is not None and opening.thread.created_at != self._thread.created_at:
                    opening = await self._read(self._read_opening)  # what was read has been deleted since
        except BaseException:
            await self.close()
            raise
        self.agent_path = self._stored_agent_path = opening.agent_path
        self._loaded_early = opening.loaded
        self._working_memory = opening.working_memory
        if self._working_memory is not None and not self._settings.read_only:
            self.tools = [self._working_memory.tool()]

    def _read_opening(self, db: Session) -> _Opening:
        bound_tenant = owners.tenant_of(db.transaction, self._request.resource, self._request.tenant)
        thread = threads.find(db, self._thread_id)
        working_settings = self._settings.working_memory
        has_expired_claims = bool(claims.expired(db, self._thread_id, except_owner=self._owner))
        messages = self._request.final_input
        loaded = None
        # Closing a claim changes the history. So does an earlier run that turns out to be stopping.
        if messages is not None and not has_expired_claims and self._live.is_first:
            loaded = self._loader(messages, {}).try_without_writing(db)
        return _Opening(
            thread=thread,
            bound_tenant=bound_tenant,
            agent_path=tuple(threads.agent_paths(db, self._thread_id).get(self._request.agent or "", ())),
            working_memory=WorkingMemory.read(db, self._thread_id, working_settings) if working_settings else None,
            has_expired_claims=has_expired_claims,
            is_empty=not (loaded and loaded.context.history) and paging.counts(db, self._thread_id).messages == 0,
            loaded=loaded,
        )

    def _needs_preparing(self, opening: _Opening) -> bool:
        """Whether the thread is empty, has claims to close, or lacks something that the request says about it."""
        request, thread = self._request, opening.thread
        if thread is None or opening.is_empty or opening.has_expired_claims:
            return True
        if request.tenant and not opening.bound_tenant:
            return True
        if (request.title and not thread.title) or (request.agent and not thread.agent):
            return True
        return not request.metadata.items() <= thread.metadata.items()

    def _prepare_thread(self, db: Session) -> tuple[Thread, bool]:
        """The thread, and whether it is new. The touch keeps the run that created it from deleting it as unused."""
        request = self._request
        is_new = threads.find(db, self._thread_id) is None
        thread = threads.ensure(
            db, self._thread_id, title=request.title, metadata=request.metadata, agent=request.agent
        )
        claims.close_expired(db, self._thread_id, except_owner=self._owner)
        return (thread, True) if is_new else (threads.touch(db, self._thread_id), False)

    async def load(self, messages: Sequence[Message], decisions: Decisions) -> LoadedContext:
        """Read the thread for this input."""
        if decisions and self._settings.read_only:
            raise ConfigError("A paused run cannot be resumed with read_only: its calls could then run twice.")
        try:
            return await self._load(messages, decisions)
        except BaseException:
            if decisions:  # no tool has started, so the calls can be decided again
                with suppress(StoreError):
                    await self._write(partial(claims.release, thread=self._thread_id, owner=self._owner))
            raise

    async def _load(self, messages: Sequence[Message], decisions: Decisions) -> LoadedContext:
        loaded = self._loaded_early or await self._load_now(self._loader(messages, decisions))
        if decisions:
            self._keep_renewing_claims()
        self._new_window_start = loaded.new_window_start
        context = loaded.context
        self._stored_summary = context.summary
        if self._working_memory is not None:
            context.system.append(self._working_memory.prompt(read_only=self._settings.read_only))
        if self._settings.semantic_recall:
            context.recalled = await self._recall(context, self._settings.semantic_recall)
        return context

    def _keep_renewing_claims(self) -> None:
        if self._renewing_claims is None:
            renewing = claims.keep_renewing(self._backend.store, self._request.resource, self._thread_id, self._owner)
            self._renewing_claims = asyncio.create_task(renewing)

    def _loader(self, messages: Sequence[Message], decisions: Decisions) -> Loader:
        return Loader(
            thread=self._thread_id,
            owner=self._owner,
            settings=self._settings,
            messages=messages,
            decisions=decisions,
            superseded_ids=self._superseded_ids,
            takes_summary=self._request.takes_summary,
        )

    async def _load_now(self, loader: Loader) -> Loaded:
        def read(db: Session) -> Loaded | None:
            threads.check_access(db, self._thread_id, must_exist=False)
            return loader.try_without_writing(db)

        def write(db: Session) -> Loaded:
            threads.check_access(db, self._thread_id, must_exist=False)
            return loader.load(db)

        await self._backend.live_turns.wait_for_stopped(self._live)
        return await self._read(read) or await self._write(write)

    async def _recall(self, context: LoadedContext, settings: RecallSettings) -> list[Message]:
        user_texts = [message.text for message in [*context.history, *context.new] if message.role == "user"]
        found = await self._backend.recaller.search_for_prompt(
            user_texts[-1] if user_texts else "",
            settings,
            resource=self._request.resource,
            thread=self._thread_id,
            excluded_ids=[*self._superseded_ids, *(message.id for message in context.history)],
            warn=context.warnings.append,
        )
        return [recall_prompt(found)] if found else []

    async def amend(self, calls: Sequence[ToolCall]) -> None:
        """Replace the stored calls that have these ids."""

        def amend_calls(db: Session) -> None:
            self._check_same_thread(db)
            for call in calls:
                writing.amend_call(db, self._thread_id, call)

        if calls and not self._settings.read_only:
            await self._write(amend_calls)

    async def reserve_ids(self, message: Message) -> Message:
        """`message`, with call ids that the thread has never had.

        The reservation matters only while the run lives, and the run's save syncs it to disk too.
        """
        if self._settings.read_only:
            return message
        wanted_ids = [call.tool_call_id for call in message.tool_calls]
        reserve = partial(calls.reserve_ids, thread=self._thread_id, wanted_ids=wanted_ids, owner=self._owner)
        reserved_ids = await self._write(reserve, synced=self._request.is_durable)
        self._reserved_ids.update(reserved_ids)
        return message if reserved_ids == wanted_ids else rename_calls(message, reserved_ids)

    async def begin_call(self, call: ToolCall, turn: int | None) -> None:
        """Claim a call that is about to start, as a decided call is claimed."""
        if self._settings.read_only:
            return
        self._reserved_ids.discard(call.tool_call_id)  # Its result now has a claim to end.
        self._begun_ids.add(call.tool_call_id)
        await self._write(
            partial(claims.claim_started, thread=self._thread_id, call=call, turn=turn, owner=self._owner)
        )
        self._keep_renewing_claims()

    async def withdraw(self, call_ids: Collection[str]) -> None:
        """Answer those of these calls that still wait."""
        if not self._settings.read_only:
            await self._write(partial(intake.withdraw, thread=self._thread_id, call_ids=call_ids))

    async def replace(self, old_ids: Sequence[str], new: Sequence[Message]) -> None:
        """Put `new` in place of stored messages."""

        def replace_messages(db: Session) -> Thread | None:
            self._check_same_thread(db)
            writing.substitute(db, self._thread_id, old_ids, new)
            return threads.find(db, self._thread_id) if paging.counts(db, self._thread_id).messages == 0 else None

        if not self._settings.read_only and (emptied := await self._write(replace_messages)):
            self._thread = emptied
            self._has_unused_thread = self._has_made_thread

    async def save(
        self, messages: Sequence[Message], pauses: Sequence[Pause], turn: int | None, *, synced: bool = True
    ) -> int | None:
        """Add to the turn, all or nothing."""
        if self._settings.read_only:
            return turn
        if turn is None:
            await self._backend.live_turns.wait_for_stopped(self._live)
        turn, self._working_memory = await self._write(lambda db: self._save(db, messages, pauses, turn), synced=synced)
        self._stored_agent_path = self.agent_path
        self._stored_summary = self.summary
        if messages:
            self._superseded_ids = ()
            self._has_unused_thread = False
        return turn

    def _save(
        self, db: Session, messages: Sequence[Message], pauses: Sequence[Pause], turn: int | None
    ) -> tuple[int | None, WorkingMemory | None]:
        """This transaction may be repeated, even after its commit, so it changes nothing on `self`."""
        thread = self._thread_id
        self._check_same_thread(db)
        if messages and self._superseded_ids:
            self._delete_superseded(db)
        if turn is None and messages and messages[0].role == "tool":
            messages = self._after_late_results(db, messages)
        if turn is None:
            turn = history.turn_of(db, thread, messages[:1])  # set if this save, or a durable run, is repeated
        else:
            call_ids = [result.tool_call_id for message in messages for result in message.tool_results]
            call_ids += [pause.call.tool_call_id for pause in pauses]
            claims.retract_unknown_outcomes(db, thread, call_ids, self._owner)
        added = writing.add(db, thread, messages, turn, reserved_ids=self._reserved_ids)
        for pause in pauses:
            paused_in = calls.turn_paused_in(db, thread, pause.call.tool_call_id)
            calls.set_pause(db, thread, pause, paused_in or added.turn, owner=self._owner)
        if self._begun_ids and self.ending and self.ending.finish_reason:  # A guard may have removed a call.
            calls.end_pauses(db, thread, self._begun_ids - {pause.call.tool_call_id for pause in pauses})
        if self.ending is not None:
            endings.record(db, thread, self._owner, self.ending, added.turn)
        if self.agent_path != self._stored_agent_path:
            threads.merge_agent_paths(db, thread, {self._request.agent or "": list(self.agent_path)})
        if self.summary and self.summary != self._stored_summary:
            kept.store_summary(db, thread, self.summary)
        kept.store_found_tools(db, thread, added.messages)
        if self._new_window_start is not None:
            window.store_start(db, thread, self._new_window_start)
        return added.turn, self._update_working_memory(db, added.messages)

    def _after_late_results(self, db: Session, messages: Sequence[Message]) -> Sequence[Message]:
        """Store the first message with the calls that it answers, if they waited in an earlier turn. Gives the rest."""
        call_ids = [result.tool_call_id for result in messages[0].tool_results]
        paused_in = calls.turn_paused_in(db, self._thread_id, call_ids[0]) if call_ids else None
        if paused_in is None:
            return messages
        claims.retract_unknown_outcomes(db, self._thread_id, call_ids, self._owner)
        writing.add(db, self._thread_id, messages[:1], paused_in)
        return messages[1:]

    def _check_same_thread(self, db: Session) -> None:
        """A thread that was made anew under the same id counts its turns anew, so this run has no place in it."""
        created_at = threads.creation_time(db, self._thread_id)
        if self._thread is None or created_at != self._thread.created_at:
            raise StoreError(f"The thread {self._thread_id!r} was deleted during this run.")

    def _delete_superseded(self, db: Session) -> None:
        """Only once for a run: an edited message is stored under the id of the message that it supersedes."""
        sql = "UPDATE legato_threads SET superseding_run = $2 WHERE id = $1 AND coalesce(superseding_run, '') <> $2"
        if db.execute(sql, as_key(self._thread_id), self._owner).rowcount > 0:
            writing.delete(db, self._thread_id, self._superseded_ids)

    def _update_working_memory(self, db: Session, added: Sequence[Message]) -> WorkingMemory | None:
        if self._working_memory is None:
            return None
        own_updates = [
            call
            for call in working.successful_updates(added)
            if calls.is_owned_by(db, self._thread_id, call.tool_call_id, self._owner)
        ]
        return self._working_memory.apply(db, own_updates)

    async def finish(self, messages: Sequence[Message], context: RunContext) -> None:
        """Name the thread and start the observer. The turn is stored, so a failure here is only a warning."""
        if self._settings.read_only:
            return
        try:
            await self._name_thread(messages, context)
            await self._observe(context)
        except AbortError:
            raise
        except Trip as trip:
            context.warn(f"{_NOT_UP_TO_DATE}: {trip.tripwire.reason}")
        except Exception as error:
            log.debug("Memory's upkeep failed", exc_info=True)
            cause = error if isinstance(error, LegatoError) else type(error).__name__  # its text may hold secrets
            context.warn(f"{_NOT_UP_TO_DATE}: {cause}")

    async def _name_thread(self, messages: Sequence[Message], context: RunContext) -> None:
        has_title = self._thread is not None and self._thread.title != ""
        if self._settings.generate_title is None or has_title:
            return
        title = await titles.generate(messages, self._settings.generate_title, context)
        if title:
            await self._write(partial(titles.set_if_missing, thread=self._thread_id, title=title))

    async def _observe(self, context: RunContext) -> None:
        if self._settings.observational_memory is None:
            return
        observer = Observer(
            self._backend.store,
            resource=self._request.resource,
            thread=self._thread_id,
            settings=self._settings.observational_memory,
            busy_threads=self._backend.threads_being_observed,
        )
        await observer.after_turn(context)

    async def close(self) -> None:
        """Let the thread's next run go on, and stop renewing this run's claims. Leave no empty thread behind."""
        self._backend.live_turns.end(self._live)
        if self._renewing_claims is not None:
            self._renewing_claims.cancel()
            await wait_until_done(self._renewing_claims)
        if self._has_unused_thread and self._thread is not None:
            with suppress(LegatoError):
                await self._write(partial(threads.delete_if_unused, created=self._thread))

    async def _read(self, work: Callable[[Session], T]) -> T:
        return await self._backend.store.read(self._request.resource, work)

    async def _write(self, work: Callable[[Session], T], *, synced: bool = True) -> T:
        request = self._request
        return await self._backend.store.write(
            request.resource, work, tenant=request.tenant, abort_signal=request.abort_signal, synced=synced
        )
