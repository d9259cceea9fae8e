"""Claude's `thinking` option. One set of options may serve several models, which each take other modes."""

from __future__ import annotations

from legato.models.capabilities import Capabilities
from legato.models.wire import Json

MIN_BUDGET = 1024


def fit_thinking(thinking: Json, capabilities: Capabilities, model_name: str, warnings: list[str]) -> Json:
    """The nearest setting that the model takes. An empty dict leaves thinking to the model."""
    mode = thinking.get("type")
    nearest = _nearest_mode(mode, capabilities.thinking_modes)
    if nearest != mode:
        instead = f"{nearest!r} was sent instead" if nearest else "it was not sent"
        warnings.append(f"{model_name} does not take thinking of the type {mode!r}, so {instead}.")
        thinking = {"type": nearest} if nearest else {}
    if nearest == "enabled" and not thinking.get("budget_tokens"):
        warnings.append(f"Thinking of the type 'enabled' needs budgetTokens, so {MIN_BUDGET:,} was sent.")
        return thinking | {"budget_tokens": MIN_BUDGET}
    return thinking


def will_think(thinking: Json, capabilities: Capabilities) -> bool:
    """Whether the model may think under this setting."""
    if "type" in thinking:
        return bool(thinking["type"] != "disabled")
    return capabilities.reasoning in ("by-default", "always")


def _nearest_mode(mode: str | None, taken: frozenset[str]) -> str | None:
    substitutes = {
        "enabled": "adaptive",
        "adaptive": "enabled",
        "disabled": "between_tools",
        "between_tools": "disabled",
    }
    if mode in taken or mode not in substitutes:  # A mode that Legato does not know is the provider's to judge.
        return mode
    return substitutes[mode] if substitutes[mode] in taken else None
