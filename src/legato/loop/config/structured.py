"""The settings of structured output."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from legato._checks import check_function, check_number, check_type, parse_choice, parse_keys
from legato._json import jsonable
from legato.errors import ConfigError, OptionError
from legato.loop.config.options import StructuredOutput
from legato.models.resolve import ModelLike, parse_model_option
from legato.schemas import Schema, schema_of

_NOT_GIVEN: Any = object()


class OutputPlan(Struct, frozen=True):
    """How a run gets its `object`. `StructuredOutput` describes the fields."""

    schema: Schema
    model: ModelLike | None
    instructions: str | None
    error_strategy: str
    fallback_value: Any
    repair_attempts: int
    validate: Callable[[Any, Any], Any] | None

    def fallback_object(self) -> Any:
        """The fallback value as the schema's type. Each run gets a copy of its own."""
        if self.fallback_value is None:
            return None
        return self.schema.validate(jsonable(self.fallback_value))


class StructuredOutputProcessor:
    """The `structured_output` option as an entry of `output_processors`.

    It always comes after the other output processors, so that the object is read from the text that they passed.
    """

    id = "structured-output"

    def __init__(
        self,
        schema: Any,
        *,
        model: ModelLike | None = None,
        instructions: str | None = None,
        error_strategy: str = "strict",
        fallback_value: Any = _NOT_GIVEN,
        repair_attempts: int = 0,
        validate: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        check_number("repair_attempts", repair_attempts, 0, whole=True)
        check_type("structured_output's instructions", instructions or "", str, "a string")
        if validate is not None:
            check_function("structured_output's validate", validate)
        self.schema = schema_of(schema)
        self.model = None if model is None else parse_model_option(model)
        self.instructions = instructions
        self.plan = OutputPlan(
            schema=self.schema,
            model=self.model,
            instructions=instructions,
            error_strategy=parse_choice("error_strategy", error_strategy, ("strict", "warn", "fallback")),
            fallback_value=fallback_value,
            repair_attempts=repair_attempts,
            validate=validate,
        )
        if self.plan.error_strategy == "fallback":
            _check_fallback(self.plan)


def parse_structured_output(given: Any) -> OutputPlan:
    """Check the `structured_output` option."""
    if isinstance(given, OutputPlan):
        return given
    if isinstance(given, StructuredOutputProcessor):
        return given.plan
    if isinstance(given, type):
        raise OptionError(f"structured_output must be a dict. Pass {{'schema': {given.__name__}}}.")
    option = parse_keys("structured_output", given, StructuredOutput.__annotations__)
    if "schema" not in option:
        raise ConfigError("structured_output needs a 'schema'.")
    if "fallback_value" in given or "fallbackValue" in given:
        option.setdefault("fallback_value", None)  # Here None is a value, and does not mean "not given".
    return StructuredOutputProcessor(**option).plan


def _check_fallback(plan: OutputPlan) -> None:
    if plan.fallback_value is _NOT_GIVEN:
        raise ConfigError("error_strategy='fallback' needs a fallback_value.")
    try:
        plan.fallback_object()
    except ValueError as error:
        raise ConfigError(f"fallback_value does not fit the schema: {error}") from None
