"""`TokenLimiterProcessor`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from legato._checks import check_number, parse_choice
from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message, Part, ToolResult
from legato.messages.pairing import group_steps
from legato.messages.tokens import message_tokens, text_tokens, truncate_to_tokens
from legato.processors.prompt.turn import latest_question

_TRUNCATION_NOTE = " [truncated: the result was too long]"
_FEWEST_RESULT_TOKENS = 16


class TokenLimiterProcessor:
    """Keeps each prompt, as an input processor, or the run's text, as an output processor, within `max_tokens`.

    Tokens are estimated. A prompt loses old messages first (`best-fit` skips one that is too large, `contiguous`
    stops there), and then its tool results are shortened; the store is never trimmed. A reply that is cut finishes as
    `length`, or with `strategy="abort"` trips the run. `count_mode="part"` counts each reply on its own.
    """

    id = "token-limiter"

    def __init__(
        self,
        max_tokens: int,
        *,
        strategy: str = "truncate",
        count_mode: str = "cumulative",
        trim_mode: str = "best-fit",
    ) -> None:
        check_number("max_tokens", max_tokens, 1, whole=True)
        self.max_tokens = max_tokens
        self._strategy = parse_choice("strategy", strategy, ("truncate", "abort"))
        self._count_mode = parse_choice("count_mode", count_mode, ("cumulative", "part"))
        self._trim_mode = parse_choice("trim_mode", trim_mode, ("best-fit", "contiguous"))

    def process_input_step(self, messages: list[Message], context: ProcessorContext) -> list[Message] | None:
        """Trim the prompt. System messages, the latest user message and the latest step always stay."""
        question = latest_question(messages, context)
        if message_tokens(messages) <= self.max_tokens:
            return None
        system = [message for message in messages if message.role == "system"]
        groups = group_steps(message for message in messages if message.role != "system")
        turn_start = max((index for index, group in enumerate(groups) if group[0] is question), default=0)
        room = self.max_tokens - message_tokens(system)
        turn = self._fit_turn(groups[turn_start:], room, context)
        history = self._fit_history(groups[:turn_start], room - message_tokens(turn))
        return [*system, *history, *turn]

    def _fit_history(self, groups: list[list[Message]], room: float) -> list[Message]:
        """The latest of the earlier messages that fit into `room` tokens."""
        kept: list[list[Message]] = []
        for group in reversed(groups):
            size = message_tokens(group)
            if size <= room:
                kept.append(group)
                room -= size
            elif self._trim_mode == "contiguous":
                break
        return _flatten(reversed(kept))

    def _fit_turn(self, groups: list[list[Message]], room: float, context: ProcessorContext) -> list[Message]:
        """The turn within `room` tokens: with shorter tool results, and if need be without its earliest steps."""
        turn = _flatten(groups)
        if message_tokens(turn) <= room:
            return turn
        smallest_sizes = [message_tokens(_shorten_results(group, _FEWEST_RESULT_TOKENS)) for group in groups]
        while sum(smallest_sizes) > room and len(groups) > 2:  # the question and the latest step stay
            del groups[1]
            del smallest_sizes[1]
        if sum(smallest_sizes) > room:
            context.abort(
                f"The instructions and the latest messages alone are over the limit of {self.max_tokens} tokens."
            )
        context.warn(f"Tool results were shortened or left out of the prompt, to fit {self.max_tokens} tokens.")
        turn = _flatten(groups)
        result_tokens = room
        while result_tokens > _FEWEST_RESULT_TOKENS and message_tokens(_shorten_results(turn, result_tokens)) > room:
            result_tokens = max(_FEWEST_RESULT_TOKENS, result_tokens * 0.9)
        return _shorten_results(turn, result_tokens)

    def process_output_stream(self, text: str, context: ProcessorContext) -> str:
        """Pass the answer on until the limit. Reasoning does not count."""
        if context.channel != "text":
            return text
        if context.buffer.get("is_cut"):
            return ""
        tokens_by_step: dict[int, float] = context.state.setdefault("tokens_by_step", {})
        if not context.buffer.get("has_begun"):
            context.buffer["has_begun"] = True
            tokens_by_step[context.step] = 0  # a retry or a repair takes the place of the step's earlier reply
        spent = sum(tokens_by_step.values()) if self._count_mode == "cumulative" else tokens_by_step[context.step]
        room = self.max_tokens - spent
        size = text_tokens(text)
        tokens_by_step[context.step] += size
        if size <= room:
            return text
        if self._strategy == "abort":
            context.abort(f"The reply is over the limit of {self.max_tokens} tokens.")
        context.buffer["is_cut"] = True
        context.mark_cut_off()
        return truncate_to_tokens(text, room)


def _flatten(groups: Iterable[list[Message]]) -> list[Message]:
    return [message for group in groups for message in group]


def _shorten_results(messages: Sequence[Message], tokens: float) -> list[Message]:
    """The messages with each tool result cut to at most `tokens`."""
    shortened = []
    for message in messages:
        if message.role == "tool":
            message = message.with_parts(_shorten_result(part, tokens) for part in message.parts)
        shortened.append(message)
    return shortened


def _shorten_result(part: Part, tokens: float) -> Part:
    if not isinstance(part, ToolResult) or _result_tokens(part) <= tokens:
        return part
    start = truncate_to_tokens(part.text, tokens - text_tokens(_TRUNCATION_NOTE))
    return replace(part, model_output=start + _TRUNCATION_NOTE, files=())


def _result_tokens(result: ToolResult) -> float:
    """The estimate for a result and its files, without the overhead of a message."""
    empty = Message("tool", (), id="")
    return message_tokens([empty.with_parts([result])]) - message_tokens([empty])
