"""The one place where a conversation is changed into one that a provider takes."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from legato.messages import File, Message, Part, ProviderPart, Reasoning, Source, Text, ToolCall, ToolResult
from legato.messages.parts import sent_output
from legato.models.capabilities import Capabilities
from legato.models.fitting.cache_marks import count_surplus, marks_in, without_first_marks
from legato.models.fitting.files import UnsupportedFileError, find_obstacle, note_for
from legato.models.fitting.rules import PromptRules

_TOOL_NAME = re.compile("[A-Za-z_][A-Za-z0-9_-]{0,63}")
_OPENING = Message("user", (Text("(The conversation so far follows.)"),), "opening")
_GO_ON = Message("user", (Text("(Continue.)"),), "go-on")


class PromptFitter:
    """Fits the prompts of one run for one model.

    Each prompt of a run usually begins with the previous prompt, so only the new messages are looked at.
    `provider_names` has the provider's name, and then any other name under which cache marks apply.
    """

    def __init__(
        self, rules: PromptRules, capabilities: Capabilities, model_name: str, provider_names: Sequence[str]
    ) -> None:
        self._rules = rules
        self._capabilities = capabilities
        self._model_name = model_name
        self._provider_names = provider_names
        self._provider = provider_names[0]
        self._start_over()

    def _start_over(self) -> None:
        self._given: list[Message] = []
        self._system: list[Message] = []
        self._turns: list[Message] = []
        self._marks: list[Any] = []
        self._warnings: list[str] = []

    def fit(self, messages: Sequence[Message], warnings: list[str]) -> list[Message]:
        """The messages as the provider takes them. What had to be changed is added to `warnings`.

        Raises `UnsupportedFileError` for a file in the user's new message, since the user can still mend that one.
        """
        messages = list(messages)
        known = len(self._given)
        if known and messages[:known] != self._given:
            self._start_over()
            known = 0
        self._add(messages[known:])
        self._given = messages
        if self._warnings:  # A file that cannot be sent always leaves a warning.
            self._check_new_files(messages[-1])
            warnings += self._warnings
        turns = self._turns
        if not turns or turns[0].role != "user" or turns[-1].role == "assistant":
            turns = self._fit_ends(turns, warnings)
        fitted = self._system + turns
        if self._marks:
            return self._fit_marks(fitted, warnings)
        return fitted

    def _check_new_files(self, message: Message) -> None:
        if message.role != "user":
            return
        for part in message.parts:
            if type(part) is File and (obstacle := find_obstacle(part, self._rules, self._capabilities)):
                raise UnsupportedFileError(
                    f"{self._model_name} {obstacle}. Pass the file's data in a form that it takes, "
                    "or use another model."
                )

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)

    # Rules for one message.

    def _add(self, messages: Sequence[Message]) -> None:
        turns = self._turns
        for message in messages:
            parts = message.parts
            # Most messages are a single plain text, or else hold only ordinary calls or results.
            is_plain_text = (
                len(parts) == 1 and type(part := parts[0]) is Text and not part.provider_data and part.text.lstrip()
            )
            if not is_plain_text and not self._is_ordinary_tool_message(parts):
                message = self._fit_message(message)
                if not message.parts:
                    continue
            if message.role == "system":
                self._add_system(message)
            else:
                turns.append(message)

    def _is_ordinary_tool_message(self, parts: Sequence[Part]) -> bool:
        rules = self._rules
        for part in parts:
            if type(part) is ToolResult:
                if part.files or rules.reserved_result_key:
                    return False
            elif type(part) is not ToolCall:
                return False
            if part.provider_data or not _is_tool_name(part.tool_name):
                return False
            if not rules.call_id.pattern.fullmatch(part.tool_call_id):
                return False
        return bool(parts)

    def _add_system(self, message: Message) -> None:
        rules = self._rules
        if not rules.system_messages:
            self._warn(f"{self._model_name} takes no instructions in this request, so they went in the user's turn.")
            self._turns.append(replace(message, role="user"))
        elif not self._turns:
            self._system.append(message)
        elif rules.late_system_messages:
            self._turns.append(message)
        else:
            # Moving it to the top would change the start of the prompt, and so defeat the provider's cache.
            self._turns.append(replace(message, role="user"))

    def _fit_message(self, message: Message) -> Message:
        """The message with each part fitted. It has no parts if there is nothing in it to send."""
        kept: list[Part] = []
        after_gap = False
        for part in message.parts:
            if type(part) is Reasoning and after_gap and kept and type(kept[-1]) is Reasoning:
                continue  # Signed blocks that were apart are refused when they touch.
            fitted = self._fit_part(part, message)
            after_gap = fitted is None
            if fitted is not None:
                kept.append(fitted)
        if not any(map(_has_content, kept)):
            if any(type(part) is Text for part in message.parts):
                self._warn("A blank message was left out of the prompt.")
            return message.with_parts(())
        fitted_message = message.with_parts(kept)
        if self._rules.max_cache_marks is not None:
            self._marks += marks_in(fitted_message, self._provider_names)
        return fitted_message

    def _fit_part(self, part: Part, message: Message) -> Part | None:
        if type(part) is ToolCall:
            return self._fit_id_and_name(part)
        if type(part) is ToolResult:
            return self._fit_result(part)
        if type(part) is Text:
            return part if self._rules.blank_text or part.text.strip() else None
        if type(part) is File:
            return self._fit_file(part, message)
        if type(part) is Source or (type(part) is ProviderPart and not part.data_for(self._provider)):
            return None
        return part

    def _fit_id_and_name(self, part: ToolCall | ToolResult) -> ToolCall | ToolResult:
        call_id = self._rules.call_id.fit(part.tool_call_id)
        name = part.tool_name
        if not _is_tool_name(name):
            name = _fit_tool_name(name)
            self._warn(f"The tool name {part.tool_name[:100]!r} was sent as {name!r}, which providers take.")
        if call_id == part.tool_call_id and name == part.tool_name:
            return part
        return replace(part, tool_call_id=call_id, tool_name=name)

    def _fit_result(self, result: ToolResult) -> Part:
        reserved = self._rules.reserved_result_key
        if reserved and type(sent_output(result)) is not str:
            text = result.text
            if f'"{reserved}":' in text:
                self._warn(f"A tool result has the key {reserved!r}, so it went to {self._model_name} as JSON text.")
                result = replace(result, model_output=text)
        if result.files:
            result = self._fit_result_files(result)
        return self._fit_id_and_name(result)

    def _fit_result_files(self, result: ToolResult) -> ToolResult:
        files = []
        notes = []
        for file in result.files:
            if obstacle := find_obstacle(file, self._rules, self._capabilities, from_tool=True):
                notes.append(self._leave_out(file, obstacle).text)
            else:
                files.append(file)
        if not notes:
            return result
        return replace(result, files=tuple(files), model_output="\n".join([result.text, *notes]).lstrip())

    def _fit_file(self, file: File, message: Message) -> Part:
        if message.role == "assistant" and not self._rules.assistant_files:
            if "item" in file.data_for(self._provider):
                return file  # The provider made this file, and has a form in which it goes back.
            return self._leave_out(file, f"does not take {file.media_type} files in the assistant's turn")
        if obstacle := find_obstacle(file, self._rules, self._capabilities):
            return self._leave_out(file, obstacle)
        return file

    def _leave_out(self, file: File, obstacle: str) -> Text:
        self._warn(f"{self._model_name} {obstacle}, so it got a note in place of the file.")
        return note_for(file)

    # Rules for the prompt as a whole.

    def _fit_ends(self, turns: list[Message], warnings: list[str]) -> list[Message]:
        rules = self._rules
        if not turns:
            return [_GO_ON]
        if rules.starts_with_user and turns[0].role != "user":
            warnings.append(f"{self._model_name} needs a user's turn first, so a placeholder was put there.")
            turns = [_OPENING, *turns]
        last = turns[-1]
        if last.role != "assistant" or _is_paused(last, self._provider):
            return turns
        if rules.ends_with_user:
            warnings.append(
                f"{self._model_name} refuses a prompt that ends with the assistant's turn (a prefill), "
                "so a placeholder user turn was added."
            )
            return [*turns, _GO_ON]
        ending = last.parts[-1]
        if rules.trims_prefill and type(ending) is Text:
            trimmed = replace(ending, text=ending.text.rstrip())
            return [*turns[:-1], last.with_parts([*last.parts[:-1], trimmed])]
        return turns

    def _fit_marks(self, messages: list[Message], warnings: list[str]) -> list[Message]:
        surplus = count_surplus(self._marks, self._rules.max_cache_marks or 0)
        if not surplus:
            return messages
        warnings.append(f"{self._model_name} cannot take all the prompt's cache marks, so only the latest were sent.")
        return without_first_marks(messages, surplus, self._provider_names)


def _is_paused(message: Message, provider: str) -> bool:
    """Whether this is a reply that the provider paused, and wants back as it is in order to go on."""
    return any(part.data_for(provider).get("paused") for part in message.parts)


def _has_content(part: Part) -> bool:
    if type(part) is Text:
        return bool(part.text.strip())
    return type(part) is not Reasoning


@functools.lru_cache(maxsize=1024)
def _is_tool_name(name: str) -> bool:
    return _TOOL_NAME.fullmatch(name) is not None


def _fit_tool_name(name: str) -> str:
    cleaned = re.sub("[^A-Za-z0-9_-]", "_", name)
    if not _TOOL_NAME.match(cleaned):
        cleaned = f"_{cleaned}"
    return cleaned[:64]
