"""From a call to the request that is stored. What cannot be stored is refused here, and the input guards run here."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from legato._json import to_data
from legato._tasks import in_thread
from legato.agent import Agent, runner_of
from legato.durable.agents.chain import job_id_of, request_of
from legato.durable.agents.files import FileReference, detach_files
from legato.durable.agents.host import plan_of
from legato.durable.agents.records import Request, StoredResult
from legato.durable.calls import check_request_context
from legato.durable.checkpointing import Checkpoint, stored_charges
from legato.durable.engine import Job, NewJob
from legato.errors import MessageError, OptionError
from legato.loop.config.plan import Plan
from legato.loop.config.request import Admission, NewRun, RunRequest, result_ids, resumed_run
from legato.loop.contracts.pause import Decisions, check_pending_answers, parse_decisions
from legato.loop.contracts.processor import id_of
from legato.messages import Message, MessagesLike, Text, parse_messages
from legato.messages.parts import new_id
from legato.runs.adapters.decisions import StoredDecision, store_decision
from legato.runs.adapters.options import imports_from_main, load_options, store_options

_NOT_STORED = ("context", "request_context", "run_id")  # `context` is stored as the guards leave it.


def check_guards(plan: Plan) -> None:
    """Refuse a guard that would see the text only after it has been checkpointed."""
    for guard in plan.pipeline.process_output_result:
        raise OptionError(
            f"{id_of(guard)} in output_processors has process_output_result, which comes after the steps are stored. "
            "For a durable run, use process_output_step and process_tool_result."
        )


class Call:
    """A call that starts a run. `paths` are files in its messages, whose bytes need not be stored."""

    def __init__(
        self,
        agent: Agent,
        messages: list[Message],
        options: Mapping[str, Any],
        *,
        is_legacy: bool = False,
        paths: Sequence[Path] = (),
    ) -> None:
        self.plan = plan_of(agent, options, is_legacy=is_legacy)
        self.run_id = self.plan.run_id or new_id()
        self.request_context = options.get("request_context")
        self.number = 0
        """The place of this call's job in the run's chain."""
        check_guards(self.plan)
        self._options = store_options({name: value for name, value in options.items() if name not in _NOT_STORED})
        check_request_context(self.request_context)
        self._agent = agent
        self._messages = messages
        self._is_legacy = is_legacy
        self._paths = paths
        self._decisions: dict[str, StoredDecision] = {}
        self._state: str | None = None

    def check_for_workers(self) -> None:
        """Refuse what only this process has."""
        check_request_context(self.request_context, for_workers=True)
        for name, stored in self._options.items():
            if imports_from_main(stored):
                raise OptionError(
                    f"{name} uses a name from __main__, which a worker cannot import. Put it in a module."
                )

    def matches(self, job: Job) -> bool:
        """Whether the job was started by a call like this call."""
        request = request_of(job)
        return request.fingerprint == self._fingerprint(salt=request.key)

    async def new_job(self) -> NewJob:
        """Check the thread, run the input guards, and give what to store."""
        execution = runner_of(self._agent).prepare(self._run_request(replace(self.plan, run_id=self.run_id)))
        admission = await execution.admit()
        context, messages = self._admitted(admission)
        files: list[FileReference] = []
        if self._paths:
            messages, files = await in_thread(detach_files, messages, self._paths)
        resource = self.plan.thread.resource if self.plan.thread else self.plan.resource
        request = Request(
            agent=self._agent.name,
            run_id=self.run_id,
            key=execution.key,
            fingerprint=self._fingerprint(salt=execution.key),
            is_legacy=self._is_legacy,
            options=self._options,
            messages=messages,
            context=context,
            admission=Checkpoint(
                tripwire=admission.tripwire,
                charges=stored_charges(admission.charges),
                warnings=list(admission.warnings),
            ),
            needs_context=self.request_context is not None,
            files=files,
            decisions=self._decisions,
            state=self._state,
            agent_path=admission.agent_path,
            resource=resource,
        )
        return NewJob(job_id_of(self.run_id, self.number), to_data(request), resource)

    def _fingerprint(self, salt: str) -> str:
        """Message ids are left out, since most are made anew at each call."""
        contents = []
        for messages in self._identifying_messages():
            contents.append([(message.role, message.parts, message.metadata) for message in messages])
        call = to_data([salt, self._agent.name, self._is_legacy, self._options, self._decisions, contents])
        return hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest()

    def _identifying_messages(self) -> list[Sequence[Message]]:
        return [self._messages, self.plan.context]

    def _run_request(self, plan: Plan) -> RunRequest:
        return NewRun(plan, self._messages)

    def _admitted(self, admission: Admission) -> tuple[list[Message], list[Message]]:
        """The context and the messages to store."""
        if admission.tripwire:
            return [], [Message("user", (Text("(withheld)"),))]
        return list(admission.context), list(admission.messages)


class Continuation(Call):
    """A call that answers a pause. It has the options of the run's first request."""

    def __init__(
        self, agent: Agent, first: Request, decisions: Decisions, messages: MessagesLike | None, request_context: Any
    ) -> None:
        options = load_options(first.options) | {"run_id": first.run_id, "request_context": request_context}
        super().__init__(agent, parse_messages(messages) if messages else [], options, is_legacy=first.is_legacy)
        if first.needs_context and request_context is None:
            raise OptionError("This run has a request_context, which is never stored. Pass it to resume() again.")
        self.plan = replace(self.plan, context=())  # The context has passed the guards once, and is stored.
        self._first = first
        self._options = first.options
        self._given = parse_decisions(decisions)
        self._decisions = {call_id: store_decision(decision) for call_id, decision in self._given.items()}

    def answer(self, paused: StoredResult) -> None:
        """Make this call the answer to that pause. An answer that does not fit is refused before it is stored."""
        self._state = paused.state
        self._run_request(self.plan)
        answered = result_ids(self._messages)
        check_pending_answers(paused.pending_tool_calls, self._given, answered)
        waiting = {call.tool_call_id for call in paused.pending_tool_calls}
        for call_id in answered:
            if call_id not in waiting:
                raise MessageError(f"The call {call_id!r} is not waiting for that kind of answer.")

    def _identifying_messages(self) -> list[Sequence[Message]]:
        return [self._messages]

    def _run_request(self, plan: Plan) -> RunRequest:
        return resumed_run(plan, self._given, self._messages, self._state)

    def _admitted(self, admission: Admission) -> tuple[list[Message], list[Message]]:
        if tripwire := admission.tripwire:  # The run stays paused, for a better answer.
            raise MessageError(f"{tripwire.processor_id} refused the messages: {tripwire.reason}")
        context = [] if self._state else self._first.context  # A state has the context in it.
        return context, list(admission.messages)
