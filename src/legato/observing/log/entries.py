"""Turning the tree of a run that has ended into what is stored. This module decides which text is kept."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from legato.loop.contracts.operations import (
    CallOutcome,
    GuardOperation,
    HandoffOperation,
    ModelOperation,
    Reply,
    ReplyOperation,
    RunOperation,
    ToolOperation,
    WorkflowOperation,
    WorkflowStepOperation,
)
from legato.messages import Message
from legato.models.prices import Charge
from legato.observing.log.contents import Contents
from legato.observing.log.records import LoggedError
from legato.observing.log.stored import StoredSpan, Summary
from legato.observing.log.writing import RunEntry
from legato.observing.tree import Node, describe_error

_WITHHELD_WARNING = "The text of this warning is withheld."


def _microseconds(seconds: float | None) -> int | None:
    """An operation's time, as the log stores it."""
    return None if seconds is None else round(seconds * 1_000_000)


class EntryBuilder:
    """Builds the entry of one run, for a log with these switches.

    The run's own prompts need `record_inputs`, and its own replies need `record_outputs`. All other text needs both,
    because it is one side's output and the other side's input: tool calls, sub-agents, steps, errors and warnings.
    """

    def __init__(self, root: Node, *, record_inputs: bool, record_outputs: bool) -> None:
        self._root = root
        self._record_inputs = record_inputs
        self._record_outputs = record_outputs
        self._records_both = record_inputs and record_outputs
        self._contents = Contents()
        self._charges: list[Charge] = []
        self._handoffs_ahead = [
            node.operation
            for node in _descendants(root)
            if isinstance(node.operation, HandoffOperation) and node.operation.removed_ids
        ]

    def build(self, started_at: int, ended_at: int) -> RunEntry:
        """The entry. It shares nothing that can change with the run."""
        root = self._root
        run = root.run
        span = self._span(root)
        summary = Summary(
            key=run.key,
            run_id=run.run_id,
            kind=span.kind,
            agent=span.name,
            answered_by=run.agent_name,
            started_at=started_at,
            ended_at=ended_at,
            finish_reason=span.status,
            thread=run.thread_id,
            resource=run.resource,
            continued_run_id=run.continued_run_id,
            error=span.error,
            tripwire=span.attributes.get("tripwire"),
            warnings=span.attributes.get("warnings", []),
        )
        span.attributes = {}
        return RunEntry(summary, self._charges, self._contents.details_json(span))

    def _span(self, node: Node) -> StoredSpan:
        operation = node.operation
        span = StoredSpan(
            kind=operation.kind,
            name=operation.name,
            started_at=_microseconds(operation.started_at),
            ended_at=_microseconds(operation.ended_at),
            status=node.status,
            error=node.error,
            is_withheld=not node.may_show_text,
        )
        first_charge = len(self._charges)
        if node.children:
            span.spans = [self._span(child) for child in node.children]

        if isinstance(operation, ModelOperation):
            self._describe_attempt(span, node, operation)
        elif isinstance(operation, ToolOperation):
            self._describe_call(span, node, operation)
        elif isinstance(operation, RunOperation):
            self._describe_agent(span, node, operation)
            self._describe_run(span, node, first_charge)
        elif isinstance(operation, ReplyOperation):
            self._describe_replayed_reply(span, node)
        elif isinstance(operation, WorkflowOperation):
            self._describe_workflow_part(span, node, operation)
            self._describe_run(span, node, first_charge)
        elif isinstance(operation, WorkflowStepOperation):
            self._describe_workflow_part(span, node, operation)
        else:
            span.is_withheld = False  # These spans never have text.
            if isinstance(operation, GuardOperation):
                span.attributes["method"] = operation.method
            elif isinstance(operation, HandoffOperation):
                span.attributes["previous_name"] = operation.previous_name
                if operation.removed_ids:
                    self._handoffs_ahead.remove(operation)

        if span.error and span.error.message:
            span.error = self._shown_error(span.error, node)
        return span

    # Which text is kept

    def _keeps_input(self, node: Node) -> bool:
        return self._keeps_all(node) or (node.may_show_text and self._record_inputs and node.run is self._root.run)

    def _keeps_output(self, node: Node) -> bool:
        return self._keeps_all(node) or (node.may_show_text and self._record_outputs and node.run is self._root.run)

    def _keeps_all(self, node: Node) -> bool:
        return node.may_show_text and self._records_both

    def _shown_error(self, error: LoggedError, node: Node) -> LoggedError:
        """An error may quote the part that failed, so its text is kept only if that part's text is kept too."""
        failed_parts = [part for part in _descendants(node) if part.error and part.error.type == error.type]
        quotes_withheld_text = bool(failed_parts) and not failed_parts[-1].may_show_text
        if self._keeps_all(node) and not quotes_withheld_text:
            return error
        return replace(error, message=None)

    def _add_prompt(self, node: Node, prompt: Sequence[Message]) -> list[list[int]]:
        for handoff in self._handoffs_ahead:  # The next agent's guards will remove text that this prompt still has.
            prompt = [message for message in prompt if message.id not in handoff.removed_ids]
        if self._record_outputs:
            return self._contents.add_messages(prompt)
        # A summary, or a request to mend a reply, has the user's role but quotes what the model wrote.
        from_user = {message.id for message in node.run.conversation if message.role == "user"}
        shown = [message for message in prompt if message.role == "system" or message.id in from_user]
        return self._contents.add_messages(shown)

    def _add_reply(self, message: Message) -> int:
        parts = message.parts
        if not self._record_inputs:
            parts = tuple(part for part in parts if part.type in ("text", "reasoning"))
        return self._contents.add({"role": message.role, "parts": parts})

    # The kinds of span

    def _describe_attempt(self, span: StoredSpan, node: Node, operation: ModelOperation) -> None:
        if operation.charge:
            self._add_charges(span, [operation.charge])
        if response_id := operation.request.report.response_id:
            span.attributes["response_id"] = response_id
        if self._keeps_input(node):
            span.request = self._contents.add_request(operation.request)
            span.input = self._add_prompt(node, operation.prompt)
        if node.value is not None:
            self._describe_reply(span, node, node.value)

    def _describe_replayed_reply(self, span: StoredSpan, node: Node) -> None:
        reply, charges = node.value
        span.kind = "model"
        span.name = reply.model
        self._add_charges(span, charges)
        self._describe_reply(span, node, reply)

    def _describe_reply(self, span: StoredSpan, node: Node, reply: Reply) -> None:
        span.attributes["finish_reason"] = "tool-calls" if reply.message.tool_calls else reply.finish_reason
        if self._keeps_output(node):
            span.output = self._add_reply(reply.message)

    def _describe_call(self, span: StoredSpan, node: Node, operation: ToolOperation) -> None:
        call = operation.call
        span.attributes["tool_call_id"] = call.tool_call_id
        keeps_text = self._keeps_all(node)
        if keeps_text:
            span.input = self._contents.add(call.invalid_args or call.args)
        outcome: CallOutcome | None = node.value
        if outcome is None:
            return
        result = outcome.result
        if result and keeps_text:
            span.output = self._contents.add(result.output)
        if outcome.tripwire:
            span.status = "tripwire"
        elif result is None:
            span.status = "paused"
        elif result.is_error:
            span.status = "error"
            span.error = describe_error(result.error) if result.error else LoggedError("ToolError", result.text)

    def _describe_agent(self, span: StoredSpan, node: Node, operation: RunOperation) -> None:
        span.kind = "agent"
        if self._keeps_input(node):
            span.input = self._add_prompt(node, node.run.input)
        result = operation.result
        if result is None:
            return
        if node.status == "ok":
            span.status = result.finish_reason
        if self._keeps_output(node):
            span.output = self._contents.add(result.text)
        if result.tripwire:
            reason = result.tripwire.reason if self._keeps_all(node) else None
            span.attributes["tripwire"] = {"processor_id": result.tripwire.processor_id, "reason": reason}

    def _describe_workflow_part(
        self, span: StoredSpan, node: Node, operation: WorkflowOperation | WorkflowStepOperation
    ) -> None:
        span.status = operation.status or node.status
        if operation.error is not None:
            span.error = describe_error(operation.error)
        is_root = node is self._root
        if operation.input and (self._keeps_input(node) if is_root else self._keeps_all(node)):
            span.input = self._contents.add(operation.input())
        if operation.output and (self._keeps_output(node) if is_root else self._keeps_all(node)):
            span.output = self._contents.add(operation.output())
        if isinstance(operation, WorkflowStepOperation):
            span.attributes.update(path=list(operation.path), index=operation.index, attempt=operation.attempt)

    def _describe_run(self, span: StoredSpan, node: Node, first_charge: int) -> None:
        """What agents and workflows share. Requests that no span made were made before a durable run's replay."""
        run = node.run
        span.attributes["run_id"] = run.run_id
        if run.warnings:
            keeps_text = self._keeps_all(node)
            span.attributes["warnings"] = [text if keeps_text else _WITHHELD_WARNING for text in run.warnings]
        seen = self._charges[first_charge:]
        if len(seen) < len(run.charges):
            seen_ids = {id(charge) for charge in seen}
            replay = StoredSpan(kind="replay", name="earlier requests")
            self._add_charges(replay, [charge for charge in run.charges if id(charge) not in seen_ids])
            span.spans.insert(0, replay)

    def _add_charges(self, span: StoredSpan, charges: Sequence[Charge]) -> None:
        for charge in charges:
            span.charges.append(len(self._charges))
            self._charges.append(charge)


def _descendants(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield child
        yield from _descendants(child)
