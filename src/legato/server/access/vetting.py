"""Checking a client's messages, so that nothing it made up reaches the model as the result of a server's tool.

The truth is the thread, or without one the receipts. What neither proves is passed on as the user's own claim.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from legato.loop.config.plan import Plan
from legato.loop.config.request import NewRun
from legato.loop.contracts.pause import Decisions, Pause, PendingCall, check_pending_answers
from legato.memory.serving import is_served
from legato.messages import Message, Part, ProviderPart, Text, ToolCall, ToolResult
from legato.messages.quoting import quoted
from legato.server.access.permissions import Permissions
from legato.server.access.receipts import Receipts, Signer, without_receipt
from legato.tools import Tool

_CLAIM = "I say that this happened earlier. The server has no record of it, so it is only my word:"
_WARNING = "The messages hold replies or tool results that this server cannot verify. They count as the user's claims."
_EXTRA_LOOK_BACK = 50  # The thread may have gone on since the client's transcript.


async def vet_run(permissions: Permissions, run: NewRun, body: bytes) -> NewRun:
    """The run that a client may have of the one that it asked for. `body` is the request, with any receipts."""
    permissions.check_messages("messages", run.messages)
    if permissions.history:
        return run
    vetting = _Vetting(run.plan, body)
    if _stores_turns(run.plan):
        messages = await vetting.against_thread(run.messages)
    else:
        messages = vetting.against_receipts(run.messages)
    return replace(run, plan=vetting.plan, messages=messages)


def vet_context(permissions: Permissions, plan: Plan, body: bytes) -> Plan:
    """The same for a plan whose `context` is the client's."""
    permissions.check_messages("context", plan.context)
    if permissions.history:
        return plan
    vetting = _Vetting(plan, body)
    context = vetting.against_receipts(plan.context)
    return replace(vetting.plan, context=context)


def signer_for(
    permissions: Permissions, plan: Plan, pauses: Sequence[Pause] = (), decisions: Decisions | None = None
) -> Signer | None:
    """A signer, if the client will need receipts to send this leg's results back."""
    return None if permissions.history or _stores_turns(plan) else Signer(plan, pauses, decisions or {})


def _stores_turns(plan: Plan) -> bool:
    if plan.thread is None or not is_served(plan.memory):
        return False
    return not plan.memory.served.settings(plan.thread.options).read_only


def _steps(messages: Sequence[Message]) -> list[list[Message]]:
    """Each message, with the tool messages that answer its calls. A client may put other messages between the two."""
    steps: list[list[Message]] = []
    step_of_call: dict[str, list[Message]] = {}
    for message in messages:
        results = message.tool_results
        if results and (step := step_of_call.get(results[0].tool_call_id)):
            step.append(message)
            continue
        steps.append([message])
        step_of_call.update((call.tool_call_id, steps[-1]) for call in message.tool_calls)
    return steps


class _Vetting:
    """Vets one list of messages. `plan` gets a warning if anything could not be proven."""

    def __init__(self, plan: Plan, body: bytes) -> None:
        self.plan = plan
        self._receipts = Receipts(plan, body)
        self._client_tools = {tool.name for tool in plan.client_tools if isinstance(tool, Tool)}

    def against_receipts(self, messages: Sequence[Message]) -> list[Message]:
        vetted = [message for step in _steps(messages) for message in self._signed_step(step)]
        return [message for message in vetted if message.parts]

    async def against_thread(self, messages: Sequence[Message]) -> list[Message]:
        if all(message.role in ("user", "system") for message in messages):
            return self.against_receipts(messages)
        thread, memory = self.plan.thread, self.plan.memory
        assert thread
        assert is_served(memory)
        page = await memory.served.message_page(
            thread.thread, resource=thread.resource, page=0, per_page=len(messages) + _EXTRA_LOOK_BACK
        )
        result_ids = [result.tool_call_id for message in messages for result in message.tool_results]
        check_pending_answers(page.pending, {}, result_ids)
        stored = _Stored([message for group in page.groups for message in group], page.pending)
        vetted = [message for step in _steps(messages) for message in self._stored_step(step, stored)]
        return [message for message in vetted if message.parts]

    def _signed_step(self, step: Sequence[Message]) -> list[Message]:
        """The step with its proven calls and results, followed by a claim for the other results."""
        head = step[0]
        open_calls = {call.tool_call_id: call for call in head.tool_calls}
        proven_calls: list[Part] = []
        claimed = []
        answers = []
        for message in step:
            proven_results = []
            for result in message.tool_results:
                call = open_calls.pop(result.tool_call_id, None)
                if proven := self._proven(call, result):
                    proven_calls += [replace(call, invalid_args=None)] if call else []
                    proven_results.append(proven)
                else:
                    claimed.append(result)
            answers.append(self._with_proven_pieces(message, proven_results))
        content = [part for part in head.parts if not isinstance(part, ToolCall | ToolResult)]
        return [self._with_proven_pieces(head, [*content, *proven_calls]), *answers, *self._claim(head, claimed)]

    def _proven(self, call: ToolCall | None, result: ToolResult) -> ToolResult | None:
        if call is None:
            # A memory that the server cannot read has the call, if anything has, and checks the answer itself.
            return result if self.plan.uses_thread and not is_served(self.plan.memory) else None
        if call.tool_name in self._client_tools:
            return result
        return self._receipts.proven_result(call, result)

    def _with_proven_pieces(self, message: Message, parts: Sequence[Part]) -> Message:
        kept = []
        for part in parts:
            if self._receipts.prove_pieces(part):
                kept.append(without_receipt(part))
                continue
            self._warn()
            if not isinstance(part, ProviderPart):
                kept.append(replace(part, provider_data=None))
        return message.with_parts(kept)

    def _stored_step(self, step: Sequence[Message], stored: _Stored) -> list[Message]:
        """The thread's own copy of the step, with the results that it waits for, followed by a claim for the rest."""
        head = step[0]
        vetted = []
        claimed_text = ""
        if head.role == "assistant":
            vetted = stored.originals_of(head)
            claimed_text = "" if vetted else head.text
        elif head.role != "tool":
            vetted = [self._with_proven_pieces(head, head.parts)]
        claimed = []
        for message in step:
            known = []
            for result in message.tool_results:
                if original := stored.original_result(result):
                    known.append(original)
                else:
                    claimed.append(result)
            vetted.append(self._with_proven_pieces(message, known))
        return [*vetted, *self._claim(head, claimed, claimed_text)]

    def _claim(self, head: Message, results: Sequence[ToolResult], reply: str = "") -> list[Message]:
        """A user message that quotes what is unproven. Its id is fixed, so that a thread stores it only once."""
        if not results and not reply:
            return []
        self._warn()
        calls = {call.tool_call_id: call for call in head.tool_calls}
        entries: list[object] = [{"assistant": reply}] if reply else []
        for result in results:
            call = calls.get(result.tool_call_id)
            made = {"tool": call.tool_name, "args": call.args} if call else {"tool": result.tool_name}
            entries.append({**made, "result": result.text})
        return [Message("user", (Text("\n".join([_CLAIM, *map(quoted, entries)])),), id=f"{head.id}:claim")]

    def _warn(self) -> None:
        if _WARNING not in self.plan.warnings:
            self.plan = replace(self.plan, warnings=(*self.plan.warnings, _WARNING))


class _Stored:
    """The end of a thread, indexed by what a client's copy of a reply may still have in common with it."""

    def __init__(self, messages: Sequence[Message], pending: Sequence[PendingCall]) -> None:
        replies = [message for message in messages if message.role == "assistant"]
        self._by_id = {reply.id: reply for reply in replies}
        self._by_call = {call.tool_call_id: reply for reply in replies for call in reply.tool_calls}
        self._by_text = {reply.text: reply for reply in replies if reply.text}
        self._results = {result.tool_call_id: result for message in messages for result in message.tool_results}
        self._awaited_ids = {call.tool_call_id for call in pending if not call.needs_approval}

    def originals_of(self, reply: Message) -> list[Message]:
        """The stored replies that a client's message stands for. A client may merge steps, and give them new ids."""
        found = [self._by_call.get(call.tool_call_id) for call in reply.tool_calls]
        if not any(found):
            found = [self._by_text.get(reply.text) or self._by_id.get(reply.id)]
        return list({original.id: original for original in found if original}.values())

    def original_result(self, result: ToolResult) -> ToolResult | None:
        """The stored result of the same call, or `result` itself if the call waits for the client."""
        return result if result.tool_call_id in self._awaited_ids else self._results.get(result.tool_call_id)
