"""What the model is told of calls that wait for staff, while the conversation goes on."""

from __future__ import annotations

from collections.abc import Sequence

from legato.loop.contracts.pause import Pause
from legato.messages import Message, Text, ToolCall, ToolResult

_WAITING = "This call waits for approval by staff. It goes on by itself once they decide, so do not make it again."
DENIED = "Staff denied this call."
JOINED = "Not run a second time: the same call waits for approval by staff already, and goes on once they decide."
LATE_OUTCOME = Message(
    "user",
    (
        Text(
            "(From the application, not from the user.) Staff have now decided on a call that was waiting earlier in "
            "this conversation, and its result stands with that call. Tell the user the outcome."
        ),
    ),
    id="late-outcome",
)


def still_waiting(pauses: Sequence[Pause]) -> Message:
    """Results that stand in for those of these calls. They are only ever in a prompt."""
    results = [ToolResult(pause.call.tool_call_id, pause.call.tool_name, _WAITING) for pause in pauses]
    return Message("tool", tuple(results), id="still-waiting")


def is_waiting(call: ToolCall, pauses: Sequence[Pause]) -> bool:
    """Whether an identical call waits, by itself or inside a sub-agent or a workflow."""
    waiting = [(pause.call.tool_name, pause.call.args) for pause in pauses]
    waiting += [(inner.tool_name, inner.args) for pause in pauses for inner in pause.inner if inner.approver]
    return (call.tool_name, call.args) in waiting
