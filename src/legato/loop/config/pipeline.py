"""A run's processors, sorted by the method that each stage of the run calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from legato.errors import OptionError

_METHODS_BY_LIST = {
    "input": ("process_input", "process_input_step", "process_request", "process_tool_result"),
    "output": ("process_output_stream", "process_output_step", "process_tool_result", "process_output_result"),
    "error": ("process_api_error",),
}


class Pipeline:
    """Which processors each stage calls, in order, and how long they hold the output back."""

    def __init__(
        self, inputs: Sequence[object], outputs: Sequence[object], errors: Sequence[object], *, inputs_see_errors: bool
    ) -> None:
        for list_name, processors in (("input", inputs), ("output", outputs), ("error", errors)):
            for processor in processors:
                _check_placement(list_name, processor)
        self.inputs = _unique(inputs)
        self.outputs = _unique(outputs)
        self.errors = errors
        self.inputs_see_errors = inputs_see_errors

        self.process_input = _with_method(inputs, "process_input")
        self.process_input_step = _with_method(inputs, "process_input_step")
        self.process_request = _with_method(inputs, "process_request")
        self.process_output_stream = _with_method(outputs, "process_output_stream")
        self.process_output_step = _with_method(outputs, "process_output_step")
        self.process_output_result = _with_method(outputs, "process_output_result")
        self.process_tool_result = _with_method([*inputs, *outputs], "process_tool_result")
        self.process_api_error = _with_method([*inputs, *errors] if inputs_see_errors else errors, "process_api_error")

        self.holds_run = any(not _checks_stream(guard) for guard in self.process_output_result)
        """Whether nothing may be shown before the run ends, because a guard checks only the whole result."""
        self.holds_reply = any(_needs_whole_reply(guard) for guard in self.process_output_step)
        """Whether a reply may not be shown before it is complete."""
        self.writes_summary = any(getattr(each, "writes_summary", False) for each in self.process_input_step)
        """Whether a processor compacts the prompt."""
        self.guards_output = bool(self.outputs or self.process_tool_result)
        """Whether any processor checks what comes out of the model or of a tool."""

    def extended(self, inputs: Sequence[object], outputs: Sequence[object]) -> Pipeline:
        """This pipeline with more processors after its own."""
        if not inputs and not outputs:
            return self
        return Pipeline(
            [*self.inputs, *inputs], [*self.outputs, *outputs], self.errors, inputs_see_errors=self.inputs_see_errors
        )


def has_method(processor: object, method: str) -> bool:
    """Whether a processor takes part in the stage of this name."""
    return callable(getattr(processor, method, None))


def keeps_method(guard: object, function: Callable[..., object]) -> bool:
    """Whether the guard still has this method. What its class says of the method may not hold for a user's own."""
    return getattr(getattr(guard, function.__name__), "__func__", None) is function


def only_judges(guard: object) -> bool:
    """Whether the guard says that its `process_input` may block or warn, but never changes the messages."""
    # The class has to say so, because a wrapper that forwards unknown attributes would get the wrapped guard's answer.
    return hasattr(type(guard), "only_judges") and getattr(guard, "only_judges", False) is True


def _unique(processors: Iterable[object]) -> tuple[object, ...]:
    return tuple({id(processor): processor for processor in processors}.values())


def _with_method(processors: Iterable[object], method: str) -> tuple[Any, ...]:
    return _unique(processor for processor in processors if has_method(processor, method))


def _checks_stream(guard: object) -> bool:
    return has_method(guard, "process_output_stream")


def _needs_whole_reply(guard: object) -> bool:
    """A guard that can do only part of its checking on the stream says so with `holds_reply`."""
    return not _checks_stream(guard) or bool(getattr(guard, "holds_reply", False))


def _check_placement(list_name: str, processor: object) -> None:
    """Refuse a processor that would never be called where it stands."""
    option = f"{list_name}_processors"
    if isinstance(processor, type):
        raise OptionError(f"{option} holds the class {processor.__name__}. Pass an instance: {processor.__name__}().")
    fitting_lists = _lists_for(processor)
    if list_name in fitting_lists:
        return
    name = type(processor).__name__
    if fitting_lists:
        raise OptionError(f"{name} would not do its work in {option}. Move it to {fitting_lists[0]}_processors.")
    raise OptionError(f"{name} in {option} has none of {', '.join(_METHODS_BY_LIST[list_name])}. Give it one.")


def _lists_for(processor: object) -> list[str]:
    """The lists in which a processor does its work."""
    methods = {name for names in _METHODS_BY_LIST.values() for name in names if has_method(processor, name)}
    # Two lists call `process_tool_result`, so that method decides only for a processor that has no other.
    if methods - {"process_tool_result", "process_api_error"}:
        methods.discard("process_tool_result")
    return [list_name for list_name, names in _METHODS_BY_LIST.items() if methods.intersection(names)]
