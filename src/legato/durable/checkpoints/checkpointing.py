"""The runtime that checkpoints an agent's operations, and replays those that an earlier process stored."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar, cast
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from legato._json import to_data
from legato.durable.checkpoints.inbox import ReplayedInbox
from legato.durable.checkpoints.journal import LogJournal
from legato.durable.checkpoints.log import CheckpointLog, parse_record
from legato.errors import ConfigError, OptionError, StructuredOutputError, ToolError
from legato.loop.contracts.operations import (
    CallbackOperation,
    CallOutcome,
    Operation,
    Reply,
    ReplyOperation,
    SaveOperation,
    ToolOperation,
    UpkeepOperation,
)
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import Tripwire
from legato.loop.contracts.runtime import Layer, Runtime, RunView
from legato.models import Usage
from legato.models.prices import Charge, Price
from legato.workflows.records.journal import JournalOperation

T = TypeVar("T")
Work = Callable[[], Awaitable[Any]]

# What is stored about a call before its tool runs.
STARTED = "started"
_DELEGATED = "delegated"  # The tool is a sub-agent or a workflow, and everything that it does has a checkpoint.

_KINDS_IN_SEQUENCE = ("input", "reply", "handoff", "memory", "output")
RETRY_KEY = "retry"
"""The checkpoint that stands where the leg last failed."""


class AgentChanged(ConfigError):
    """This process's agent takes other steps than those that are stored."""

    def __init__(self) -> None:
        super().__init__(
            "The agent has changed since this run began, and takes other steps than those stored. "
            "Finish the run with the old code, or start it anew under another run_id."
        )


class StoredCharge(Struct, array_like=True, omit_defaults=True):
    """A `Charge`, as a list."""

    model: str
    usage: Usage
    price: Price | None = None


class Checkpoint(Struct, omit_defaults=True):
    """What an operation gave, or the tripwire that it met, and what the run spent and noted meanwhile."""

    name: str = ""
    value: Any = None
    tripwire: Tripwire | None = None
    charges: list[StoredCharge] = []
    warnings: list[str] = []
    is_outcome_unknown: bool = False
    """Whether the value reports a call that a crash interrupted."""
    read_ids: list[str] = []
    """The messages that had been sent to the run, and that it had read before the operation."""


def stored_charges(charges: Sequence[Charge]) -> list[StoredCharge]:
    """Charges in the form in which a checkpoint holds them."""
    return [StoredCharge(charge.model, charge.usage, charge.price) for charge in charges]


def sequence_key(scope: str, position: int) -> str:
    """The key of a run's nth operation, not counting tool calls, callbacks and memory's upkeep."""
    return f"{scope}{position}"


def upkeep_key(scope: str) -> str:
    """The key of memory's upkeep, which comes once, after any number of saves."""
    return f"{scope}upkeep"


def call_key(scope: str, call_id: str) -> str:
    """The key of a call's outcome."""
    return f"{scope}call:{_escape(call_id)}"


def start_key(scope: str, call_id: str) -> str:
    """The key that says that a call has begun."""
    return f"{scope}start:{_escape(call_id)}"


def _escape(text: str) -> str:
    return quote(text, safe="", errors="surrogatepass")


def journal_for(log: CheckpointLog, *, job_key: str, scope: str = "") -> LogJournal:
    """A journal that keeps a workflow's records in the log, and checkpoints its agents there too."""

    def checkpointed(attempt_key: str, runtime: Runtime) -> Runtime:
        return Checkpointing(runtime, log, job_key=job_key, scope=f"{scope}step:{_escape(attempt_key)}/")

    return LogJournal(log, scope, checkpointed)


class Checkpointing(Layer):
    """The runtime of one run. Each sub-agent gets another, whose keys begin with a `scope` of their own.

    A reply is one checkpoint with its retries and guards, and so is a tool call. An operation that raises stores
    nothing.
    """

    def __init__(
        self,
        inner: Runtime,
        log: CheckpointLog,
        *,
        job_key: str,
        scope: str = "",
        admission_charges: int = 0,
        outer_start_key: str | None = None,
        inbox: ReplayedInbox | None = None,
    ) -> None:
        super().__init__(inner)
        self._log = log
        self._job_key = job_key
        self._scope = scope
        self._retried_past = log.place_of(RETRY_KEY)
        self._outer_start_key = outer_start_key
        self._inbox = inbox
        self._position = 0
        self._open_calls: dict[str, ToolOperation] = {}
        self._charges_seen = admission_charges
        self._charges_stored: set[int] = set()  # by id(), since two charges may be equal
        self._warnings_seen = 0
        self._is_withheld = False
        self._repeatable_reply: str | None = None  # the last reply's key, unless a tool has had its effect since
        self._show_sent_messages()

    @property
    def is_durable(self) -> bool:
        return True

    def new_id(self) -> str:
        """The run's key, which a replay must not change: message ids and idempotency keys are made from it."""
        if not self._scope:
            return self._job_key
        return hashlib.sha256(f"{self._job_key}/{self._scope}".encode()).hexdigest()[:24]

    def for_child(self, call_id: str | None = None) -> Runtime:
        inner = self.inner.for_child(call_id)
        if call_id is None or call_id not in self._open_calls:
            return inner
        return Checkpointing(
            inner,
            self._log,
            job_key=self._job_key,
            scope=f"{call_key(self._scope, call_id)}/",
            outer_start_key=start_key(self._scope, call_id),
        )

    async def prepare_retry(self, error: BaseException) -> None:
        """The run has failed. If a reply led to the error, take that reply back, so that a retry asks for it again."""
        taken_back: list[str] = []
        if self._repeatable_reply and isinstance(error, StructuredOutputError | ToolError):
            first = self._log.place_of(self._repeatable_reply)
            taken_back = [key for key in self._log.entries if self._log.place_of(key) >= first]
        await self._log.put_many({**dict.fromkeys(taken_back), RETRY_KEY: True})

    def _show_sent_messages(self) -> None:
        if self._inbox:
            following = self._log.entries.get(sequence_key(self._scope, self._position))
            self._inbox.show(None if following is None else following.get("read_ids", ()))

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        return cast(T, await self._perform(run, operation, work))

    def _perform(self, run: RunView, operation: Operation, work: Work) -> Awaitable[Any]:
        if isinstance(operation, SaveOperation) and operation.ending == "error":
            return self._save_failed_run(run, operation, work)
        is_in_sequence = operation.kind in _KINDS_IN_SEQUENCE
        if not is_in_sequence and not isinstance(operation, ToolOperation | CallbackOperation | JournalOperation):
            return self.inner.perform(run, operation, work)

        self._log.raise_if_failed()
        self._is_withheld = self._is_withheld or not run.may_show_text
        if self._is_withheld:
            return self._perform_unstored(run, operation, work)
        if isinstance(operation, ToolOperation):
            return self._call_tool(run, operation, work)
        if isinstance(operation, CallbackOperation):
            return self._call_back(run, operation, work)
        if isinstance(operation, JournalOperation):
            return self._open_journal(operation)
        if isinstance(operation, UpkeepOperation):
            return self._replay_or_store(run, operation, work, upkeep_key(self._scope))
        return self._next_in_sequence(run, operation, work)

    async def _save_failed_run(self, run: RunView, operation: Operation, work: Work) -> Any:
        """This save has no checkpoint, since a retry does not repeat it. A run that lost its log saves nothing."""
        if self._log.failure:
            return None
        return await self.inner.perform(run, operation, work)

    async def _perform_unstored(self, run: RunView, operation: Operation, work: Work) -> Any:
        """Text that a guard has yet to see cannot be stored. The sub-agent then counts as one plain tool."""
        if self._outer_start_key is None:
            raise OptionError(
                f"The agent {run.agent_name!r} has a guard with process_output_result, which comes after the steps "
                "are stored. For a durable run, use process_output_step and process_tool_result."
            )
        note_effect = partial(self._note_start, self._outer_start_key, STARTED)
        if isinstance(operation, ToolOperation):
            operation.on_start = note_effect
        elif isinstance(operation, JournalOperation):
            await note_effect()
        return await self.inner.perform(run, operation, work)

    async def _open_journal(self, operation: JournalOperation) -> LogJournal:
        return journal_for(self._log, job_key=self._job_key, scope=f"{self._scope}flow:{_escape(operation.key)}/")

    async def _next_in_sequence(self, run: RunView, operation: Operation, work: Work) -> Any:
        key = sequence_key(self._scope, self._position)
        self._position += 1
        value = await self._replay_or_store(run, operation, work, key)
        if isinstance(operation, ReplyOperation):
            self._repeatable_reply = key
        self._show_sent_messages()
        return value

    async def _call_back(self, run: RunView, operation: CallbackOperation, work: Work) -> Any:
        key = f"{self._scope}{operation.name}:{self._position}"
        has_gone_past = sequence_key(self._scope, self._position) in self._log.entries
        if has_gone_past and key not in self._log.entries:  # The run had no such callback at the time.
            return None
        return await self._replay_or_store(run, operation, work, key)

    async def _call_tool(self, run: RunView, operation: ToolOperation, work: Work) -> CallOutcome:
        call_id = operation.call.tool_call_id
        key = call_key(self._scope, call_id)
        started_key = start_key(self._scope, call_id)
        start = self._log.entries.get(started_key)
        operation.may_have_run = start is not None
        operation.can_continue = start == _DELEGATED and operation.runs_child
        operation.on_start = partial(self._note_start, started_key, _DELEGATED if operation.runs_child else STARTED)

        self._open_calls[call_id] = operation
        may_have_had_effect = True
        try:
            outcome: CallOutcome = await self._replay_or_store(run, operation, work, key)
            if outcome.fatal and self._log.place_of(key) < self._retried_past:
                # The retry could not ask for the reply again, so it tells the model of the error instead.
                outcome = replace(outcome, fatal=False)
            may_have_had_effect = operation.runs_child or not outcome.fatal
            return outcome
        finally:
            del self._open_calls[call_id]
            if may_have_had_effect:
                self._repeatable_reply = None  # A new reply might make this call a second time.

    async def _note_start(self, key: str, how: str) -> None:
        if self._log.entries.get(key) not in (how, STARTED):
            await self._log.put(key, how)

    async def _replay_or_store(self, run: RunView, operation: Operation, work: Work, key: str) -> Any:
        name = f"{operation.kind}:{operation.name!a}"
        if key in self._log.entries:
            return self._replay(run, operation, name, parse_record(Checkpoint, self._log.entries[key]))
        if self._log.is_at_crash and not isinstance(operation, ToolOperation):
            work = partial(self._repeat_after_crash, run, work)
        try:
            value = await self.inner.perform(run, operation, work)
        except Trip as trip:
            await self._store(run, operation, key, Checkpoint(name, tripwire=trip.tripwire))
            raise
        if isinstance(value, Reply) and self._retried_past:  # The failed run may have saved a reply under the usual id.
            value = replace(value, message=replace(value.message, id=self.inner.new_id()))
        await self._store(run, operation, key, Checkpoint(name, value))
        return value

    async def _repeat_after_crash(self, run: RunView, work: Work) -> Any:
        """A request that was in flight at the crash is estimated to have cost as much as its repeat."""
        counted = len(run.charges)
        try:
            return await work()
        finally:
            for charge in self._own_charges_after(run, counted):
                if charge.usage.total_tokens:
                    run.charge(charge.model, replace(charge.usage, estimated_requests=1), charge.price)

    def _replay(self, run: RunView, operation: Operation, name: str, checkpoint: Checkpoint) -> Any:
        if checkpoint.name != name:
            self._log.fail(AgentChanged())
        for stored in checkpoint.charges:
            charge = run.charge(stored.model, stored.usage, stored.price)
            self._charges_stored.add(id(charge))
            self._log.replayed_charges.append(charge)
        for warning in checkpoint.warnings:
            run.warn(warning, logged=False)
        if checkpoint.tripwire:
            raise Trip(checkpoint.tripwire)
        return parse_record(operation.returns or Any, checkpoint.value)

    async def _store(self, run: RunView, operation: Operation, key: str, checkpoint: Checkpoint) -> None:
        checkpoint.charges = stored_charges(self._take_charges(run, operation))
        checkpoint.warnings = list(run.warnings[self._warnings_seen :])
        self._warnings_seen = len(run.warnings)
        if self._inbox and operation.kind in _KINDS_IN_SEQUENCE:
            checkpoint.read_ids = self._inbox.read_ids
        if isinstance(operation, ToolOperation) and operation.may_have_run:
            checkpoint.is_outcome_unknown = _is_interruption(checkpoint.value)
        await self._log.put(key, to_data(checkpoint))

    def _take_charges(self, run: RunView, operation: Operation) -> list[Charge]:
        """The charges that no checkpoint has. Those of a call's sub-agent go with that call, and with no other."""
        taken = list(operation.charges) if isinstance(operation, ToolOperation) else []
        taken += self._own_charges_after(run, self._charges_seen)
        self._charges_seen = len(run.charges)
        self._charges_stored.update(id(charge) for charge in taken)
        return taken

    def _own_charges_after(self, run: RunView, count: int) -> list[Charge]:
        inside_calls = {id(charge) for call in self._open_calls.values() for charge in call.charges}
        new = run.charges[count:]
        return [charge for charge in new if id(charge) not in inside_calls and id(charge) not in self._charges_stored]


def _is_interruption(outcome: CallOutcome | None) -> bool:
    return outcome is not None and outcome.result is not None and outcome.result.outcome == "unknown"
