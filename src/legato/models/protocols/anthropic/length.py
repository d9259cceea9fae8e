"""The limit on Claude's reply, on any host. It covers thinking too, and must be above the thinking budget."""

from __future__ import annotations

from legato.models.exchange import Exchange
from legato.models.protocols.anthropic.thinking import MIN_BUDGET, will_think
from legato.models.wire import Json

MAX_WHOLE_REPLY_TOKENS = 21_333
"""The most that Anthropic's SDK waits for in one piece. A longer reply is streamed, so that no timeout cuts it."""
_UNKNOWN_MODEL_TOKENS = 16_384


def fit_max_tokens(exchange: Exchange, asked: int | None, thinking: Json) -> int:
    """The limit to send. `thinking` is the body's own dict: its budget is lowered if it leaves no room to answer."""
    most = exchange.capabilities.max_output_tokens
    budget = thinking.get("budget_tokens", 0)
    limit = _default_max_tokens(exchange, thinking) if asked is None else asked
    if asked is not None and limit <= budget:
        limit += budget
    if most is not None and limit > most:
        exchange.warnings.append(f"max_output_tokens was lowered to {most:,}, the most that {exchange.name} writes.")
        limit = most
    if limit <= budget:
        thinking["budget_tokens"] = limit - MIN_BUDGET
        exchange.warnings.append(f"budgetTokens was lowered to {limit - MIN_BUDGET:,}, to leave room for an answer.")
    return limit


def _default_max_tokens(exchange: Exchange, thinking: Json) -> int:
    most = exchange.capabilities.max_output_tokens
    if most is None:
        return _UNKNOWN_MODEL_TOKENS + int(thinking.get("budget_tokens", 0))
    if exchange.streams or will_think(thinking, exchange.capabilities):
        return most
    return min(most, MAX_WHOLE_REPLY_TOKENS)
