"""Calling processors: which methods, in which order, and what happens when one fails."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from legato._tasks import log, maybe_await
from legato.errors import AbortError, ConfigError, ModelError, OptionError
from legato.messages import Message, ToolResult, parse_messages
from legato.run.contracts.processor import ProcessorContext, Trip, id_of
from legato.run.contracts.result import Tripwire
from legato.run.contracts.runtime import Operation

if TYPE_CHECKING:
    from legato.run.state import Run

T = TypeVar("T")
_METHODS = {
    "input": ("process_input", "process_input_step", "process_tool_result"),
    "output": ("process_output_stream", "process_output_step", "process_tool_result", "process_output_result"),
    "error": ("process_api_error",),
}


class Pipeline:
    """A run's processors, sorted by the method that each stage calls."""

    def __init__(
        self, inputs: Sequence[object], outputs: Sequence[object], errors: Sequence[object], *, inputs_see_errors: bool
    ) -> None:
        self.outputs = outputs
        self.stages: dict[str, list[object]] = {}
        for kind, processors in (("input", inputs), ("output", outputs), ("error", errors)):
            for processor in processors:
                if isinstance(processor, type) or kind not in _lists_for(processor):
                    raise OptionError(_misplaced(kind, processor))
                also = _METHODS["error"] if kind == "input" and inputs_see_errors else ()
                for method in (*_METHODS[kind], *also):
                    if _has(processor, method) and not any(processor is p for p in self.stages.get(method, ())):
                        self.stages.setdefault(method, []).append(processor)
        # A processor that cannot check the text as it streams has to see it whole before the caller does.
        whole = [processor for processor in outputs if not _has(processor, "process_output_stream")]
        self.holds_run = any(_has(processor, "process_output_result") for processor in whole)
        # One that can check only part of it that way says so with `holds_reply`.
        whole += [processor for processor in outputs if getattr(processor, "holds_reply", False)]
        self.holds_step = any(_has(processor, "process_output_step") for processor in whole)
        self.guards_output = bool(outputs) or "process_tool_result" in self.stages

    def __contains__(self, method: str) -> bool:
        return method in self.stages

    async def apply(self, run: Run, method: str, value: T, read: Callable[[Any, T], T]) -> T:
        """Pass `value` through each processor's `method`. `read` checks what one returns; None changes nothing."""
        for processor in self.stages.get(method, ()):
            context = ProcessorContext(run, processor)
            value = await call_guard(run, processor, method, value, context, read, traced=True)
        return value

    async def wants_retry(self, run: Run, error: ModelError) -> bool:
        """Ask the error processors in turn, until one says yes."""
        for processor in self.stages.get("process_api_error", ()):
            answer = await maybe_await(processor.process_api_error(error, ProcessorContext(run, processor)))  # type: ignore[attr-defined]
            if answer.get("retry") if isinstance(answer, Mapping) else answer:
                return True
        return False


async def call_guard(
    run: Run,
    processor: object,
    method: str,
    value: T,
    context: ProcessorContext,
    read: Callable[[Any, T], T],
    *,
    traced: bool,
) -> T:
    """Call one method of one processor. If it fails, the run trips: nothing passes a guard unchecked."""

    async def call() -> T:
        given = value if type(value) is str else _to_edit(value)
        returned = await maybe_await(getattr(processor, method)(given, context))
        checked: Any = read(given if returned is None else returned, value)
        if isinstance(value, ToolResult) and _is_stale(processor, checked, value):
            checked = replace(checked, model_output=None)
        return checked  # type: ignore[no-any-return]

    try:
        if not traced:
            return await call()
        return await run.runtime.perform(run, Operation("guard", id_of(processor), subject=method), call)
    except (Trip, AbortError, ConfigError):
        raise
    except Exception as error:
        run.raise_if_cancelled(error)
        cause = type(error).__name__
        # The error's own text may quote what the guard was there to remove.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("%s.%s raised %s:\n%s", id_of(processor), method, cause, frames)
        raise Trip(Tripwire(f"guard unavailable: {method} raised {cause}", id_of(processor))) from None


def _to_edit(value: Any) -> Any:
    """A copy, where it has to be seen that a processor changed it in place."""
    if type(value) is ToolResult and value.model_output is not None:
        return replace(value, output=copy.deepcopy(value.output))
    return list(value) if isinstance(value, list) else value


def _is_stale(processor: object, new: ToolResult, old: ToolResult) -> bool:
    """A processor that changes only `output` does not mean the old short form to reach the model.

    One that has looked at both says so with `checks_model_output`, or the model would get the long form instead.
    """
    untouched = old.model_output is not None and new.model_output is old.model_output
    return untouched and new.output != old.output and not getattr(processor, "checks_model_output", False)


def as_messages(returned: Any, given: list[Message]) -> list[Message]:
    """What `process_input` and `process_input_step` may return."""
    return parse_messages(returned) if returned else []


def as_same_messages(returned: Any, given: list[Message]) -> list[Message]:
    """What `process_output_result` may return: one message for each that it was given."""
    if not isinstance(returned, list | tuple) or len(returned) != len(given):
        raise OptionError("process_output_result must return None, or a list with one message for each that it got.")
    return [as_message(new, old) for new, old in zip(returned, given, strict=True)]


def as_message(returned: Any, given: Message) -> Message:
    """What `process_output_step` may return."""
    if not isinstance(returned, Message):
        raise OptionError(f"A processor must return a Message or None here, not {type(returned).__name__}.")
    signed = {part for part in map(_signature, given.parts) if part}
    edited = [part for part in returned.parts if _signature(part) in signed and part not in given.parts]
    # A provider refuses its signature on a part that was edited.
    parts = [replace(part, provider_data=None) if part in edited else part for part in returned.parts]
    kept = [new for new, old in zip(parts, returned.parts, strict=True) if old not in edited or old.type != "reasoning"]
    return replace(returned, id=given.id, role=given.role, parts=tuple(kept))


def as_result(returned: Any, given: ToolResult) -> ToolResult:
    """What `process_tool_result` may return."""
    if not isinstance(returned, ToolResult):
        raise OptionError(f"process_tool_result must return a ToolResult or None, not {type(returned).__name__}.")
    return replace(returned, tool_call_id=given.tool_call_id)


def as_text(returned: Any, given: str) -> str:
    """What `process_output_stream` may return."""
    if not isinstance(returned, str):
        raise OptionError(f"process_output_stream must return a string or None, not {type(returned).__name__}.")
    return returned


def _signature(part: Any) -> str | None:
    return repr(part.provider_data) if part.provider_data else None


def _has(processor: object, method: str) -> bool:
    return callable(getattr(processor, method, None))


def _lists_for(processor: object) -> list[str]:
    """The lists that it fits. `process_tool_result` is in two, so it decides only when it stands alone."""
    has = {name for names in _METHODS.values() for name in names if _has(processor, name)}
    if has - {"process_tool_result", "process_api_error"}:
        has.discard("process_tool_result")
    return [kind for kind, names in _METHODS.items() if has.intersection(names)]


def _misplaced(kind: str, processor: object) -> str:
    if isinstance(processor, type):
        return f"{kind}_processors holds the class {processor.__name__}. Pass an instance: {processor.__name__}()."
    name = type(processor).__name__
    if fits := _lists_for(processor):
        return f"{name} would not do its work in {kind}_processors. Move it to {fits[0]}_processors."
    return f"{name} in {kind}_processors has none of {', '.join(_METHODS[kind])}. Give it one."
