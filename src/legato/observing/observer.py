"""The layer on the seam that notes a run's operations, and gives the finished run to its log."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from legato.errors import AbortError
from legato.loop.contracts.operations import Operation, ToolOperation, WorkflowStepOperation
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.runtime import Layer, Runtime, RunView
from legato.observing.log.entries import EntryBuilder
from legato.observing.log.log import RunLog, writer_of
from legato.observing.log.records import LoggedScore
from legato.observing.log.writing import ScoreEntry
from legato.observing.place import current_place
from legato.observing.tree import Node, describe_error

T = TypeVar("T")

_RUN_KINDS = ("run", "workflow")
_SPAN_KINDS = ("tool", "guard", "memory", "handoff", "workflow-step")


class Place(NamedTuple):
    """The innermost operation under way that is being logged."""

    node: Node
    observer: Observer
    outer: Place | None


def with_run_log(
    runtime: Runtime, *run_logs: RunLog | None, is_paid_for: bool = False, may_show_text: bool = True
) -> Runtime:
    """The runtime for one run that starts here, which is logged if it has a log or is part of a logged run.

    Call this for every run, as the last thing that wraps its runtime. A sub-agent or a workflow's step is found to
    be a part without help. `is_paid_for` says that the run counts towards the plain tool that it is started in.
    """
    place: Place | None = current_place.get()
    host = _find_host(place, is_paid_for) if place else None
    if host is None and not any(run_logs):
        return runtime
    if isinstance(runtime, Observer):
        runtime = runtime.inner
    own_logs = {run_log for run_log in run_logs if run_log}
    return Observer(runtime, own_logs, host, may_show_text=may_show_text)


def _find_host(place: Place | None, is_paid_for: bool) -> Place | None:
    """The tool call or the step that a run belongs to."""
    while place and not place.node.has_ended:
        operation = place.node.operation
        if isinstance(operation, WorkflowStepOperation):
            return place
        if isinstance(operation, ToolOperation) and (operation.runs_child or is_paid_for):
            return place
        if not is_paid_for:
            break
        place = place.outer
    return None


class Observer(Layer):
    """Observes one run. A run inside a logged run adds its operations to that run's tree."""

    def __init__(self, inner: Runtime, own_logs: set[RunLog], host: Place | None, *, may_show_text: bool) -> None:
        super().__init__(inner)
        self.root: Node | None = None
        self.started_at = 0
        self.may_show_text = may_show_text
        self.records: dict[RunLog, Observer] = {}
        """For each log that this run appears in, the observer of the run whose record it is part of."""
        self._own_logs = own_logs
        self._host = host
        if host:
            self.may_show_text = may_show_text and host.observer.may_show_text and host.node.run.may_show_text
            self.records.update(host.observer.records)
        for run_log in own_logs:
            self.records.setdefault(run_log, self)

    def for_child(self, call_id: str | None = None) -> Runtime:
        """A helper is observed as part of this run. A sub-agent gets an observer of its own from `with_run_log`."""
        runtime = self.inner.for_child(call_id)
        return _HelperObserver(runtime, self) if call_id is None else runtime

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        if operation.kind in _RUN_KINDS and self.root is None:
            return await self._perform_run(run, operation, work)
        return await self.perform_part(self.inner, run, operation, work)

    def perform_part(
        self, runtime: Runtime, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]
    ) -> Awaitable[T]:
        """Perform on `runtime` an operation of this run, or of one of its helpers."""
        kind = operation.kind
        if self.root is None or self.root.has_ended:
            return runtime.perform(run, operation, work)
        place: Place | None = current_place.get()
        parent = place.node if place and place.observer is self else self.root
        if kind == "reply":
            return self._perform_reply(runtime, parent, Node(run, operation), work)
        if kind != "model" and kind not in _SPAN_KINDS:
            return runtime.perform(run, operation, work)
        node = Node(run, operation)
        parent.children.append(node)
        # The guards on a reply stand beside its attempt, so that the usage of a model's span is that of one request.
        return self._perform_node(runtime, node, work, has_children=kind != "model")

    async def _perform_run(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        root = self.root = Node(run, operation)
        self.started_at = _now()
        if self._host:
            self._host.node.children.append(root)
        try:
            return await self._perform_node(self.inner, root, work, has_children=True)
        finally:
            for run_log in self._own_logs:
                self._submit(root, run_log)

    async def _perform_reply(self, runtime: Runtime, parent: Node, node: Node, work: Callable[[], Awaitable[T]]) -> T:
        """A reply is shown by its attempts. It gets a span only if it is replayed, and so has no attempts."""
        run = node.run
        charges_before = len(run.charges)
        reply = await runtime.perform(run, node.operation, work)
        if node.operation.started_at is None:
            node.value = reply, run.charges[charges_before:]
            node.status = "ok"
            self._end(node)
            parent.children.append(node)
        return reply

    async def _perform_node(
        self, runtime: Runtime, node: Node, work: Callable[[], Awaitable[T]], *, has_children: bool
    ) -> T:
        token = current_place.set(Place(node, self, current_place.get())) if has_children else None
        try:
            value = await runtime.perform(node.run, node.operation, work)
        except Trip:
            node.status = "tripwire"
            raise
        except BaseException as error:
            node.status = "aborted" if isinstance(error, AbortError | asyncio.CancelledError) else "error"
            node.error = describe_error(error)
            raise
        else:
            node.status = "ok"
            node.value = value
            return value
        finally:
            self._end(node)
            if token:
                current_place.reset(token)

    def _end(self, node: Node) -> None:
        node.has_ended = True
        node.may_show_text = self.may_show_text and node.run.may_show_text

    def _submit(self, root: Node, run_log: RunLog) -> None:
        """Queue the run's record. Nothing that goes wrong here reaches the run."""
        owner = self.records[run_log]
        if owner is not self and owner.root and not owner.root.has_ended:
            return
        self.records[run_log] = self  # A run that has outlived the run around it gets a record of its own.
        writer = writer_of(run_log)
        try:
            builder = EntryBuilder(root, record_inputs=run_log.record_inputs, record_outputs=run_log.record_outputs)
            writer.add(builder.build(self.started_at, _now()))
        except Exception as error:
            writer.drop(1, error)

    @contextmanager
    def scoring(self, position: int) -> Iterator[Callable[[Any], None]]:
        """A block in which the run's scorer at `position` works. It gives the function that logs the score."""
        with ExitStack() as stack:
            for run_log in self.records:
                stack.enter_context(writer_of(run_log).expecting_score())
            yield partial(self._add_score, position)

    def _add_score(self, position: int, scored: Any) -> None:
        assert self.root
        run = self.root.run
        for run_log, owner in self.records.items():
            assert owner.root
            keeps_text = self.root.may_show_text and run_log.record_inputs and run_log.record_outputs
            writer = writer_of(run_log)
            try:
                entry = ScoreEntry(
                    key=owner.root.run.key,
                    id=f"{run.key}:{position:04}",
                    resource=owner.root.run.resource,
                    started_at=owner.started_at,
                    score=_describe_score(scored, self.root.operation.name, keeps_reason=keeps_text),
                    charges=getattr(scored, "charges", ()),
                )
                writer.add(entry)
            except Exception as error:
                writer.drop(1, error)


class _HelperObserver(Layer):
    """Notes the model calls of a guard or of memory, under the operation that makes them."""

    def __init__(self, inner: Runtime, observer: Observer) -> None:
        super().__init__(inner)
        self._observer = observer

    def for_child(self, call_id: str | None = None) -> Runtime:
        runtime = self.inner.for_child(call_id)
        return _HelperObserver(runtime, self._observer) if call_id is None else runtime

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        served: RunView | None = run
        while served and served.is_helper:
            served = served.parent
        root = self._observer.root
        if root is None or served is not root.run:  # Memory's background work is outside the run and its usage.
            return await self.inner.perform(run, operation, work)
        return await self._observer.perform_part(self.inner, run, operation, work)


def _describe_score(scored: Any, agent: str, *, keeps_reason: bool) -> LoggedScore:
    """A scorer of the user's own may give a plain number in place of a `Score`."""
    score = float(getattr(scored, "score", scored))
    if not math.isfinite(score):
        raise ValueError("A score must be finite.")
    reason = getattr(scored, "reason", None) if keeps_reason else None
    return LoggedScore(
        scorer_id=str(getattr(scored, "scorer_id", "scorer")),
        score=score,
        agent=agent,
        reason=None if reason is None else str(reason),
    )


def _now() -> int:
    return time.time_ns() // 1000
