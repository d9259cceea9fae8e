"""`UnicodeNormalizer`."""

from __future__ import annotations

import re
import unicodedata

from msgspec.structs import replace

from legato.loop.contracts.processor import ProcessorContext
from legato.messages import Message, Part, Text
from legato.processors.matching.pacing import SHORT_TEXT, Pace, run_scan

_PICTURE = "[\u2600-\u27bf\U0001f000-\U0001faff]"
# Joined pictures and the flags of regions are spelled with invisible characters.
_EMOJI = re.compile(f"(\U0001f3f4[\U000e0061-\U000e007a]{{4,6}}\U000e007f|{_PICTURE}\ufe0f?\u200d(?={_PICTURE}))")
_LONGEST_EMOJI = 8  # in characters, with the picture that has to follow a joiner
# Ordering a run of combining marks takes quadratic time, so text is normalised in pieces. They end before ASCII or
# an ideograph, which combine with nothing before them, if one is near.
_PIECE = re.compile(r".{1,256}[^\x00-\x7f\u4e00-\u9fff]{0,256}", re.DOTALL)
_SPACES = re.compile(r"[^\S\r\n]+")
_LINE_BREAKS = re.compile(r"[\r\n]+")


class UnicodeNormalizer:
    """Puts the text of new messages in NFKC form, so that look-alike spellings reach later guards as plain ones.

    `strip_control_chars` also removes control and invisible characters, but for tabs, line breaks and, with
    `preserve_emojis`, those inside emoji. `collapse_whitespace` leaves one of each run of spaces or of line breaks.
    """

    id = "unicode-normalizer"

    def __init__(
        self,
        *,
        strip_control_chars: bool = False,
        preserve_emojis: bool = True,
        collapse_whitespace: bool = True,
        trim: bool = True,
    ) -> None:
        self._strip_control_chars = strip_control_chars
        self._preserve_emojis = preserve_emojis
        self._collapse_whitespace = collapse_whitespace
        self._trim = trim

    async def process_input(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        """Normalise each text part. A part that ends up empty is dropped."""

        def scan(pace: Pace) -> list[Message]:
            return [self._normalize_message(message, pace) for message in messages]

        return await run_scan(scan)

    def _normalize_message(self, message: Message, pace: Pace) -> Message:
        parts: list[Part] = []
        for part in message.parts:
            if not isinstance(part, Text):
                parts.append(part)
            elif text := self._normalize_text(part.text, pace):
                parts.append(replace(part, text=text))
        return message.with_parts(parts)

    def _normalize_text(self, text: str, pace: Pace) -> str:
        if self._strip_control_chars:
            text = _strip_outside_emoji(text, pace) if self._preserve_emojis else _strip_invisible(text, pace)
        pieces: list[str] = []
        for match in _PIECE.finditer(text):
            pace.advance(len(match[0]))
            piece = unicodedata.normalize("NFKC", match[0])
            if self._collapse_whitespace:
                piece = _collapse_whitespace(piece, previous=pieces[-1] if pieces else "")
            if piece:
                pieces.append(piece)
        text = "".join(pieces)
        return text.strip() if self._trim else text


def _collapse_whitespace(piece: str, previous: str) -> str:
    """Leave one character of each run of spaces or of line breaks. A run may have begun in the previous piece."""
    piece = _LINE_BREAKS.sub("\n", _SPACES.sub(" ", piece))
    if piece[0] in " \n" and previous.endswith(piece[0]):
        return piece[1:]
    return piece


def _strip_outside_emoji(text: str, pace: Pace) -> str:
    pieces = []
    position = 0
    for start in range(0, len(text), SHORT_TEXT):  # A search of the whole text could not be interrupted.
        pace.advance(min(SHORT_TEXT, len(text) - start))
        end = start + SHORT_TEXT
        for emoji in _EMOJI.finditer(text, max(start, position), end + _LONGEST_EMOJI):
            if emoji.start() >= end:
                break
            pieces += [_strip_invisible(text[position : emoji.start()], pace), emoji[0]]
            position = emoji.end()
    pieces.append(_strip_invisible(text[position:], pace))
    return "".join(pieces)


def _strip_invisible(text: str, pace: Pace) -> str:
    pieces = []
    for start in range(0, len(text), SHORT_TEXT):
        piece = text[start : start + SHORT_TEXT]
        pace.advance(len(piece))
        pieces.append("".join(filter(_is_visible, piece)))
    return "".join(pieces)


def _is_visible(character: str) -> bool:
    return character in "\t\n\r" or unicodedata.category(character) not in ("Cc", "Cf")
