"""What a provider takes in a prompt, as data."""

from __future__ import annotations

import re

from msgspec import Struct

from legato.models.capabilities import IMAGES, PDF


class CallIdRule(Struct, frozen=True):
    """The call ids that a provider takes."""

    pattern: re.Pattern[str] = re.compile("[A-Za-z0-9_-]{1,64}")
    digest_length: int = 32

    def fit(self, call_id: str) -> str:
        """The same id if the provider takes it, or else a digest of the id."""
        if self.pattern.fullmatch(call_id):
            return call_id
        import hashlib

        return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[: self.digest_length]


MISTRAL_CALL_ID = CallIdRule(re.compile("[A-Za-z0-9]{9}"), digest_length=9)


class PromptRules(Struct, frozen=True, kw_only=True):
    """What one model takes in a prompt, through one protocol.

    A media type may end in `/*`. A text file that comes with its data is always taken, since it can go as text.
    """

    media_types: frozenset[str] = IMAGES | PDF
    """The files that may be sent."""
    url_media_types: frozenset[str] = IMAGES | PDF
    """Which of those files may be given by URL."""
    url_schemes: tuple[str, ...] = ("http", "https")
    result_media_types: frozenset[str] | None = None
    """Which of those files may come from a tool, where that is fewer."""
    assistant_files: bool = False
    """Whether the assistant's turn may hold a file that another provider made."""
    call_id: CallIdRule = CallIdRule()
    reserved_result_key: str | None = None
    """A key that the provider would not read as data. A tool result that has the key goes as JSON text."""
    max_cache_marks: int | None = None
    """None means that the protocol has no cache marks."""
    blank_text: bool = False
    """Whether a turn may hold a blank text beside its other parts."""
    system_messages: bool = True
    """Whether there may be system messages. If not, they become the user's."""
    late_system_messages: bool = False
    """Whether a system message may follow other messages. If not, it becomes the user's, and keeps its place."""
    starts_with_user: bool = False
    ends_with_user: bool = False
    trims_prefill: bool = False
    """Whether a prompt that ends with the assistant's text must not end with white space."""
