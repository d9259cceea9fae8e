"""`Execution`: a run as those who start it see it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from legato.context import run_began_at
from legato.loop.config.plan import Plan
from legato.loop.config.request import Admission, RunRequest
from legato.loop.contracts.events import Sink
from legato.loop.contracts.pause import Pause
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import FinishReason, Result
from legato.loop.contracts.runtime import Runtime
from legato.loop.loop import execute
from legato.loop.state import Origin, Run, current_run
from legato.loop.steps.admission import admit
from legato.loop.steps.sending import admit_sent
from legato.messages import Message
from legato.tools import Tool


@contextmanager
def _inside(run: Run) -> Iterator[None]:
    """A block whose code, with the tasks that it starts, belongs to `run`."""
    outer_run = current_run.set(run)
    outer_beginning = run_began_at.set(run.began_at)
    try:
        yield
    finally:
        run_began_at.reset(outer_beginning)
        current_run.reset(outer_run)


class Execution:
    """One request, ready to run once. Through it, only what has passed the guards can be read of the run."""

    def __init__(
        self,
        request: RunRequest,
        runtime: Runtime,
        origin: Origin,
        on_result: Callable[[Execution, Result[Any]], None] | None = None,
    ) -> None:
        self._run = Run(request, runtime, origin, execute)
        self._on_result = on_result

    async def run(self, sink: Sink | None = None) -> Result[Any]:
        """Run to the end. With a `sink`, the run is streamed, and its events go there."""
        self._run.begin(sink)
        with _inside(self._run):
            result = await execute(self._run)
            if self._on_result:
                self._on_result(self, result)
        return result

    async def admit(self) -> Admission:
        """In place of running: make only the checks at the start of the run, and give what came of them."""
        run = self._run
        run.begin(sink=None)
        try:
            with _inside(run):
                admission = await admit(run)
        except Trip as trip:
            admission = Admission(context=(), messages=(), tripwire=trip.tripwire)
        finally:
            run.has_ended = True
            if run.thread:
                await run.thread.turn.close()
        return replace(admission, charges=list(run.charges), warnings=list(run.warnings))

    async def admit_later(self, messages: Sequence[Message]) -> Admission:
        """What the input guards make of messages that are sent to the run while it is under way."""
        await self._run.inbox.wait_until_open()
        return await admit_sent(self._run, messages)

    async def send(self, messages: Sequence[Message]) -> None:
        """Add the user's messages to the run. Raises `MessageError` if the run will not see them."""
        self._run.inbox.put(await self.admit_later(messages))

    @property
    def plan(self) -> Plan:
        """What was asked of the run."""
        return self._run.plan

    @property
    def run_id(self) -> str:
        """The run's id."""
        return self._run.run_id

    @property
    def key(self) -> str:
        """An id that no other run has, even if the caller chose `run_id`."""
        return self._run.key

    @property
    def request_context(self) -> Any:
        """The run's request context."""
        return self._run.request_context

    def background_origin(self) -> Origin:
        """The origin of work that follows from this run, such as scoring it."""
        return self._run.background_origin()

    # The rest is for a run that has ended, in whatever way.

    def result_so_far(self, finish_reason: FinishReason) -> Result[Any]:
        """The result of a run that raised. Only Legato's own errors carry it themselves."""
        return self._run.result(finish_reason)

    @property
    def had_effects(self) -> bool:
        """Whether running the same request again might repeat something: a reply, a tool call or a stored message."""
        run = self._run
        return bool(run.transcript.steps or run.transcript.messages or (run.thread and run.thread.has_saved))

    @property
    def opening(self) -> Sequence[Message]:
        """The conversation that the run started from, after the input guards."""
        return self._run.transcript.opening

    @property
    def question(self) -> Sequence[Message]:
        """What the run was asked: its new messages or, for a resumed run, the user's last message."""
        transcript = self._run.transcript
        latest = transcript.latest_question()
        return transcript.input or ([latest] if latest else [])

    @property
    def agent_path(self) -> tuple[str, ...]:
        """For a run that was admitted: the handoffs that lead to the agent that answered last."""
        return self._run.agent.path

    @property
    def pauses(self) -> Sequence[Pause]:
        """For a paused run: its waiting calls."""
        return self._run.transcript.pauses

    @property
    def waiting_tools(self) -> dict[str, Tool]:
        """For a paused run: the tools of its waiting calls, by call id, as far as they are the answering agent's."""
        agent = self._run.agent
        calls = [pause.call for pause in self._run.transcript.pauses if pause.agent_path == agent.path]
        tools = agent.step.tools
        return {call.tool_call_id: tools[call.tool_name] for call in calls if call.tool_name in tools}

    @property
    def object_text(self) -> str | None:
        """The text that `result.object` was read from."""
        return self._run.object.text
