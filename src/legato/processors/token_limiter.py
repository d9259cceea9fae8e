"""`TokenLimiterProcessor`."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from legato._checks import check_number, parse_choice
from legato.messages import Message, Part, ToolResult
from legato.messages.pairing import group_steps
from legato.messages.tokens import message_tokens, text_tokens, truncate_to_tokens
from legato.processors.turn import latest_question
from legato.run.contracts.processor import ProcessorContext

_CUT = " [truncated: the result was too long]"
_LEAST_OF_A_RESULT = 16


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
        self._aborts = parse_choice("strategy", strategy, ("truncate", "abort")) == "abort"
        self._cumulative = parse_choice("count_mode", count_mode, ("cumulative", "part")) == "cumulative"
        self._contiguous = parse_choice("trim_mode", trim_mode, ("best-fit", "contiguous")) == "contiguous"

    def process_input_step(self, messages: list[Message], context: ProcessorContext) -> list[Message] | None:
        """Trim the prompt. System messages, the latest user message and the latest step always stay."""
        question = latest_question(messages, context)
        if message_tokens(messages) <= self.max_tokens:
            return None
        system = [message for message in messages if message.role == "system"]
        groups = group_steps(message for message in messages if message.role != "system")
        start = max((index for index, group in enumerate(groups) if group[0] is question), default=0)
        room = self.max_tokens - message_tokens(system)
        turn = self._fit_turn(groups[start:], room, context)
        room -= message_tokens(turn)
        history: list[list[Message]] = []
        for group in reversed(groups[:start]):
            if (size := message_tokens(group)) <= room:
                history.append(group)
                room -= size
            elif self._contiguous:
                break
        return [*system, *(message for group in reversed(history) for message in group), *turn]

    def _fit_turn(self, groups: list[list[Message]], room: float, context: ProcessorContext) -> list[Message]:
        turn = [message for group in groups for message in group]
        if message_tokens(turn) <= room:
            return turn
        least = [message_tokens(_shortened(group, _LEAST_OF_A_RESULT)) for group in groups]
        while sum(least) > room and len(groups) > 2:
            del groups[1], least[1]
        if sum(least) > room:
            context.abort(
                f"The instructions and the latest messages alone are over the limit of {self.max_tokens} tokens."
            )
        context.warn(f"Tool results were shortened or left out of the prompt, to fit {self.max_tokens} tokens.")
        turn, share = [message for group in groups for message in group], room
        while share > _LEAST_OF_A_RESULT and message_tokens(_shortened(turn, share)) > room:
            share = max(_LEAST_OF_A_RESULT, share * 0.9)
        return _shortened(turn, share)

    def process_output_stream(self, text: str, context: ProcessorContext) -> str:
        """Pass the answer on until the limit. Reasoning does not count."""
        if context.channel != "text":
            return text
        if context.buffer.get("cut"):
            return ""
        spent: dict[int, float] = context.state.setdefault("by step", {})
        if "begun" not in context.buffer:  # a retry or a repair takes the place of the step's earlier reply
            context.buffer["begun"], spent[context.step] = True, 0
        room = self.max_tokens - (sum(spent.values()) if self._cumulative else spent[context.step])
        spent[context.step] += (size := text_tokens(text))
        if size <= room:
            return text
        if self._aborts:
            context.abort(f"The reply is over the limit of {self.max_tokens} tokens.")
        context.buffer["cut"] = True
        context.mark_cut_off()
        return truncate_to_tokens(text, room)


def _shortened(messages: Sequence[Message], tokens: float) -> list[Message]:
    def shorten(part: Part) -> Part:
        if not isinstance(part, ToolResult) or message_tokens([Message("tool", (part,), "")]) <= tokens + 4:
            return part
        return replace(part, model_output=truncate_to_tokens(part.text, tokens - text_tokens(_CUT)) + _CUT, files=())

    return [m.with_parts(map(shorten, m.parts)) if m.role == "tool" else m for m in messages]
