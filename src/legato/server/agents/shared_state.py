"""AG-UI's shared state: the thread's working memory if it has one, or else what the client sent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from legato.loop.config.plan import Plan
from legato.loop.contracts.events import Event, RunStart, StepFinish, ToolProgress
from legato.loop.contracts.result import Result
from legato.memory.prompt.working import TOOL_NAME
from legato.memory.serving import is_served
from legato.messages import Message
from legato.server.access.receipts import Signer
from legato.server.agents.views import EventStream
from legato.server.data import Data
from legato.server.protocols.agui_stream import AguiStream
from legato.server.protocols.encoder import Encoder
from legato.server.protocols.sse import server_sent

_STATE_FIELDS = {"STATE_SNAPSHOT": ("snapshot", object), "STATE_DELTA": ("delta", list)}


def has_working_memory(plan: Plan) -> bool:
    """Whether the run's state is its working memory."""
    return bool(plan.thread and is_served(plan.memory) and plan.memory.served.settings().working_memory)


class AguiView(EventStream):
    """Adds the events of state. A snapshot always comes before a delta, whose paths would fail without it."""

    def __init__(self, plan: Plan, signer: Signer | None, *, thread_id: str, run_id: str | None, state: Any) -> None:
        super().__init__(AguiStream, plan, signer, thread_id=thread_id, run_id=run_id)
        self._state: Any = state or {}
        self._has_snapshot = False

    async def _encoded(self, encoder: Encoder, event: Event) -> str:
        if isinstance(event, ToolProgress) and (change := _state_event(event.data)):
            first = self._snapshot() if change["type"] == "STATE_DELTA" and not self._has_snapshot else ""
            self._has_snapshot = True
            return first + server_sent(change)
        text = await super()._encoded(encoder, event)
        if isinstance(event, RunStart) and has_working_memory(self._plan):
            self._state = await self._working_memory()
            return text + self._snapshot()
        if isinstance(event, StepFinish) and any(call.tool_name == TOOL_NAME for call in event.step.tool_calls):
            return await self._delta() + text
        return text

    async def _finish(self, encoder: Encoder, result: Result[Any], earlier: Sequence[Message]) -> str:
        return await self._delta() + encoder.finish(result, earlier)

    def _snapshot(self) -> str:
        self._has_snapshot = True
        return server_sent({"type": "STATE_SNAPSHOT", "snapshot": self._state})

    async def _delta(self) -> str:
        if not has_working_memory(self._plan):
            return ""
        old, self._state = self._state, await self._working_memory()
        patch: list[Data] = [{"op": "remove", "path": _pointer(key)} for key in old.keys() - self._state.keys()]
        changed = {key: value for key, value in self._state.items() if key not in old or old[key] != value}
        patch += [{"op": "add", "path": _pointer(key), "value": value} for key, value in changed.items()]
        return server_sent({"type": "STATE_DELTA", "delta": patch}) if patch else ""

    async def _working_memory(self) -> Data:
        thread, memory = self._plan.thread, self._plan.memory
        assert thread
        assert is_served(memory)
        settings = memory.served.settings().working_memory
        scope = thread.thread if settings and settings.scope == "thread" else None
        document = await memory.working_memory(resource=thread.resource, thread=scope)
        return {"workingMemory": document} if isinstance(document, str) else document or {}


def _state_event(data: object) -> Data | None:
    """A tool changes the state by passing one of AG-UI's two events to `ToolContext.emit`."""
    if not isinstance(data, dict) or not isinstance(data.get("type"), str) or data["type"] not in _STATE_FIELDS:
        return None
    field, kind = _STATE_FIELDS[data["type"]]
    return {"type": data["type"], field: data[field]} if field in data and isinstance(data[field], kind) else None


def _pointer(key: str) -> str:
    """See RFC 6901."""
    return "/" + key.replace("~", "~0").replace("/", "~1")
