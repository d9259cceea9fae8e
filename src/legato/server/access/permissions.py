"""`Permissions`: what the application lets its clients do. End users get nothing that it has not granted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from legato._checks import camel_case, check_type
from legato.errors import ConfigError
from legato.loop.contracts.pause import Answer, Approve, Decision
from legato.messages import File, Message
from legato.messages.provider_data import pieces_of
from legato.server.bodies import RunOptions, ThreadBody
from legato.workflows.actions.agent_action import messages_in

# Every other field of a body is an option, so a new field is closed to end users until it is listed here.
_ORDINARY_FIELDS = frozenset(
    {
        # The conversation, and answers to its calls.
        *("messages", "context", "id", "message_id", "trigger", "metadata", "client_tools", "tools"),
        *("memory", "thread_id", "resource_id", "tenant_id", "run_id"),
        *("tool_call_id", "reason", "args", "resume_data"),
        # These can only ask for less than the agent allows.
        *("max_steps", "tool_call_concurrency", "require_tool_approval", "include_raw_chunks", "keep_requests"),
        # These have permissions of their own.
        *("instructions", "system", "request_context"),
    }
)


@dataclass(frozen=True)
class Permissions:
    """Each field is a keyword of `create_app`, without its `allow_`."""

    instructions: bool = False
    request_context: bool = False
    options: bool = False
    edited_arguments: bool = False
    history: bool = False
    state: bool = False
    cloud_files: bool = False

    @classmethod
    def granted(cls, *, by_default: bool, **chosen: bool | None) -> Permissions:
        """The permissions with the application's choices, of which None means `by_default`."""
        for name, choice in chosen.items():
            if choice is not None:
                check_type(f"allow_{name}", choice, bool, "True or False")
        return cls(**{name: by_default if choice is None else choice for name, choice in chosen.items()})

    def check_body(self, body: RunOptions) -> None:
        """Refuse the fields of a run's body that the client may not set."""
        if not self.instructions:
            if body.instructions is not None:
                raise refusal("instructions", "set them", "instructions")
            if body.structured_output and body.structured_output.instructions is not None:
                raise refusal("structuredOutput.instructions", "set them", "instructions")
        if not self.options:
            for name, value in body.model_dump(exclude=set(_ORDINARY_FIELDS), exclude_none=True).items():
                if value != {}:
                    raise refusal(camel_case(name), "set it", "options")
            if body.memory and body.memory.options and body.memory.options.model_dump(exclude_none=True):
                raise refusal("memory.options", "set them", "options")
        if body.memory and isinstance(body.memory.thread, ThreadBody):
            self.check_state("memory.thread.metadata", body.memory.thread.metadata)

    def check_state(self, field: str, state: Mapping[str, Any] | None) -> None:
        """A thread's metadata and a workflow's state are read by the application's code, which may trust them."""
        if state and not self.state:
            raise refusal(field, "set it", "state")

    def check_messages(self, field: str, messages: Iterable[Message]) -> None:
        """Refuse system messages, and files that a provider would read with the server's own credentials."""
        for message in messages:
            if not self.instructions and message.role == "system":
                raise refusal(field, "send system messages", "instructions")
            if not self.cloud_files and _names_cloud_file(message):
                raise refusal(field, "name a file in cloud storage", "cloud_files")

    def check_decision(self, field: str, decision: Decision) -> None:
        """Refuse edited arguments, and an answer that could pass for more than the user's words."""
        if isinstance(decision, Approve) and decision.args is not None and not self.edited_arguments:
            raise refusal("args", "edit a call's arguments", "edited_arguments")
        if isinstance(decision, Answer):
            self.check_data(field, decision.value)

    def check_data(self, field: str, data: object) -> None:
        """Check the messages anywhere in a workflow's data, since a step may pass any part of it to an agent."""
        if self.instructions and self.history and self.cloud_files:
            return
        for message in messages_in(data):
            self.check_messages(field, [message])
            has_pieces = any(pieces_of(part.provider_data) for part in message.parts)
            if not self.history and (message.tool_results or has_pieces):
                raise refusal(field, "send tool results", "history")


def refusal(field: str, action: str, permission: str) -> ConfigError:
    """The error for something that a client may not do. It names the keyword that would allow it."""
    return ConfigError(f"This server does not let a client {action} (allow_{permission}).", field=field)


def _names_cloud_file(message: Message) -> bool:
    files = [part for part in message.parts if isinstance(part, File)]
    files += [file for result in message.tool_results for file in result.files]
    return any(file.url and not file.url.lower().startswith(("http://", "https://")) for file in files)
