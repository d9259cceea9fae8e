"""Turning the tree of a run into what is stored."""

from __future__ import annotations

import os
import traceback
from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from legato.errors import LegatoError, ModelError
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
from legato.loop.contracts.processor import Trip
from legato.messages import Message
from legato.models.prices import Charge
from legato.observing.log.contents import Contents
from legato.observing.log.inner_owners import Owner
from legato.observing.log.records import LoggedError
from legato.observing.log.stored import WITHHELD_WARNING, StoredSpan, Summary
from legato.observing.log.writing import RunEntry
from legato.observing.text import Kept, cleared_by_call, kept_of, kept_prompt, why_withheld
from legato.observing.tree import Node


def _microseconds(seconds: float | None) -> int | None:
    """An operation's time, as the log stores it."""
    return None if seconds is None else round(seconds * 1_000_000)


class EntryBuilder:
    """Builds the entry of one run, for a log with these switches. It leaves out the charges with an id in `counted`."""

    def __init__(self, root: Node, switches: Kept, counted: Container[int]) -> None:
        self._root = root
        self._switches = switches
        self._counted = counted
        self._contents = Contents()
        self._charges: list[Charge] = []
        self._cleared: dict[Node, Kept] = {}
        self._searched: list[object] = []
        self._handoffs_ahead = [
            node.operation
            for node in _descendants(root)
            if isinstance(node.operation, HandoffOperation) and node.operation.removed_ids
        ]

    def build(self, summary: Summary) -> RunEntry:
        """The entry, with `summary` completed. It shares nothing that can change with the run."""
        has_ended = self._root.has_ended
        span = self._span(self._root)
        if has_ended:
            summary.finish_reason = span.status
        summary.error = span.error
        summary.tripwire = span.attributes.get("tripwire")
        summary.warnings = span.attributes.get("warnings", [])
        has_worked = any(part.kind in ("model", "tool", "workflow-step") for part in span.spans)
        has_result = has_ended and isinstance(self._root.error, Trip | None)  # also a workflow that failed
        summary.has_gone_on = has_worked or has_result
        span.attributes = {}
        details = self._contents.details_json(span)
        began_at = self._root.run.began_at
        return RunEntry(summary, self._charges, details, self._searched, began_at, owners_inside(self._root))

    def _span(self, node: Node) -> StoredSpan:
        operation = node.operation
        span = StoredSpan(
            kind=operation.kind,
            name=operation.name,
            started_at=_microseconds(operation.started_at),
            ended_at=_microseconds(operation.ended_at),
            status=node.status,
            error=_describe_error(node.error) if node.error and not isinstance(node.error, Trip) else None,
            is_withheld=node.has_ended and not node.may_show_text and not self._kept(node).both,
        )
        first_charge = len(self._charges)
        if node.children:
            if self._kept(node).both:
                self._cleared.update(cleared_by_call(node))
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
                if operation in self._handoffs_ahead:
                    self._handoffs_ahead.remove(operation)

        if span.is_withheld:
            span.attributes["withheld_because"] = why_withheld(node, self._root.run)
        if span.error and span.error.message:
            span.error = self._shown_error(span.error, node)
        return span

    # Which text is kept

    def _kept(self, node: Node) -> Kept:
        return self._cleared.get(node) or kept_of(node, self._switches, self._root.run)

    def _keeps_remarks(self, node: Node) -> bool:
        """Whether the texts of errors, warnings and tripwires are kept. They may quote anything."""
        return node.may_show_text and self._switches.both

    def _shown_error(self, error: LoggedError, node: Node) -> LoggedError:
        """An error may quote the part that failed, so its text is kept only if that part's text is kept too."""
        failed_parts = [part for part in _descendants(node) if type(part.error).__name__ == error.type]
        quotes_withheld_text = bool(failed_parts) and not failed_parts[-1].may_show_text
        if self._keeps_remarks(node) and not quotes_withheld_text:
            return error
        return replace(error, message=None)

    def _kept_prompt(self, node: Node, prompt: Sequence[Message]) -> Sequence[Message]:
        for handoff in self._handoffs_ahead:  # The next agent's guards will remove text that this prompt still has.
            prompt = [message for message in prompt if message.id not in handoff.removed_ids]
        return kept_prompt(node.run, prompt, self._switches)

    def _add_reply(self, message: Message) -> int:
        parts = message.parts
        if not self._switches.inputs:
            parts = tuple(part for part in parts if part.type in ("text", "reasoning"))
        return self._contents.add({"role": message.role, "parts": parts})

    # The kinds of span

    def _describe_attempt(self, span: StoredSpan, node: Node, operation: ModelOperation) -> None:
        if operation.charge:
            self._add_charges(span, [operation.charge])
        if response_id := operation.request.report.response_id:
            span.attributes["response_id"] = response_id
        if self._kept(node).inputs:
            span.request = self._contents.add_request(operation.request)
            span.input = self._contents.add_messages(self._kept_prompt(node, operation.prompt))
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
        if self._kept(node).outputs:
            span.output = self._add_reply(reply.message)

    def _describe_call(self, span: StoredSpan, node: Node, operation: ToolOperation) -> None:
        call = operation.call
        span.attributes["tool_call_id"] = call.tool_call_id
        if operation.runs_child:
            span.attributes["runs_child"] = True
        keeps_text = self._kept(node).both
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
            if result.outcome:  # such as `denied`
                span.attributes["outcome"] = result.outcome
            span.error = _describe_error(result.error) if result.error else LoggedError("ToolError", result.text)

    def _describe_agent(self, span: StoredSpan, node: Node, operation: RunOperation) -> None:
        span.kind = "agent"
        if self._kept(node).inputs:
            question = self._kept_prompt(node, node.run.input)
            span.input = self._contents.add_messages(question)
            self._search_by(node, [message.text for message in question])
        result = operation.result
        if result is None:
            return
        if node.status == "ok":
            span.status = result.finish_reason
        if self._kept(node).outputs:
            span.output = self._contents.add(result.text)
            self._search_by(node, result.text)
        if result.tripwire:
            reason = result.tripwire.reason if self._keeps_remarks(node) else None
            span.attributes["tripwire"] = {"processor_id": result.tripwire.processor_id, "reason": reason}

    def _describe_workflow_part(
        self, span: StoredSpan, node: Node, operation: WorkflowOperation | WorkflowStepOperation
    ) -> None:
        span.status = operation.status or node.status
        if operation.error is not None:
            span.error = _describe_error(operation.error)
        if operation.input and self._kept(node).inputs:
            given = operation.input()
            span.input = self._contents.add(given)
            self._search_by(node, given)
        if operation.output and self._kept(node).outputs:
            result = operation.output()
            span.output = self._contents.add(result)
            self._search_by(node, result)
        if isinstance(operation, WorkflowStepOperation):
            span.attributes.update(path=list(operation.path), index=operation.index, attempt=operation.attempt)

    def _describe_run(self, span: StoredSpan, node: Node, first_charge: int) -> None:
        """What agents and workflows share. Requests that no span made were made before a durable run's replay."""
        run = node.run
        span.attributes["run_id"] = run.run_id
        if run.warnings:
            keeps_text = self._keeps_remarks(node)
            span.attributes["warnings"] = [text if keeps_text else WITHHELD_WARNING for text in run.warnings]
        seen = self._charges[first_charge:]
        if len(seen) < len(run.charges):
            seen_ids = {id(charge) for charge in seen}
            replay = StoredSpan(kind="replay", name="earlier requests")
            self._add_charges(replay, [charge for charge in run.charges if id(charge) not in seen_ids])
            if replay.charges:
                span.spans.insert(0, replay)

    def _search_by(self, node: Node, data: object) -> None:
        if node is self._root:
            self._searched.append(data)

    def _add_charges(self, span: StoredSpan, charges: Sequence[Charge]) -> None:
        for charge in charges:
            if id(charge) not in self._counted:
                span.charges.append(len(self._charges))
                self._charges.append(charge)


def _describe_error(error: BaseException) -> LoggedError:
    """The text of an exception that is not Legato's may hold a secret, and is left out."""
    name = type(error).__name__
    if isinstance(error, LegatoError):
        return LoggedError(name, message=str(error), status=error.status if isinstance(error, ModelError) else None)
    location = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        location = f"{os.path.basename(frame.f_code.co_filename)}:{line} in {frame.f_code.co_name}"
    return LoggedError(name, location=location)


def owners_inside(root: Node) -> list[Owner]:
    """The owners of the runs inside a run, other than its own."""
    found = {Owner(node.run.resource, node.run.tenant) for node in _descendants(root)}
    return list(found - {Owner(root.run.resource, root.run.tenant)})


def _descendants(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield child
        yield from _descendants(child)
