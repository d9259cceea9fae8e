"""From a call to the request that is stored. What cannot be stored is refused here, and the input guards run here."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from legato._json import dumps, to_data
from legato._tasks import in_thread
from legato.agent import Agent
from legato.durable import files
from legato.durable.database import workflow_id_of
from legato.durable.records import Checkpoint, Request, StoredResult
from legato.durable.storable import load_options, names_the_script, store_options
from legato.durable.workflow import merged_options
from legato.errors import MessageError, OptionError
from legato.messages import Message, MessagesLike, Text, parse_messages
from legato.messages.parts import new_id
from legato.run.config.plan import Plan
from legato.run.contracts.pause import Approve, Decisions, parse_decisions
from legato.run.contracts.processor import Trip, id_of
from legato.run.prompt import admit
from legato.run.state import Run

_NOT_STORED = ("context", "request_context", "run_id")  # `context` is stored as the guards leave it


def check_guards(plan: Plan) -> None:
    """Refuse a guard that would see the text only after it has been checkpointed."""
    for guard in plan.pipeline.stages.get("process_output_result", ()):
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
        self._options = merged_options(agent, options, is_legacy=is_legacy)
        check_guards(plan := Plan(self._options))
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
        self._context = plan.context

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
        run = self._agent._new_run(self._messages, self._options | {"run_id": self.run_id})
        context, messages, tripwire = await self._admitted(run)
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
            admission=Checkpoint(None, tripwire, run.charges, run.warnings),
            needs_context=self.request_context is not None,
            files=references,
            decisions=self._decisions,
            state=self._state,
        )

    async def _admitted(self, run: Run) -> tuple[list[Message], Sequence[Message], Any]:
        try:
            return *(await admit(run))[1:], None
        except Trip as trip:
            if self.number:  # the run stays paused, for a better answer
                raise MessageError(
                    f"{trip.tripwire.processor_id} refused the messages: {trip.tripwire.reason}"
                ) from None
            return [], [Message("user", (Text("(withheld)"),))], trip.tripwire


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
        self._options["context"] = []  # it has passed the guards once
        self._decisions = {key: isinstance(said, Approve) or said.reason for key, said in self._given.items()}

    def _read(self, messages: MessagesLike | None) -> list[Message]:
        return parse_messages(messages) if messages else []

    def _compared(self) -> list[list[Message]]:
        return [self._messages]

    def answers(self, paused: StoredResult) -> None:
        """Refuse an answer that does not fit the pause, before it can take the continuation's place."""
        self._state = paused.state
        self._agent._resumed_run(self._given, paused.state, self._messages, self._options)
        needs_approval = {call.tool_call_id: call.needs_approval for call in paused.pending_tool_calls}
        results = [result.tool_call_id for message in self._messages for result in message.tool_results]
        misfits = [key for key in results if needs_approval.get(key, True) or key in self._given]
        misfits += [
            key
            for key, said in self._decisions.items()
            if not needs_approval.get(key) and (said is True or key not in needs_approval)
        ]
        if misfits:
            raise MessageError(f"The call {misfits[0]!r} is not waiting for that kind of answer.")

    async def _admitted(self, run: Run) -> tuple[list[Message], Sequence[Message], Any]:
        _, messages, _ = await super()._admitted(run)
        return [] if self._state else self._context, messages, None  # a state has the context in it
