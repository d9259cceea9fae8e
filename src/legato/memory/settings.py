"""`Memory`'s settings, which a call's `memory["options"]` may override."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from typing_extensions import TypedDict

from legato._checks import check_number, check_type, parse_choice, parse_keys
from legato.errors import ConfigError
from legato.models.resolve import ModelLike, parse_model_option
from legato.schemas import Schema, schema_of

DEFAULT_TEMPLATE = (
    "# The user\n- Name:\n- Location:\n- Work:\n- Interests:\n- Goals:\n- Projects:\n- Events:\n- Other facts:\n"
)
_DOCUMENT_FORMS = ("template", "schema")  # working memory has one or the other
_LARGEST_WINDOW = 2**31
_RECALLED_SHARE_OF_HISTORY = 0.1  # Recalled text changes with each turn, so a provider never has it in its cache.


class RecallOptions(TypedDict, total=False):
    """`semantic_recall`. With neither number given, it is the 12 best messages, neighbours included.

    Under `history_tokens` it is as many of those as fit in a tenth of that limit, and at least three.
    """

    top_k: int
    """How many messages to find. Default 4."""
    message_range: int | Mapping[str, int]
    """How many neighbours to add on each side, or `{"before": 1, "after": 2}`. Default 1."""
    scope: str
    """Search the whole `resource` (the default), or only this `thread`."""


class WorkingOptions(TypedDict, total=False):
    """`working_memory`."""

    enabled: bool
    """Default true."""
    template: str
    """Markdown for the model to fill in. By default a short profile of the user."""
    schema: Any
    """In place of a template: the memory is a JSON object of this type, which the model updates in part."""
    scope: str
    """One for the `resource` (the default), or one for each `thread`."""


class ObservationOptions(TypedDict, total=False):
    """`observational_memory`."""

    enabled: bool
    """Default true."""
    model: ModelLike
    """The observer's and the reflector's. By default the agent's."""
    observation: Mapping[str, int]
    """`{"message_tokens": 30000}`: past this many tokens of messages, the older ones become notes."""
    reflection: Mapping[str, int]
    """`{"observation_tokens": 40000}`: past this many tokens of notes, they are condensed."""


class TitleOptions(TypedDict, total=False):
    """`generate_title`."""

    model: ModelLike
    """By default the agent's."""
    instructions: str
    """Replaces the request for a title."""


class MemoryOptions(TypedDict, total=False):
    """What `Memory` takes, and `memory["options"]`."""

    last_messages: int
    """How many recent messages the prompt has. Default 10. `False` neither loads nor stores any."""
    history_tokens: int
    """Limit the history by estimated tokens, in place of `last_messages`. Old turns are dropped in large blocks."""
    read_only: bool
    """Use the thread, but store nothing."""
    semantic_recall: bool | RecallOptions
    """Add older messages that bear on the new one."""
    working_memory: bool | WorkingOptions
    """A document that the model keeps up to date, and sees in every prompt."""
    observational_memory: bool | ObservationOptions
    """Dated notes in place of old messages. It replaces the two limits on history, and turns `save_per_step` off."""
    generate_title: bool | TitleOptions
    """Have a model name each thread that has no title."""


@dataclass(frozen=True)
class RecallSettings:
    """`semantic_recall`, checked."""

    top_k: int
    before: int
    after: int
    scope: str
    max_tokens: float | None = None


@dataclass(frozen=True)
class WorkingSettings:
    """`working_memory`, checked. With a schema, the template is not used."""

    template: str
    schema: Schema | None
    scope: str


@dataclass(frozen=True)
class ObservationSettings:
    """`observational_memory`, checked."""

    model: ModelLike | None
    message_tokens: int
    observation_tokens: int


@dataclass(frozen=True)
class TitleSettings:
    """`generate_title`, checked."""

    model: ModelLike | None
    instructions: str | None


class Settings:
    """Checked settings. A feature that is off is None."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = given
        is_disabled = given.get("last_messages") is False
        self.last_messages: int = 0 if is_disabled else given.get("last_messages", 10)
        check_number("last_messages", self.last_messages, 0, _LARGEST_WINDOW, whole=True)
        self.history_tokens: int | None = None if is_disabled else given.get("history_tokens")
        if self.history_tokens is not None:
            check_number("history_tokens", self.history_tokens, 1, _LARGEST_WINDOW, whole=True)
        check_type("read_only", given.get("read_only", False), bool, "True or False")
        self.read_only: bool = is_disabled or given.get("read_only", False)
        self.semantic_recall = _parse_recall(given, self.history_tokens)
        self.working_memory = _parse_working_memory(given)
        self.observational_memory = _parse_observation(given)
        self.generate_title = _parse_title(given)

    def overridden(self, options: object) -> Settings:
        """These settings under a call's options. Where both give a feature's options, the options merge."""
        changes = parse_keys("memory['options']", options, MemoryOptions.__annotations__)
        merged = dict(self._given)
        if "last_messages" in changes:  # the call's limit on history applies, whichever kind the memory has
            merged.pop("history_tokens", None)
        for name, change in changes.items():
            merged[name] = _merge_feature(merged.get(name), change)
        return Settings(merged)


def _merge_feature(old: object, new: object) -> object:
    change = {"enabled": True} if new is True else new
    if not isinstance(old, Mapping) or not isinstance(change, Mapping):
        return new
    kept = dict(old)
    if any(change.get(form) is not None for form in _DOCUMENT_FORMS):
        for form in _DOCUMENT_FORMS:
            kept.pop(form, None)
    return {**kept, **change}


def _feature_options(given: Mapping[str, Any], name: str, options_type: type) -> dict[str, Any] | None:
    """A feature's options with snake_case keys, or None if the feature is off."""
    value = given.get(name, False)
    check_type(name, value, (bool, Mapping), "True, False or a dict of its options")
    if isinstance(value, bool):
        return {} if value else None
    options = parse_keys(name, value, {"enabled", *options_type.__annotations__})
    return options if options.pop("enabled", True) else None


def _parse_scope(feature: str, options: Mapping[str, Any]) -> str:
    return parse_choice(f"{feature}'s scope", options.get("scope", "resource"), ("resource", "thread"))


def _parse_model(options: Mapping[str, Any]) -> ModelLike | None:
    model: ModelLike | None = options.get("model")
    return None if model is None else parse_model_option(model)


def _parse_recall(given: Mapping[str, Any], history_tokens: int | None) -> RecallSettings | None:
    options = _feature_options(given, "semantic_recall", RecallOptions)
    if options is None:
        return None
    scope = _parse_scope("semantic_recall", options)
    if "top_k" not in options and "message_range" not in options:
        max_tokens = None if history_tokens is None else history_tokens * _RECALLED_SHARE_OF_HISTORY
        return RecallSettings(top_k=12, before=0, after=0, scope=scope, max_tokens=max_tokens)
    top_k = options.get("top_k", 4)
    check_number("top_k", top_k, 1, whole=True)
    sides = options.get("message_range", 1)
    if not isinstance(sides, Mapping):
        sides = {"before": sides, "after": sides}
    sides = parse_keys("message_range", sides, ("before", "after"))
    for count in sides.values():
        check_number("message_range", count, 0, whole=True)
    return RecallSettings(top_k=top_k, before=sides.get("before", 0), after=sides.get("after", 0), scope=scope)


def _parse_working_memory(given: Mapping[str, Any]) -> WorkingSettings | None:
    options = _feature_options(given, "working_memory", WorkingOptions)
    if options is None:
        return None
    template = options.get("template", DEFAULT_TEMPLATE)
    check_type("working_memory's template", template, str, "a string")
    schema = schema_of(options["schema"]) if "schema" in options else None
    if schema is not None and ("template" in options or not schema.is_object):
        raise ConfigError("working_memory takes either a template, or the schema of an object.")
    return WorkingSettings(template=template, schema=schema, scope=_parse_scope("working_memory", options))


def _parse_observation(given: Mapping[str, Any]) -> ObservationSettings | None:
    options = _feature_options(given, "observational_memory", ObservationOptions)
    if options is None:
        return None
    return ObservationSettings(
        model=_parse_model(options),
        message_tokens=_parse_threshold(options, "observation", "message_tokens", default=30_000),
        observation_tokens=_parse_threshold(options, "reflection", "observation_tokens", default=40_000),
    )


def _parse_threshold(options: Mapping[str, Any], stage: str, name: str, *, default: int) -> int:
    threshold: int = parse_keys(stage, options.get(stage, {}), (name,)).get(name, default)
    check_number(name, threshold, 1, whole=True)
    return threshold


def _parse_title(given: Mapping[str, Any]) -> TitleSettings | None:
    options = _feature_options(given, "generate_title", TitleOptions)
    if options is None:
        return None
    return TitleSettings(model=_parse_model(options), instructions=options.get("instructions"))
