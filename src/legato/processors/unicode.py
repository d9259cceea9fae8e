"""`UnicodeNormalizer`."""

from __future__ import annotations

import re
import unicodedata

from msgspec.structs import replace

from legato.messages import Message, Text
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
        self._strips, self._keeps_emoji = strip_control_chars, preserve_emojis
        self._collapses, self._trims = collapse_whitespace, trim

    def process_input(self, messages: list[Message], context: ProcessorContext) -> list[Message]:
        """Normalise each text part."""
        return [
            message.with_parts(
                replace(part, text=text) if type(part) is Text else part
                for part in message.parts
                if type(part) is not Text or (text := self._normalised(part.text))
            )
            for message in messages
        ]

    def _normalised(self, text: str) -> str:
        if self._strips:
            pieces = _EMOJI.split(text) if self._keeps_emoji else [text]
            text = "".join(piece if index % 2 else _visible(piece) for index, piece in enumerate(pieces))
        text = "".join(unicodedata.normalize("NFKC", piece) for piece in _PIECE.findall(text))
        if self._collapses:
            text = re.sub(r"[\r\n]+", "\n", re.sub(r"[^\S\r\n]+", " ", text))
        return text.strip() if self._trims else text


def _visible(text: str) -> str:
    return "".join(char for char in text if char in "\t\n\r" or unicodedata.category(char) not in ("Cc", "Cf"))
