"""From a call to the request that is stored. What cannot be stored is refused here, and the input guards run here."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from legato._json import dumps, to_data
from legato._tasks import in_thread
from legato.agent import Agent, runner_of
from legato.durable import files
from legato.durable.database import workflow_id_of
from legato.durable.records import Checkpoint, Request, StoredResult
from legato.durable.storable import load_options, names_the_script, store_options
from legato.durable.workflow import plan_of
from legato.errors import MessageError, OptionError
from legato.messages import Message, MessagesLike, Text, parse_messages
from legato.messages.parts import new_id
from legato.run.config.plan import Plan
from legato.run.config.request import Admission, NewRun, RunRequest, result_ids, resumed_run
from legato.run.contracts.pause import Decisions, Deny, check_pending_answers, parse_decisions
from legato.run.contracts.processor import id_of

_NOT_STORED = ("context", "request_context", "run_id")  # `context` is stored as the guards leave it


def check_guards(plan: Plan) -> None:
    """Refuse a guard that would see the text only after it has been checkpointed."""
    for guard in plan.pipeline.process_output_result:
        raise OptionError(
            f"{id_of(guard)} in output_processors has process_output_result, which comes after the steps are stored. "
            "For a durable run, use process_output_step and process_tool_result."
        )


class Call:
    """One call of a `DurableAgent`. `number` is 0, or which continuation of the run it is."""

    def __init__(
        self,
        agent: Agent,
        messages: MessagesLike | None,
        options: Mapping[str, Any],
        *,
        is_legacy: bool,
        paths: Sequence[Path] = (),
    ) -> None:
        self._agent, self._is_legacy, self._paths = agent, is_legacy, paths
        self._messages = self._read(messages)
        self._plan = plan = plan_of(agent, options, is_legacy=is_legacy)
        check_guards(plan)
        self._stored = store_options({name: value for name, value in options.items() if name not in _NOT_STORED})
        self.request_context = options.get("request_context")
        try:
            dumps(self.request_context)
        except TypeError:
            raise OptionError(
                "request_context holds a live object, which a crash would lose. Give it to the Agent."
            ) from None
        self.run_id: str = plan.run_id or new_id()
        self.number = 0
        self._decisions: dict[str, str | bool | None] = {}
        self._state: str | None = None
        self._context = list(plan.context)

    def _read(self, messages: MessagesLike | None) -> list[Message]:
        return parse_messages(messages or "")

    @property
    def workflow_id(self) -> str:
        """The id of the workflow that this call starts, or waits for."""
        return workflow_id_of(self.run_id, self.number)

    def _fingerprint(self, salt: str) -> str:
        """Message ids are left out, since most are made anew at each call."""
        said = [[(message.role, message.parts, message.metadata) for message in each] for each in self._compared()]
        asked = to_data([salt, self._agent.name, self._is_legacy, self._stored, self._decisions, said])
        return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()

    def _compared(self) -> list[list[Message]]:
        return [self._messages, self._context]

    def check_for_workers(self) -> None:
        """Refuse what only this process has."""
        if self.request_context is not None:
            raise OptionError("request_context is never stored, so a worker cannot have it. Give it to the Agent.")
        for name, stored in self._stored.items():
            if names_the_script(stored):
                raise OptionError(
                    f"{name} uses a name from __main__, which a worker cannot import. Put it in a module."
                )

    def matches(self, request: Request) -> bool:
        """Whether a stored request was made by a call like this one."""
        return request.fingerprint == self._fingerprint(request.key)

    async def request(self) -> Request:
        """Check the thread, and run the input guards."""
        run = runner_of(self._agent).prepare(self._run_request(replace(self._plan, run_id=self.run_id)))
        admission = await run.admit()
        context, messages = self._admitted(admission)
        stored, references = await in_thread(files.detach, messages, self._paths) if self._paths else (messages, [])
        return Request(
            agent=self._agent.name,
            run_id=self.run_id,
            key=run.key,
            fingerprint=self._fingerprint(run.key),
            is_legacy=self._is_legacy,
            options=self._stored,
            messages=list(stored),
            context=context,
            admission=Checkpoint(
                None,
                admission.tripwire,
                [(each.model, each.usage) for each in admission.charges],
                list(admission.warnings),
            ),
            is_continuation=self.number > 0,
            agent_path=admission.agent_path,
            needs_context=self.request_context is not None,
            files=references,
            decisions=self._decisions,
            state=self._state,
        )

    def _run_request(self, plan: Plan) -> RunRequest:
        return NewRun(plan, self._messages)

    def _admitted(self, admission: Admission) -> tuple[list[Message], Sequence[Message]]:
        if admission.tripwire:
            return [], [Message("user", (Text("(withheld)"),))]
        return list(admission.context), admission.messages


class Continuation(Call):
    """The answer to a pause. It has the options of the run's first request."""

    def __init__(
        self, agent: Agent, first: Request, decisions: Decisions, messages: MessagesLike | None, request_context: Any
    ) -> None:
        options = load_options(first.options) | {"run_id": first.run_id, "request_context": request_context}
        super().__init__(agent, messages, options, is_legacy=first.is_legacy)
        if first.needs_context and request_context is None:
            raise OptionError("This run has a request_context, which is never stored. Pass it to resume() again.")
        self._given, self._stored, self._context = parse_decisions(decisions), first.options, first.context
        self._plan = replace(self._plan, context=())  # it has passed the guards once
        self._decisions = {key: said.reason if isinstance(said, Deny) else True for key, said in self._given.items()}

    def _read(self, messages: MessagesLike | None) -> list[Message]:
        return parse_messages(messages) if messages else []

    def _compared(self) -> list[list[Message]]:
        return [self._messages]

    def answers(self, paused: StoredResult) -> None:
        """Refuse an answer that does not fit the pause, before it can take the continuation's place."""
        self._state = paused.state
        self._run_request(self._plan)
        results = result_ids(self._messages)
        check_pending_answers(paused.pending_tool_calls, self._given, results)
        waiting = {call.tool_call_id for call in paused.pending_tool_calls}
        for call_id in results:
            if call_id not in waiting:
                raise MessageError(f"The call {call_id!r} is not waiting for that kind of answer.")

    def _run_request(self, plan: Plan) -> RunRequest:
        return resumed_run(plan, self._given, self._messages, self._state)

    def _admitted(self, admission: Admission) -> tuple[list[Message], Sequence[Message]]:
        if tripwire := admission.tripwire:  # The run stays paused, for a better answer.
            raise MessageError(f"{tripwire.processor_id} refused the messages: {tripwire.reason}")
        return [] if self._state else self._context, admission.messages  # A state has the context in it.
