"""The one rule for which of a run's text an exporter may keep."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from legato.loop.contracts.operations import (
    CallOutcome,
    ModelOperation,
    ReplyOperation,
    RunOperation,
    ToolOperation,
    WorkflowOperation,
)
from legato.loop.contracts.runtime import RunView
from legato.messages import Message
from legato.observing.tree import Node


class Kept(NamedTuple):
    """Whether prompts may be kept, and whether replies may."""

    inputs: bool
    outputs: bool

    @property
    def both(self) -> bool:
        """Whether text may be kept that is one side's output and the other side's input."""
        return self.inputs and self.outputs

    def limited_to(self, *, inputs: bool, outputs: bool) -> Kept:
        """The stricter of these switches and the given ones."""
        return Kept(self.inputs and inputs, self.outputs and outputs)


NOTHING = Kept(inputs=False, outputs=False)
_WITH_TWO_SIDES = (ModelOperation, ReplyOperation, RunOperation, WorkflowOperation)


def kept_of(node: Node, switches: Kept, top_run: RunView) -> Kept:
    """What may be kept of a node by an exporter with these switches, whose outermost run is `top_run`.

    Nothing is kept that a guard has yet to pass. The top run's prompts need one switch, and its replies the other.
    All other text needs both: tool calls, steps, sub-agents, errors and warnings.
    """
    if not node.may_show_text:
        return NOTHING
    if switches.both or (node.run is top_run and isinstance(node.operation, _WITH_TWO_SIDES)):
        return switches
    return NOTHING


def cleared_by_call(call: Node) -> Iterator[tuple[Node, Kept]]:
    """What may be kept after all of a withheld sub-agent, given that its tool call may be kept and has ended.

    The parent's guards see only the call. So they have passed the sub-agent's task, and its answer if they left that
    as it was. They have not passed what its own tools gave, or any prompt or other reply that may quote that.
    """
    if not isinstance(call.operation, ToolOperation) or not call.operation.runs_child:
        return
    outcome: CallOutcome | None = call.value
    answer = outcome.result.text if outcome and outcome.result else None
    for agent in call.children:
        if not isinstance(agent.operation, RunOperation) or agent.may_show_text:
            continue
        result = agent.operation.result
        yield agent, Kept(inputs=True, outputs=result is not None and result.text == answer)
        for node in agent.children:
            if isinstance(node.operation, ModelOperation) and node.run is agent.run:
                is_task_alone = all(message.role in ("system", "user") for message in node.operation.prompt)
                is_first = list(node.operation.prompt[-1:]) == list(agent.run.input[-1:])
                reply = node.value.message if node.value else None
                is_answer = (
                    reply is not None and reply.text == answer and all(part.type == "text" for part in reply.parts)
                )
                yield node, Kept(inputs=is_task_alone and is_first, outputs=is_answer)


def why_withheld(node: Node, top_run: RunView) -> str:
    """The reason, for a node whose text the guards had not passed."""
    if node.run.is_helper:
        return "A guard's or memory's own model reads text that the guards have not passed."
    if node.run is top_run and node.run.parent is None:
        return "A guard checks this text only at the end of the run, or only as a tool's result."
    return "The guards of a run above check only the result of the call that this is part of."


def kept_prompt(run: RunView, prompt: Sequence[Message], kept: Kept) -> Sequence[Message]:
    """The messages of a prompt that may be kept, given that its inputs may."""
    if kept.outputs:
        return prompt
    # A summary, or a request to mend a reply, has the user's role but quotes what the model wrote.
    from_user = {message.id for message in run.conversation if message.role == "user"}
    return [message for message in prompt if message.role == "system" or message.id in from_user]
