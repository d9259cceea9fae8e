"""`Memory`'s settings, which a call's `memory["options"]` may override."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from typing_extensions import TypedDict

from legato._checks import check_number, check_type, parse_choice, parse_keys
from legato.errors import ConfigError
from legato.models.resolve import ModelLike, is_dynamic, parse_models
from legato.schemas import schema_of

_FORMS = ("template", "schema")  # of working memory, which has one or the other


class RecallOptions(TypedDict, total=False):
    """`semantic_recall`. With neither number given, it is the 12 best messages, neighbours included."""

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
    read_only: bool
    """Use the thread, but store nothing."""
    semantic_recall: bool | RecallOptions
    """Add older messages that bear on the new one."""
    working_memory: bool | WorkingOptions
    """A document that the model keeps up to date, and sees in every prompt."""
    observational_memory: bool | ObservationOptions
    """Dated notes in place of old messages. It replaces `last_messages`, and turns `save_per_step` off."""
    generate_title: bool | TitleOptions
    """Have a model name each thread that has no title."""


class Settings:
    """Checked settings. A feature that is off is None; one that is on is a dict of its options."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = given
        window = given.get("last_messages", 10)
        self.last_messages: int = 0 if window is False else window
        check_number("last_messages", self.last_messages, 0, 2**31, whole=True)
        check_type("read_only", given.get("read_only", False), bool, "True or False")
        self.read_only: bool = given.get("read_only", False) or window is False
        self.recall = _read_recall(_feature(given, "semantic_recall", RecallOptions))
        self.working = _read_working(_feature(given, "working_memory", WorkingOptions))
        self.observing = _read_observing(_feature(given, "observational_memory", ObservationOptions))
        self.title = _feature(given, "generate_title", TitleOptions)

    def overridden(self, options: object) -> Settings:
        """These settings under a call's. Where both give a feature's options, they merge."""
        merged = dict(self.given)
        for name, value in parse_keys("memory['options']", options, MemoryOptions.__annotations__).items():
            old = merged.get(name)
            change = {"enabled": True} if value is True else value
            if isinstance(old, Mapping) and isinstance(change, Mapping):
                replaced = _FORMS if any(change.get(form) is not None for form in _FORMS) else ()
                merged[name] = {**{key: old[key] for key in old if key not in replaced}, **change}
            else:
                merged[name] = value
        return Settings(merged)


def _feature(given: Mapping[str, Any], name: str, keys: Any) -> dict[str, Any] | None:
    value = given.get(name, False)
    check_type(name, value, (bool, Mapping), "True, False or a dict of its options")
    options = parse_keys(
        name, {"enabled": value} if isinstance(value, bool) else value, {"enabled", *keys.__annotations__}
    )
    if "scope" in keys.__annotations__:
        options["scope"] = parse_choice(f"{name}'s scope", options.get("scope", "resource"), ("resource", "thread"))
    if "model" in options and not is_dynamic(options["model"]):
        options["model"] = parse_models(options["model"])
    return options if options.pop("enabled", True) else None


def _read_recall(options: dict[str, Any] | None) -> dict[str, Any] | None:
    if options is None:
        return None
    options = ({"top_k": 4, "message_range": 1} if len(options) > 1 else {"top_k": 12, "message_range": 0}) | options
    sides = options.pop("message_range")
    sides = sides if isinstance(sides, Mapping) else {"before": sides, "after": sides}
    options |= {"before": 0, "after": 0} | parse_keys("message_range", sides, ("before", "after"))
    check_number("top_k", options["top_k"], 1, whole=True)
    for side in ("before", "after"):
        check_number("message_range", options[side], 0, whole=True)
    return options


def _read_working(options: dict[str, Any] | None) -> dict[str, Any] | None:
    if options is not None:
        check_type("working_memory's template", options.get("template", ""), str, "a string")
        if "schema" in options:
            options["schema"] = schema_of(options["schema"])
            if "template" in options or not options["schema"].is_object:
                raise ConfigError("working_memory takes either a template, or the schema of an object.")
    return options


def _read_observing(options: dict[str, Any] | None) -> dict[str, Any] | None:
    if options is not None:
        for stage, limit, usual in (
            ("observation", "message_tokens", 30_000),
            ("reflection", "observation_tokens", 40_000),
        ):
            options[limit] = parse_keys(stage, options.pop(stage, {}), (limit,)).get(limit, usual)
            check_number(limit, options[limit], 1, whole=True)
    return options
