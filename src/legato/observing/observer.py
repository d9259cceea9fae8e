"""The layer on the seam that notes a run's operations, and hands them to the exporters."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from legato.errors import AbortError
from legato.loop.config.plan import TelemetryPlan
from legato.loop.contracts.operations import Operation, ToolOperation, WorkflowStepOperation
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.runtime import Layer, Runtime, RunView, TextSwitches
from legato.observing.place import current_place
from legato.observing.text import Kept
from legato.observing.tree import Exporter, Node

if TYPE_CHECKING:  # Each exporter is loaded only for a run that has it.
    from legato.observing.log.log import RunLog
    from legato.observing.log.recorder import Recorder

T = TypeVar("T")

_RUN_KINDS = ("run", "workflow")
_PART_KINDS = ("model", "tool", "guard", "memory", "handoff", "workflow-step")
_UNTRACED = TelemetryPlan()


class Place(NamedTuple):
    """The innermost operation under way that is being observed."""

    node: Node
    observer: Observer
    outer: Place | None


class Observer(Layer):
    """Observes one run. It is the outermost layer of that run's runtime.

    A run inside an observed run adds its operations to that run's tree, and has that run's exporters as well as its
    own. Where their settings differ, the stricter one holds. `is_paid_for` says that the run counts towards the plain
    tool that it is started in. Without `may_show_text`, guards above the run have yet to see what it says.
    """

    def __init__(
        self,
        inner: Runtime,
        telemetry: TelemetryPlan | None,
        run_logs: Iterable[RunLog | None],
        *,
        is_paid_for: bool,
        may_show_text: bool,
    ) -> None:
        super().__init__(inner)
        self._root: Node | None = None
        self._host = host = _find_host(current_place.get(), is_paid_for)
        self.background_of: str | None = None
        self._exporters: list[Exporter] = []
        self.recorders: dict[RunLog, Recorder] = {}

        self.telemetry = telemetry or _UNTRACED
        self.top_traced_run: RunView | None = None
        self.run_logs = {run_log for run_log in run_logs if run_log}
        self.may_show_text = may_show_text
        if host:
            above = host.observer
            self.telemetry = _combined(above.telemetry, self.telemetry, host.node.run.telemetry or _UNTRACED)
            self.top_traced_run = above.top_traced_run
            self.run_logs |= above.run_logs
            self.may_show_text = may_show_text and above.may_show_text and host.node.run.may_show_text

    def for_child(self, call_id: str | None = None) -> Runtime:
        """A helper is observed as part of this run. A sub-agent gets an observer of its own when it starts."""
        runtime = self.inner.for_child(call_id)
        return _HelperLayer(runtime, self) if call_id is None else runtime

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        if operation.kind in _RUN_KINDS and self._root is None:
            root = self._root = Node(run, operation)
            self._choose_exporters(root)
            return await self._perform_node(self.inner, root, work)
        return await self.perform_part(self.inner, run, operation, work)

    def for_background(self, runtime: Runtime, helper: RunView) -> Observer | None:
        """The observer of a helper that works off this run's path, and so is outside its usage. None for any other."""
        served: RunView | None = helper
        while served and served.is_helper:
            served = served.parent
        root = self._root
        if root is None or served is root.run or self.background_of:
            return None
        observer = Observer(runtime, self.telemetry, self.run_logs, is_paid_for=False, may_show_text=False)
        observer.background_of = root.operation.name
        return observer

    @contextmanager
    def scoring(self, position: int) -> Iterator[Callable[[object], None]]:
        """A block in which the run's scorer at `position` works. It gives the function that logs the score."""

        def log_score(verdict: object) -> None:
            for recorder in self.recorders.values():
                recorder.add_score(position, verdict)

        with ExitStack() as stack:
            for recorder in self.recorders.values():
                stack.enter_context(recorder.expecting_score())
            yield log_score

    def _choose_exporters(self, root: Node) -> None:
        telemetry = self.telemetry
        if telemetry.is_enabled:
            from legato.observing.spans.exporter import SpanExporter

            self.top_traced_run = self.top_traced_run or root.run
            switches = Kept(telemetry.record_inputs, telemetry.record_outputs)
            self._exporters.append(SpanExporter(switches, telemetry.function_id, self.top_traced_run))
        if not self.run_logs:
            return

        from legato.observing.log.recorder import Recorder

        above = self._host.observer.recorders if self._host else {}
        for run_log in self.run_logs:
            self.recorders[run_log] = Recorder(
                run_log,
                root,
                above.get(run_log),
                may_show_text=self.may_show_text,
                background_of=self.background_of,
            )
        self._exporters += self.recorders.values()
        if self._host and above:
            self._host.node.children.append(root)

    def perform_part(
        self, runtime: Runtime, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]
    ) -> Awaitable[T]:
        """Perform on `runtime` an operation of this run, or of one of its helpers."""
        if self._root is None:
            return runtime.perform(run, operation, work)
        place: Place | None = current_place.get()
        parent = place.node if place and place.observer is self else self._root
        if operation.kind == "reply" and self.recorders:
            return self._perform_reply(runtime, parent, Node(run, operation), work)
        if operation.kind not in _PART_KINDS:
            return runtime.perform(run, operation, work)
        node = Node(run, operation)
        if self.recorders:  # Only the log needs the tree after a node has ended.
            parent.children.append(node)
        return self._perform_node(runtime, node, work)

    async def _perform_reply(self, runtime: Runtime, parent: Node, node: Node, work: Callable[[], Awaitable[T]]) -> T:
        """A reply is shown by its attempts. It gets a node only if it is replayed, and so has no attempts."""
        run = node.run
        charges_before = len(run.charges)
        reply = await runtime.perform(run, node.operation, work)
        if node.operation.started_at is None:
            node.value = reply, run.charges[charges_before:]
            node.status = "ok"
            self._end(node)
            parent.children.append(node)
        return reply

    async def _perform_node(self, runtime: Runtime, node: Node, work: Callable[[], Awaitable[T]]) -> T:
        # The guards on a reply stand beside its attempt, so that the usage of a model's node is that of one request.
        has_children = node.operation.kind != "model"
        token = current_place.set(Place(node, self, current_place.get())) if has_children else None
        for exporter in self._exporters:
            exporter.start(node)
        try:
            value = await runtime.perform(node.run, node.operation, work)
        except BaseException as error:
            node.status = _status_after(error)
            node.error = error
            raise
        else:
            node.status = "ok"
            node.value = value
            return value
        finally:
            self._end(node)
            for exporter in self._exporters:
                exporter.end(node)
            if token:
                current_place.reset(token)

    def _end(self, node: Node) -> None:
        node.may_show_text = self.may_show_text and node.run.may_show_text
        node.has_ended = True


class _HelperLayer(Layer):
    """Notes the model calls of a guard or of memory, under the operation that makes them."""

    def __init__(self, inner: Runtime, observer: Observer) -> None:
        super().__init__(inner)
        self._observer = observer

    def for_child(self, call_id: str | None = None) -> Runtime:
        runtime = self.inner.for_child(call_id)
        return _HelperLayer(runtime, self._observer) if call_id is None else runtime

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        if operation.kind == "run" and (own := self._observer.for_background(self.inner, run)):
            self._observer = own
            return await own.perform(run, operation, work)
        return await self._observer.perform_part(self.inner, run, operation, work)


def _find_host(place: Place | None, is_paid_for: bool) -> Place | None:
    """The tool call or the step that a run belongs to."""
    while place and (is_paid_for or not place.node.has_ended):
        operation = place.node.operation
        if isinstance(operation, WorkflowStepOperation):
            return place
        if isinstance(operation, ToolOperation) and (operation.runs_child or is_paid_for):
            return place
        if not is_paid_for:
            break
        place = place.outer
    return None


def _combined(above: TelemetryPlan, own: TelemetryPlan, active_above: TextSwitches) -> TelemetryPlan:
    """`active_above` has the switches of the agent that starts the run, which may have taken over by a handoff."""
    return TelemetryPlan(
        is_enabled=above.is_enabled or own.is_enabled,
        record_inputs=above.record_inputs and active_above.record_inputs and own.record_inputs,
        record_outputs=above.record_outputs and active_above.record_outputs and own.record_outputs,
        function_id=own.function_id or above.function_id,
    )


def _status_after(error: BaseException) -> str:
    if isinstance(error, Trip):
        return "tripwire"
    return "aborted" if isinstance(error, AbortError | asyncio.CancelledError) else "error"
