"""`UnicodeNormalizer`."""

from __future__ import annotations

import re
import unicodedata

from msgspec.structs import replace

from legato.messages import Message, Part, Text
from legato.run.contracts.processor import ProcessorContext

_PICTURE = "[\u2600-\u27bf\U0001f000-\U0001faff]"
# Joined pictures and the flags of regions are spelled with invisible characters.
_EMOJI = re.compile(f"(\U0001f3f4[\U000e0061-\U000e007a]{{4,6}}\U000e007f|{_PICTURE}\ufe0f?\u200d(?={_PICTURE}))")
# Ordering a run of combining marks takes quadratic time, so text is normalised in pieces. They end before ASCII or
# an ideograph, which combine with nothing before them, if one is near.
_PIECE = re.compile(r".{1,256}[^\x00-\x7f\u4e00-\u9fff]{0,256}", re.DOTALL)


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

    def process_input(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        """Normalise each text part. A part that ends up empty is dropped."""
        return [self._normalize_message(message) for message in messages]

    def _normalize_message(self, message: Message) -> Message:
        parts: list[Part] = []
        for part in message.parts:
            if not isinstance(part, Text):
                parts.append(part)
            elif text := self._normalize_text(part.text):
                parts.append(replace(part, text=text))
        return message.with_parts(parts)

    def _normalize_text(self, text: str) -> str:
        if self._strip_control_chars:
            text = _strip_outside_emoji(text) if self._preserve_emojis else _strip_invisible(text)
        text = "".join(unicodedata.normalize("NFKC", piece) for piece in _PIECE.findall(text))
        if self._collapse_whitespace:
            text = re.sub(r"[^\S\r\n]+", " ", text)
            text = re.sub(r"[\r\n]+", "\n", text)
        return text.strip() if self._trim else text


def _strip_outside_emoji(text: str) -> str:
    pieces = _EMOJI.split(text)  # the emoji are at the odd positions
    pieces[::2] = [_strip_invisible(piece) for piece in pieces[::2]]
    return "".join(pieces)


def _strip_invisible(text: str) -> str:
    return "".join(char for char in text if char in "\t\n\r" or unicodedata.category(char) not in ("Cc", "Cf"))
